package engine

import (
	"bytes"
	"errors"
	"fmt"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/bloom"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
)

const (
	memTableBytes = 32 << 20
	// cacheBytes includes the memtables, which Pebble charges to it.
	cacheBytes = 96 << 20
)

func (s *Store) pebbleOptions(disk vfs.FS) *pebble.Options {
	options := &pebble.Options{
		FS:   disk,
		Lock: s.lock,
		// Named, so that a newer Pebble never upgrades a directory by itself. It
		// includes the WAL format that tells damage from a torn tail.
		FormatMajorVersion: pebble.FormatTableFormatV6,
		CacheSize:          cacheBytes,
		MemTableSize:       memTableBytes,
		// A range deletion frees nothing until it is flushed.
		FlushDelayDeleteRange: 30 * time.Second,
		L0StopWritesThreshold: 32,
		Logger:                pebbleLogger{s},
		EventListener: &pebble.EventListener{
			// The default ends the process. The read that met the damage returns it as an error.
			DataCorruption: func(info pebble.DataCorruptionInfo) {
				s.log.Error("streambed: damaged file", "path", info.Path, "error", info.Details)
			},
			BackgroundError: func(err error) { s.log.Error("streambed: background work failed", "error", err) },
		},
	}
	for i := range options.Levels {
		options.Levels[i].BlockSize = 32 << 10
		options.Levels[i].FilterPolicy = bloom.FilterPolicy(10)
	}
	return options
}

type pebbleLogger struct{ store *Store }

func (l pebbleLogger) Infof(format string, args ...any) {
	l.store.log.Debug("pebble: " + fmt.Sprintf(format, args...))
}

func (l pebbleLogger) Errorf(format string, args ...any) {
	l.store.log.Error("pebble: " + fmt.Sprintf(format, args...))
}

// Fatalf stops the store, not the process. Pebble then carries on as if nothing
// had happened, so whoever acknowledges a write checks for failure first.
func (l pebbleLogger) Fatalf(format string, args ...any) { l.store.fail(fmt.Errorf(format, args...)) }

// view reads Pebble on behalf of one stream, or of none.
type view struct {
	db     *pebble.DB
	stream streambed.StreamID
}

func (v view) Get(key []byte) ([]byte, error) {
	value, closer, err := v.db.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, v.explain(err)
	}
	value = bytes.Clone(value)
	return value, closer.Close()
}

func (v view) Scan(lo, hi []byte, order index.Order, visit func(key, value []byte) (bool, error)) (err error) {
	it, err := v.db.NewIter(&pebble.IterOptions{LowerBound: lo, UpperBound: hi})
	if err != nil {
		return v.explain(err)
	}
	defer func() {
		if closeErr := it.Close(); closeErr != nil && err == nil {
			err = v.explain(closeErr)
		}
	}()
	first, next := it.First, it.Next
	if order == index.Descending {
		first, next = it.Last, it.Prev
	}
	for ok := first(); ok; ok = next() {
		value, err := it.ValueAndErr()
		if err != nil {
			return v.explain(err)
		}
		if more, err := visit(it.Key(), value); !more || err != nil {
			return err
		}
	}
	return nil
}

func (v view) explain(err error) error {
	if pebble.IsCorruptionError(err) {
		return &streambed.CorruptError{Stream: v.stream, Cause: err}
	}
	return fmt.Errorf("streambed: reading the disk: %w", err)
}
