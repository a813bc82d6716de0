package engine

import (
	"context"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/sstable"
)

func (s *Store) pebbleOptions() *pebble.Options {
	options := &pebble.Options{
		Lock: s.lock,
		// Named, so that a newer Pebble never upgrades a directory by itself. It
		// includes the WAL format that tells damage from a torn tail.
		FormatMajorVersion: pebble.FormatTableFormatV6,
		Cache:              s.cache,
		MemTableSize:       uint64(s.budget.memTable),
		// A range deletion frees nothing until it is flushed.
		FlushDelayDeleteRange: 30 * time.Second,
		// Every flush overlaps the streams in use, so fewer and larger compactions rewrite much less.
		// Reads look in each overlapping table, so a store with a smaller cache keeps fewer.
		L0CompactionThreshold: max(8, int(16*s.budget.memTable/maxMemTableBytes)),
		// Tables that overlap nothing would otherwise pile up there, where truncation does not free them.
		L0CompactionFileThreshold: 48,
		LBaseMaxBytes:             8 * s.budget.memTable,
		// A compaction out of level 0 takes along the tables beside its own, up to 25 times the
		// second size. That is kept small so that it leaves those that [tableSplitter] has set apart.
		TargetFileSizes: [7]int64{s.budget.memTable / 4, s.budget.memTable / 16, s.budget.memTable / 2},
		BytesPerSync:    4 << 20,
	}
	s.guard.Install(options, &s.scrubber.logs, s.path)
	options.Experimental.SpanPolicyFunc = s.splitter.next
	s.scrubber.install(options)
	// Most blocks hold segments, which are compressed already: a second pass is kept only where it
	// gains much, as on the state of many small streams, and is not tried on what will soon be rewritten.
	compression := *sstable.MinLZCompression
	compression.MinReductionPercent = 40
	for i := range options.Levels {
		options.Levels[i].Compression = func() *sstable.CompressionProfile {
			if i == 0 {
				return sstable.NoCompression
			}
			return &compression
		}
		options.Levels[i].BlockSize = 32 << 10
		options.Levels[i].FilterPolicy = bloom.FilterPolicy(10)
	}
	return options
}

// flush moves all that is acknowledged into tables. It is called inside the gate.
func (s *Store) flush(ctx context.Context) error {
	return s.interruptibly(ctx, func() error {
		flushed, err := s.db.AsyncFlush()
		if err != nil {
			return err
		}
		select {
		case <-flushed:
			return context.Cause(s.healthy)
		case <-ctx.Done():
			return ctx.Err()
		}
	})
}

// compact rewrites the tables that hold a span of keys. It is called inside the gate.
func (s *Store) compact(ctx context.Context, lo, hi []byte) error {
	return s.interruptibly(ctx, func() error { return s.db.Compact(ctx, lo, hi, false) })
}
