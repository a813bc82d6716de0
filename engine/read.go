package engine

import (
	"cmp"
	"context"
	"errors"
	"iter"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
)

// A readFunc looks at a stream as readers may see it.
type readFunc func(index.View, *index.Snapshot) error

// read runs f on a stream.
func (s *Store) read(ctx context.Context, id streambed.StreamID, f readFunc) error {
	if err := s.enter(ctx); err != nil {
		return err
	}
	defer s.leave()
	st, err := s.acquire(ctx, id)
	if err != nil {
		return err
	}
	defer st.release()
	_, err = s.look(ctx, st, f)
	return err
}

// look runs f on the stream's snapshot, inside the gate. It returns a channel that is closed when that is out of date.
func (s *Store) look(ctx context.Context, st *stream, f readFunc) (moved <-chan struct{}, _ error) {
	for {
		v, err := st.version()
		if err != nil {
			return nil, err
		}
		if err = f(readerView{st}, &v.Snapshot); err == nil || !isCorrupt(err) {
			return v.moved, err
		}
		// Records can be missing because a reclaim or a delete overtook the snapshot.
		// Once the writes so far are visible, the next snapshot tells.
		g, waitErr := s.submit(ctx, st, func(*index.Tx) error { return nil })
		if waitErr = errors.Join(waitErr, s.commits.wait(ctx, g)); waitErr != nil {
			return nil, waitErr
		}
		if now, gone := st.version(); gone == nil && now.Base == v.Base {
			return nil, err
		}
	}
}

// watch runs f on a stream and then, outside the gate, asks next whether to go
// on: at once, with again, or else after the stream's next change.
func (s *Store) watch(ctx context.Context, id streambed.StreamID, f readFunc, next func() (goOn, again bool)) error {
	if err := s.enter(ctx); err != nil {
		return err
	}
	st, err := s.acquire(ctx, id)
	s.leave()
	if err != nil {
		return err
	}
	defer st.release()
	defer s.follow(st)()
	// A crowd of followers would queue for the locks of channels that they all wait on.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.serving, cancel)()
	for {
		if err := s.enter(ctx); err != nil {
			return err
		}
		moved, err := s.look(ctx, st, f)
		s.leave()
		if err != nil {
			return cmp.Or(context.Cause(s.serving), err)
		}
		if goOn, again := next(); !goOn {
			return nil
		} else if !again {
			select {
			case <-moved:
			case <-ctx.Done():
			}
		}
	}
}

// Describe implements [streambed.Store].
func (s *Store) Describe(ctx context.Context, id streambed.StreamID) (info streambed.Info, err error) {
	err = s.read(ctx, id, func(_ index.View, snapshot *index.Snapshot) error {
		info = snapshot.Info()
		return nil
	})
	return info, err
}

// Read implements [streambed.Store].
func (s *Store) Read(ctx context.Context, req streambed.ReadRequest) (page streambed.Page, err error) {
	if err := req.Validate(); err != nil {
		return page, err
	}
	err = s.read(ctx, req.Stream, func(v index.View, snapshot *index.Snapshot) (err error) {
		page, err = index.NewReader(&req).Next(v, snapshot)
		return err
	})
	return page, err
}

// Follow implements [streambed.Store].
func (s *Store) Follow(ctx context.Context, req streambed.ReadRequest) iter.Seq2[streambed.Page, error] {
	return func(yield func(streambed.Page, error) bool) {
		if err := req.Validate(); err != nil {
			yield(streambed.Page{}, err)
			return
		}
		reader, first := index.NewReader(&req), true
		var page streambed.Page
		err := s.watch(ctx, req.Stream, func(v index.View, snapshot *index.Snapshot) (err error) {
			page, err = reader.Next(v, snapshot)
			return err
		}, func() (goOn, again bool) {
			if (first || len(page.Records) > 0 || page.Closed != "") && !yield(page, nil) {
				return false, false
			}
			first, page.Records = false, nil
			return page.Closed == "", page.More
		})
		if err != nil {
			yield(streambed.Page{}, err)
		}
	}
}
