package engine

import (
	"cmp"
	"fmt"
	"log/slog"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/streambed/streambed"
)

const (
	defaultMemoryBytes = 160 << 20
	minMemoryBytes     = 128 << 10
	// defaultMinFreeBytes covers two memtables to flush, their logs, the largest append and a compaction.
	defaultMinFreeBytes = 256 << 20
	// maxMemTableBytes keeps what a flush needs within that, and recovery quick.
	maxMemTableBytes = 32 << 20
	// From about maxLargeAppendBytes, a sync of an append's own costs less than writing it twice.
	maxLargeAppendBytes = 128 << 10
)

// Options adjust a store. The zero value is right for most programs.
type Options struct {
	// Logger gets reports of failures in the background. The default is [slog.Default].
	Logger *slog.Logger
	// MemoryBytes is the budget for write buffers, the block cache and the records
	// kept for followers. The default is 160 MiB and the least 128 KiB.
	MemoryBytes int64
	// MinFreeBytes is the free disk space below which new records are refused with a
	// [*streambed.NoSpaceError]. The default is 256 MiB. A negative value refuses none.
	MinFreeBytes int64
	// ScrubEvery is how often the store rewrites its files without what has been deleted, if anything
	// has. So it bounds how long that stays on disk. The default is an hour. See [Store.Scrub].
	ScrubEvery time.Duration
	// DeferUpgrade leaves a directory of an older format as it is until the first write, and runs
	// no background work in it. So the release that made it can still open it after it has been read.
	DeferUpgrade bool
	// FS replaces the filesystem, for tests: vfs.NewMem() needs no disk.
	FS vfs.FS
}

func (o Options) disk() vfs.FS {
	if o.FS == nil {
		return vfs.Default
	}
	return o.FS
}

// A budget is the shares of [Options.MemoryBytes].
type budget struct {
	// cache includes the memtables, which Pebble charges to it.
	memTable, cache, tails int64
	// largeAppend is the stored size from which an append goes to a file.
	largeAppend int64
}

func (o Options) budget() (budget, error) {
	total := cmp.Or(o.MemoryBytes, defaultMemoryBytes)
	if total < minMemoryBytes {
		return budget{}, fmt.Errorf("%w: MemoryBytes is %d; the least is %d", streambed.ErrInvalid, total, minMemoryBytes)
	}
	// The last tenth is for the allocator, which holds on to much of what the cache frees.
	fifth := total / 5
	memTable := min(fifth, maxMemTableBytes)
	return budget{memTable: memTable, cache: total / 2, tails: 2 * fifth, largeAppend: min(memTable/16, maxLargeAppendBytes)}, nil
}
