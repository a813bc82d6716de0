package engine

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/cockroachdb/pebble/v2"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
)

// view reads Pebble on behalf of one stream, or of none.
type view struct {
	db     pebble.Reader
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

// A readerView is a view that can be read in the background too. It is one pointer, so that passing it allocates nothing.
type readerView struct{ stream *stream }

func (v readerView) view() view                     { return view{v.stream.store.db, v.stream.id} }
func (v readerView) Get(key []byte) ([]byte, error) { return v.view().Get(key) }

func (v readerView) Scan(lo, hi []byte, order index.Order, visit func(key, value []byte) (bool, error)) error {
	return v.view().Scan(lo, hi, order, visit)
}

// Fork is called inside the gate, where waiting to enter it again could deadlock with Close.
func (v readerView) Fork(read func(index.View)) bool {
	s := v.stream.store
	if !s.gate.TryRLock() {
		return false
	}
	go func() {
		defer s.leave()
		read(v.view())
	}()
	return true
}

func (v view) explain(err error) error {
	if pebble.IsCorruptionError(err) {
		return &streambed.CorruptError{Stream: v.stream, Cause: err}
	}
	return fmt.Errorf("streambed: reading the disk: %w", err)
}
