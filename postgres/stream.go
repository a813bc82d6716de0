package postgres

import (
	"context"
	"slices"
	"sync"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
	"github.com/streambed/streambed/internal/core"
)

// A stream is one stream in memory. Calls queue up on it, and one goroutine at a time serves them in turns.
type stream struct {
	id streambed.StreamID
	core.Watermark

	// state is the stream as of stamp, or nil if it must be loaded. Only the goroutine that serves uses these two.
	state *index.Stream
	habit habit

	mu sync.Mutex
	// stamp is that of the watermark, and so is durable.
	stamp   stamp
	queue   []*call
	serving bool
	// told is the seal that another process last announced, which is durable too. With stale, state is probably behind.
	told  stamp
	stale bool
}

// A call waits for a turn. With neither op nor deletes, it only has the watermark brought up to date.
type call struct {
	ctx     context.Context
	op      core.Operation
	deletes func(*index.Head) bool

	// mu is held while op runs, so that it never runs once its caller has left.
	mu   sync.Mutex
	left bool
	// refusal is op's. Then err is set, and done closed.
	refusal, err error
	done         chan struct{}
}

func (c *call) writes() bool { return c.op != nil || c.deletes != nil }

// start has the stream served, if it is not being. It is called with st.mu held.
func (s *Store) start(st *stream) {
	if !st.serving {
		st.Hold()
		st.serving = s.spawn(func() { s.serve(st) })
	}
}

// await returns the outcome of a call. After an error of the context or the store it is unknown.
func (s *Store) await(st *stream, c *call) error {
	if err := s.ended(c.ctx); err != nil {
		return err
	}
	st.mu.Lock()
	c.done, st.queue = make(chan struct{}), append(st.queue, c)
	s.start(st)
	st.mu.Unlock()
	select {
	case <-c.done:
		return c.err
	case <-c.ctx.Done():
	case <-s.open.Done():
	}
	c.mu.Lock()
	c.left = true
	c.mu.Unlock()
	// A turn may wait out an outage, and callers that keep trying must not pile up behind it.
	st.mu.Lock()
	st.queue = slices.DeleteFunc(st.queue, func(queued *call) bool { return queued == c })
	st.mu.Unlock()
	return s.ended(c.ctx)
}

func (s *Store) serve(st *stream) {
	defer st.Release()
	for rest := []*call(nil); ; {
		st.mu.Lock()
		t := &turn{Store: s, stream: st, calls: append(rest, st.queue...), stale: st.stale, patience: patience}
		if len(t.calls) == 0 && st.stale && st.Followed() {
			t.calls = []*call{{ctx: s.open, done: make(chan struct{})}}
		}
		st.serving = len(t.calls) > 0
		st.queue, st.stale = nil, st.stale && !st.serving
		st.mu.Unlock()
		if len(t.calls) == 0 {
			return
		}
		rest = t.take()
	}
}

// show moves the watermark to a state that is durable, or to nil for no stream.
func (s *Store) show(st *stream, state *index.Stream, at stamp, records []streambed.Record) {
	st.mu.Lock()
	moved := st.stamp != at
	st.state, st.stamp = state, at
	st.mu.Unlock()
	if state == nil {
		st.Show(&s.tails, nil, nil)
	} else if moved {
		st.Show(&s.tails, &state.Head, records)
	}
}

// hear notes that a stream has changed, with the seal of a durable commit if that is known, and wakes its followers.
func (s *Store) hear(id streambed.StreamID, seal stamp) {
	if st, _ := s.streams.Peek(id); st == nil {
		return
	}
	st := s.streams.Get(id)
	defer st.Release()
	st.mu.Lock()
	defer st.mu.Unlock()
	if seal == "" || seal != st.stamp.newest() {
		if st.told, st.stale = seal, true; st.Followed() {
			s.start(st)
		}
	}
}
