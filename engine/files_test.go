package engine

import (
	"math/rand/v2"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
	"github.com/streambed/streambed/segment"
)

// putInFile makes enough large appends, of one record each, for the last to begin a file. It returns how many files the stream has.
func (r *rig) putInFile() int {
	r.t.Helper()
	body := make([]byte, maxLargeAppendBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(body) // It cannot fail.
	r.reopen()
	for range largeAppendsBeforeFile + 1 {
		r.ok(r.put("p", 1, r.info().End, string(body)))
	}
	return r.fileCount()
}

func (r *rig) fileCount() int {
	names, _, err := r.files.Files(r.stream)
	r.ok(err)
	return len(names)
}

func TestAScanPassesAFileThatIsRemovedUnderIt(t *testing.T) {
	r := newRig(t, vfs.NewMem())
	r.putInFile()
	require.Equal(t, 2, r.putInFile())
	keys, seen := index.Segments(r.stream), []int64(nil)
	r.ok(r.view(r.stream).Scan(keys.Lo, keys.Hi, index.Ascending, func(_, value []byte) (bool, error) {
		if seen == nil {
			r.ok(r.Truncate(r.ctx, r.stream, 5))
			r.ok(r.Tidy(r.ctx))
			require.Equal(t, 1, r.fileCount())
		}
		seg, err := segment.Open(r.stream, value)
		seen = append(seen, seg.First)
		return true, err
	}))
	require.Equal(t, []int64{0, 1, 2, 3, 5, 6, 7, 8, 9}, seen)
}

// A migration copies the keys to a store that has no such files.
func TestTheKeysOfAStoppedStoreHaveSegmentsAndNoPointers(t *testing.T) {
	r := newRig(t, vfs.NewMem())
	require.Equal(t, 1, r.putInFile())
	r.ok(r.Close())
	keys, err := OpenKeys("data/streams", Options{FS: r.disk})
	r.ok(err)
	defer func() { r.ok(keys.Close()) }()
	last := index.SegmentsEnding(r.stream, 5, 5)
	r.ok(keys.View(r.ctx, func(v index.View) error {
		got, err := v.Get(last.Lo)
		r.ok(err)
		r.ok(second(segment.Open(r.stream, got)))
		return v.Scan(last.Lo, last.Hi, index.Descending, func(_, value []byte) (bool, error) {
			require.Equal(t, got, value)
			return true, nil
		})
	}))
}

func TestAnAppendOfMoreRecordsThanAFileIsForStaysWhole(t *testing.T) {
	r := newRig(t, vfs.NewMem())
	r.putInFile()
	random, entries := rand.NewChaCha8([32]byte{1}), make([]streambed.Entry, 2*fileRecords)
	for i := range entries {
		entries[i].Body = make([]byte, 8)
		_, _ = random.Read(entries[i].Body) // It cannot fail.
	}
	r.ok(second(r.Append(r.ctx, streambed.AppendRequest{Stream: r.stream, Producer: "q", Attempt: 1, Entries: entries})))
	for _, base := range []int64{fileRecords, fileRecords + 2*segment.MaxRecords} {
		r.ok(r.Truncate(r.ctx, r.stream, base))
		r.ok(r.Tidy(r.ctx))
		records := r.all()
		require.Len(t, records, 5+len(entries)-int(base))
		require.Equal(t, entries[base-5].Body, records[0].Body)
	}
	require.Zero(t, r.fileCount())
}
