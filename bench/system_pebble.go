package main

import (
	"context"
	"encoding/binary"
	"errors"

	"github.com/cockroachdb/pebble/v2"
)

// pebbleSystem has a key for each record.
type pebbleSystem struct {
	ctx context.Context
	db  *pebble.DB
}

type quietLogger struct{ pebble.Logger }

func (quietLogger) Infof(string, ...any) {}

func openPebble(t *trial) (system, error) {
	// All of Streambed's default budget, and its memtable and blocks.
	options := &pebble.Options{CacheSize: 160 << 20, MemTableSize: 32 << 20, FormatMajorVersion: pebble.FormatNewest, Logger: quietLogger{pebble.DefaultLogger}}
	options.Levels[0].BlockSize = 32 << 10
	db, err := pebble.Open(t.Dir, options)
	if err == nil {
		t.later(db.Close)
	}
	return &pebbleSystem{t.ctx, db}, err
}

func pebblePrefix(stream int) []byte {
	return binary.BigEndian.AppendUint32(make([]byte, 0, 12), uint32(stream))
}

func (s *pebbleSystem) writer(stream int) (writer, error) {
	prefix, next := pebblePrefix(stream), uint64(0)
	return func(bodies [][]byte) error {
		batch := s.db.NewBatch()
		for _, body := range bodies {
			_ = batch.Set(binary.BigEndian.AppendUint64(prefix, next), body, nil) // It fails only on an indexed batch.
			next++
		}
		return errors.Join(batch.Commit(pebble.Sync), batch.Close())
	}, nil
}

func (s *pebbleSystem) read(stream int, visit func([]byte)) error {
	it, err := s.db.NewIter(&pebble.IterOptions{LowerBound: pebblePrefix(stream), UpperBound: pebblePrefix(stream + 1)})
	if err != nil {
		return err
	}
	for ok := it.First(); ok; ok = it.Next() {
		visit(it.Value())
	}
	return it.Close()
}

func (s *pebbleSystem) settle() error { return s.db.Compact(s.ctx, []byte{0}, []byte{0xff}, true) }
