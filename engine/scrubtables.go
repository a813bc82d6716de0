package engine

import (
	"bytes"
	"context"
	"crypto/rand"
	"slices"

	"github.com/cockroachdb/pebble/v2"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
	"github.com/streambed/streambed/internal/flow"
)

// scrubTables compacts until no table has a tombstone that was flushed before the call. Pebble drops a
// tombstone only with all that it deletes, so that is gone too. A tombstone itself can be a stream's name.
func (s *Store) scrubTables(ctx context.Context) error {
	levels, err := s.db.SSTables()
	if err != nil {
		return err
	}
	var newest pebble.SeqNum
	for _, table := range slices.Concat(levels...) {
		newest = max(newest, table.LargestSeqNum)
	}
	for round := 0; ; round++ {
		spans, err := s.tablesWithTombstones(newest)
		if err != nil || len(spans) == 0 {
			return err
		}
		// Pebble moves a table that overlaps nothing without reading it, tombstones and all.
		if round > 0 {
			if err := s.overlap(ctx, spans); err != nil {
				return err
			}
		}
		for _, span := range joinSpans(spans) {
			// In parts, which leaves alone the tables in the span that nothing overlaps.
			if err := s.interruptibly(ctx, func() error { return s.db.Compact(ctx, span.Lo, span.Hi, true) }); err != nil {
				return err
			}
		}
		if err := flow.Pause(ctx, scrubPoll, nil); err != nil {
			return err
		}
	}
}

// tablesWithTombstones returns the span of each table that may have a tombstone as old as upTo.
func (s *Store) tablesWithTombstones(upTo pebble.SeqNum) (spans []index.Span, _ error) {
	levels, err := s.db.SSTables(pebble.WithProperties())
	if err != nil {
		return nil, s.view(streambed.StreamID{}).explain(err)
	}
	for _, table := range slices.Concat(levels...) {
		if table.Properties.NumDeletions > 0 && table.SmallestSeqNum <= upTo {
			spans = append(spans, index.Span{Lo: table.Smallest.UserKey, Hi: slices.Concat(table.Largest.UserKey, []byte{0})})
		}
	}
	return spans, nil
}

// overlap flushes a tombstone into each span, so that a compaction has something to merge its table with.
//
// That tombstone is next to a live key, since a table's own bounds may be what is being erased.
// A table with no live key is all tombstones, and Pebble rewrites such a one by itself.
func (s *Store) overlap(ctx context.Context, spans []index.Span) error {
	var keys [][]byte
	for _, span := range spans {
		err := s.view(streambed.StreamID{}).scanStored(span.Lo, span.Hi, index.Ascending, func(key, _ []byte) (bool, error) {
			keys = append(keys, slices.Concat(key, []byte{0}, []byte(rand.Text())))
			return false, nil
		})
		if err != nil {
			return err
		}
	}
	return s.flushTombstones(ctx, keys)
}

// joinSpans returns the same keys in spans that do not overlap.
func joinSpans(spans []index.Span) (joined []index.Span) {
	slices.SortFunc(spans, func(a, b index.Span) int { return bytes.Compare(a.Lo, b.Lo) })
	for _, span := range spans {
		switch last := len(joined) - 1; {
		case last < 0 || bytes.Compare(joined[last].Hi, span.Lo) < 0:
			joined = append(joined, span)
		case bytes.Compare(joined[last].Hi, span.Hi) < 0:
			joined[last].Hi = span.Hi
		}
	}
	return joined
}
