package main

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOnlyAWriteUpgradesAnOlderDirectory(t *testing.T) {
	t.Parallel()
	dir, backup, restored := t.TempDir(), t.TempDir(), t.TempDir()
	require.NoError(t, os.CopyFS(dir, os.DirFS("../../engine/testdata/format1")))
	format := func(dir string) string {
		text, err := os.ReadFile(filepath.Join(dir, markFile))
		require.NoError(t, err)
		return string(text)
	}
	old, sh := format(dir), inDir(t, dir)
	sh.ok("verify")
	sh.ok("describe", "document")
	sh.ok("backup", backup)
	sh.ok("restore", backup, "--dir", restored)
	require.Equal(t, []string{old, old, old}, []string{format(dir), format(backup), format(restored)})
	sh.ok("truncate", "document", "--keep", "1", "--yes")
	require.NotEqual(t, old, format(dir))
}
