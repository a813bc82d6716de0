package main

import (
	"strconv"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed/internal/erasetest"
)

func TestEraseLeavesTheBytesInNoFile(t *testing.T) {
	bothWays(t, func(t *testing.T, via reach) {
		secrets := erasetest.New()
		dir := newStore(t, func(s *seeder) { secrets.Fill(t, s, 100, func() {}) })
		sh := via(t, dir)
		require.NotEmpty(t, secrets.In(t, vfs.Default, dir))
		require.JSONEq(t, `{"streams":4,"scrubbed":true}`, sh.ok("erase", "--prefix", secrets.Text[:5], "--force", "--yes", "--json"))
		require.Empty(t, secrets.In(t, vfs.Default, dir))
	})
}

// No process stays to do it later.
func TestRmOnADirectoryLeavesTheBytesInNoFile(t *testing.T) {
	t.Parallel()
	secrets, dir := erasetest.New(), newStore(t, seed)
	sh := inDir(t, dir)
	sh.feed(strconv.Quote(secrets.Text), "append", secrets.Text).exits(exitDone)
	require.NotEmpty(t, secrets.In(t, vfs.Default, dir))
	sh.ok("rm", secrets.Text, "--yes")
	require.Empty(t, secrets.In(t, vfs.Default, dir))
}
