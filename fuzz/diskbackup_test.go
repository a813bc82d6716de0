package fuzz

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed/engine"
)

func TestDiskBackupsUnderLoad(t *testing.T) {
	ctx, disk, ledger := t.Context(), vfs.NewCrashableMem(), newCrashLedger()
	store, err := engine.Open(crashDir, crashOptions(cloneable{disk}))
	require.NoError(t, err)
	loaded := make(chan error, 1)
	go func() { loaded <- crashLoad{ledger, store}.run(ctx, 1, 100, nil) }()
	var cuts []crashCut
	for last := false; !last; {
		last = len(loaded) > 0 || len(cuts) == 40
		cut := crashCut{facts: ledger.facts(), where: fmt.Sprint("backups/", len(cuts))}
		require.NoError(t, store.Backup(ctx, cut.where))
		cut.disk = cloneInUse(disk, vfs.CrashCloneCfg{})
		require.NoError(t, disk.RemoveAll(cut.where))
		found, err := store.Verify(ctx)
		require.NoError(t, err)
		require.Empty(t, found, "a store in use is sound")
		cuts = append(cuts, cut)
	}
	require.NoError(t, errors.Join(<-loaded, store.Close()))

	for _, cut := range cuts {
		require.NoError(t, engine.Restore(ctx, cut.where, "restored", crashOptions(cut.disk)))
		restored := ledger.at(cut.facts)
		require.NoError(t, crashReopen(ctx, cut.disk.CrashClone(vfs.CrashCloneCfg{}), "restored", restored, true, func() {
			// The store itself, cut off just after the backup, has all that the backup shows.
			require.NoError(t, crashReopen(ctx, cut.disk, crashDir, ledger.at(restored.facts()), false, func() {}))
		}))
	}
}

func TestDiskBackupRefusals(t *testing.T) {
	ctx, root := t.Context(), t.TempDir()
	in := func(name string) string { return filepath.Join(root, name) }
	options := engine.Options{MinFreeBytes: -1}
	store, err := engine.Open(in("store"), options)
	require.NoError(t, err)
	defer func() { require.NoError(t, store.Close()) }()
	ledger := newCrashLedger()
	require.NoError(t, crashLoad{ledger, store}.run(ctx, 1, 4, nil))
	require.NoError(t, os.Mkdir(in("backup"), 0o700))
	require.NoError(t, store.Backup(ctx, in("backup")))

	for _, taken := range []string{"backup", "store", "."} {
		require.ErrorIs(t, store.Backup(ctx, in(taken)), fs.ErrExist)
		require.ErrorIs(t, engine.Restore(ctx, in("backup"), in(taken), options), fs.ErrExist)
	}
	require.ErrorIs(t, engine.Restore(ctx, in("store"), in("new"), options), engine.ErrLocked)
	require.ErrorIs(t, engine.Restore(ctx, in("absent"), in("new"), options), engine.ErrFormat)
	require.NoDirExists(t, in("new"))

	require.NoError(t, engine.Restore(ctx, in("backup"), in("new"), options))
	require.NoError(t, crashReopen(ctx, vfs.Default, in("new"), ledger, true, func() {}))
}
