package engine

import (
	"bytes"
	"errors"
	"fmt"
	"sync"

	"github.com/cockroachdb/pebble/v2"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/engine/internal/segmentfile"
	"github.com/streambed/streambed/index"
)

// view reads the store's keys on behalf of one stream, or of none. It shows a segment in place of a pointer to it.
type view struct {
	store  *Store
	keys   pebble.Reader
	stream streambed.StreamID
}

func (s *Store) view(id streambed.StreamID) view { return view{s, s.db, id} }

func (v view) Get(key []byte) ([]byte, error) {
	value, err := v.getStored(key)
	if id, p, ok := pointer(key, value); ok {
		files := segmentfile.Reader{Dir: v.store.files.Dir}
		defer files.Close()
		return v.follow(&files, key, id, p, nil)
	}
	return value, err
}

func (v view) getStored(key []byte) ([]byte, error) {
	value, closer, err := v.keys.Get(key)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, v.explain(err)
	}
	value = bytes.Clone(value)
	return value, closer.Close()
}

// segmentBuffers hold a segment from a file while it is visited.
var segmentBuffers = sync.Pool{New: func() any { return new([]byte) }}

func (v view) Scan(lo, hi []byte, order index.Order, visit func(key, value []byte) (bool, error)) error {
	files := segmentfile.Reader{Dir: v.store.files.Dir}
	defer files.Close()
	return v.scanStored(lo, hi, order, func(key, value []byte) (bool, error) {
		id, p, ok := pointer(key, value)
		if !ok {
			return visit(key, value)
		}
		buffer := segmentBuffers.Get().(*[]byte)
		defer segmentBuffers.Put(buffer)
		value, err := v.follow(&files, key, id, p, *buffer)
		if value == nil {
			return err == nil, err
		}
		*buffer = value
		return visit(key, value)
	})
}

// pointer returns where a segment is, if the key is that of a segment in a file.
func pointer(key, value []byte) (id streambed.StreamID, p segmentfile.Pointer, ok bool) {
	if p, ok = segmentfile.ParsePointer(value); ok {
		id, _, ok = index.ParseSegmentKey(key)
	}
	return id, p, ok
}

// follow returns the segment that a key points to, or nil if it has been deleted since the key was read.
func (v view) follow(files *segmentfile.Reader, key []byte, id streambed.StreamID, p segmentfile.Pointer, buffer []byte) ([]byte, error) {
	segment, err := files.Read(id, p, buffer)
	if errors.Is(err, segmentfile.ErrMissing) {
		if now, err := v.getStored(key); now == nil {
			return nil, err
		}
	}
	if err != nil {
		return nil, v.explain(err)
	}
	return segment, nil
}

// scanStored is Scan with the values as Pebble has them.
func (v view) scanStored(lo, hi []byte, order index.Order, visit func(key, value []byte) (bool, error)) (err error) {
	it, err := v.keys.NewIter(&pebble.IterOptions{LowerBound: lo, UpperBound: hi})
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

func (v readerView) view() view                     { return v.stream.store.view(v.stream.id) }
func (v readerView) Get(key []byte) ([]byte, error) { return v.view().Get(key) }

func (v readerView) Scan(lo, hi []byte, order index.Order, visit func(key, value []byte) (bool, error)) error {
	return v.view().Scan(lo, hi, order, visit)
}

// Local implements [index.Local].
func (readerView) Local() {}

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
	if pebble.IsCorruptionError(err) || errors.Is(err, segmentfile.ErrMissing) {
		return &streambed.CorruptError{Stream: v.stream, Cause: err}
	}
	return fmt.Errorf("streambed: reading the disk: %w", err)
}
