package engine

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/engine/internal/pebblehooks"
)

// Recovery deletes the logs that it has flushed before it makes the next, and a compaction may be writing the manifest by then.
func TestATornManifestWithNoLogIsDamageOnlyInABackup(t *testing.T) {
	original, err := Open(t.TempDir(), Options{})
	require.NoError(t, err)
	r := &rig{Store: original, t: t, ctx: t.Context()}
	defer func() { r.ok(r.Close()) }()
	r.stream = r.create("stream")
	r.ok(r.put("p", 1, 0, "kept"))
	dir := filepath.Join(t.TempDir(), "copy")
	r.ok(r.Backup(r.ctx, dir))
	manifests, err := filepath.Glob(filepath.Join(dir, pebbleDir, "MANIFEST-*"))
	r.ok(err)
	whole, err := os.ReadFile(manifests[0])
	r.ok(err)
	r.ok(os.WriteFile(manifests[0], append(whole, whole[:20]...), 0o600))
	_, err = Open(dir, Options{})
	require.ErrorIs(t, err, ErrDamaged)

	r.ok(pebblehooks.UnmarkComplete(vfs.Default, filepath.Join(dir, pebbleDir)))
	store, err := Open(dir, Options{})
	r.ok(err)
	defer func() { r.ok(store.Close()) }()
	page, err := store.Read(r.ctx, streambed.ReadRequest{Stream: r.stream})
	r.ok(err)
	require.Equal(t, "kept", string(page.Records[0].Body))
}
