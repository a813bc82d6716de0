package fuzz

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
)

// A diskWithout cannot create one category of file.
type diskWithout struct {
	vfs.FS
	category vfs.DiskWriteCategory
	tries    atomic.Int64
}

func (d *diskWithout) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if category == d.category {
		d.tries.Add(1)
		return nil, errorfs.ErrInjected
	}
	return d.FS.Create(name, category)
}

// With the log still working, Pebble alone would retry in a busy loop and in the end make writers wait for ever.
func TestDiskThatCannotMakeTablesStopsTheStore(t *testing.T) {
	for _, category := range []vfs.DiskWriteCategory{"pebble-memtable-flush", "pebble-compaction"} {
		t.Run(string(category), func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
			defer cancel()
			disk := &diskWithout{FS: vfs.NewMem(), category: category}
			r := newDiskRig(t, crashOptions(disk))
			var err error
			for err == nil {
				// Each rewrites the head, so that the tables overlap.
				if _, err = r.Append(ctx, streambed.AppendRequest{Stream: r.stream, Producer: "p", Attempt: 1, Sequence: r.next, Entries: diskEntries(r.next)}); err == nil {
					r.next++
					err = r.Truncate(ctx, r.stream, r.next/2)
				}
			}
			require.ErrorIs(t, err, streambed.ErrStoreFailed)
			require.ErrorIs(t, err, errorfs.ErrInjected)
			require.Less(t, disk.tries.Load(), int64(200))
			require.ErrorIs(t, r.Close(), errorfs.ErrInjected)

			reopened := newDiskRig(t, crashOptions(disk.FS))
			require.GreaterOrEqual(t, reopened.next, r.next)
			reopened.requireWhole(r.next / 2)
		})
	}
}
