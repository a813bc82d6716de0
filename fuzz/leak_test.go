package fuzz

import (
	"iter"
	"runtime"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/engine"
)

func leakFollow(t *testing.T, r *diskRig) (next func() (streambed.Page, error, bool), stop func()) {
	return iter.Pull2(r.Follow(t.Context(), streambed.ReadRequest{Stream: r.stream}))
}

func leakHeap() int64 {
	var stats runtime.MemStats
	// Twice, to empty the pools.
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// Readers stall at different points, so each could keep a different tail, or a memtable, alive.
func TestLeakStalledReadersCostBoundedMemory(t *testing.T) {
	const readers, each, perReader = 16, 2 << 20, 64 << 10
	options := engine.Options{MemoryBytes: 8 << 20, MinFreeBytes: -1}
	store, err := engine.Open(t.TempDir(), options)
	require.NoError(t, err)
	defer func() { require.NoError(t, store.Close()) }()
	r := (&diskRig{Store: store, t: t}).another("stream")
	before := leakHeap()
	var resume func() (streambed.Page, error, bool)
	for i := range int64(readers) {
		next, stop := iter.Pull2(r.Follow(t.Context(), streambed.ReadRequest{Stream: r.stream, Start: streambed.End()}))
		defer stop()
		_, err, _ := next()
		require.NoError(t, err)
		_, err = r.Append(t.Context(), streambed.AppendRequest{
			Stream: r.stream, Producer: "p", Attempt: 1, Sequence: i * each / (10 << 10), Entries: leakEntries(i*each/(10<<10), (i+1)*each/(10<<10)),
		})
		require.NoError(t, err)
		if resume == nil {
			resume = next
		}
	}
	require.Less(t, leakHeap()-before, options.MemoryBytes+readers*perReader, "of %d bytes written", readers*each)

	for offset := int64(0); offset < readers*each/(10<<10); {
		page, err, _ := resume()
		require.NoError(t, err)
		require.Equal(t, offset, page.Records[0].Offset)
		offset += int64(len(page.Records))
	}
}

func leakEntries(from, to int64) (entries []streambed.Entry) {
	for sequence := from; sequence < to; sequence++ {
		entries = append(entries, diskEntries(sequence)...)
	}
	return entries
}

// The conformance suite covers the methods of every store. These are the engine's own.
func TestLeakNothingOutlivesClose(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	ctx := t.Context()
	store, err := engine.Open(crashDir, crashOptions(vfs.NewMem()))
	require.NoError(t, err)
	l := crashLoad{newCrashLedger(), store}
	require.NoError(t, l.run(ctx, 1, 10, nil))
	verify := func() error {
		_, err := store.Verify(ctx)
		return err
	}
	backup := func() error { return store.Backup(ctx, crashPassing(l.facts().Streams[0].End).ID) }
	calls := []func() error{verify, func() error { return store.Tidy(ctx) }, func() error {
		if err := l.append(ctx, 0, 0, false); err != nil {
			return err
		}
		return backup()
	}}
	started, ended := make(chan error, len(calls)), make(chan error, len(calls))
	for _, call := range calls {
		go func() {
			err := call()
			for started <- err; err == nil; {
				err = call()
			}
			ended <- err
		}()
	}
	for range calls {
		require.NoError(t, <-started)
	}
	require.NoError(t, store.Close())
	for _, call := range calls {
		require.ErrorIs(t, <-ended, streambed.ErrStoreClosed)
		require.ErrorIs(t, call(), streambed.ErrStoreClosed)
	}
	require.ErrorIs(t, backup(), streambed.ErrStoreClosed)
}
