package postgres

import (
	"context"
	"slices"
	"sync"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
	"github.com/streambed/streambed/internal/core"
	"github.com/streambed/streambed/internal/stack"
)

// A stream is one stream in memory. Calls queue up on it, and one goroutine at a time serves them in batches.
// A stream that has followers and no calls is served together with others like it: see [news].
type stream struct {
	id streambed.StreamID
	core.Watermark

	// state is the stream as of version, or nil if it must be loaded. Only whoever serves the stream uses these three, or holds mu while nobody does.
	state      *index.Stream
	hint       prefetchHint
	checkpoint checkpoint

	mu sync.Mutex
	// version is that of the watermark, and so is durable.
	version rowVersion
	queue   []*call
	serving bool
	// announced is the commit id that another process last announced, which is durable too. With stale, state is probably behind.
	announced commitID
	stale     bool
}

// A call waits for the next [callBatch]. With neither op nor deletes, it only has the watermark brought up to date, and learns whether the stream exists.
type call struct {
	ctx     context.Context
	op      core.Operation
	deletes func(*index.Head) bool

	// mu is held while op runs, so that it never runs once its caller has left.
	mu        sync.Mutex
	abandoned bool
	// refusal is op's. Then err is set, and done closed.
	refusal, err error
	done         chan struct{}
}

func (c *call) writes() bool { return c.op != nil || c.deletes != nil }

// start has the stream served, if it needs that and is not being. It is called with st.mu held.
func (s *Store) start(st *stream) {
	switch {
	case st.serving, len(st.queue) == 0 && (!st.stale || !st.Followed()):
	case len(st.queue) == 0 && st.version != "" && st.checkpoint.at == st.version:
		st.beginServing()
		s.news.add(st)
	case s.addWorker():
		st.beginServing()
		go func() {
			stack.Grow()
			s.serve(st)
		}()
	}
}

// beginServing is called with st.mu held.
func (st *stream) beginServing() {
	st.Hold()
	st.serving = true
}

// endServing passes the stream on, with the calls that are yet to be served.
func (s *Store) endServing(st *stream, rest []*call) {
	defer st.Release()
	st.mu.Lock()
	defer st.mu.Unlock()
	st.queue, st.serving = append(rest, st.queue...), false
	s.start(st)
}

// await returns the outcome of a call. After an error of the context or the store it is unknown.
func (s *Store) await(st *stream, c *call) error {
	if err := s.ended(c.ctx); err != nil {
		return err
	}
	st.mu.Lock()
	c.done, st.queue = make(chan struct{}), append(st.queue, c)
	// A caller that cannot give up serves its own call. That spares each Send a goroutine.
	serves := c.ctx.Done() == nil && !st.serving && s.addWorker()
	if serves {
		st.beginServing()
	} else {
		s.start(st)
	}
	st.mu.Unlock()
	if serves {
		s.serve(st)
	}
	select {
	case <-c.done:
		return c.err
	case <-c.ctx.Done():
	case <-s.open.Done():
	}
	c.mu.Lock()
	c.abandoned = true
	c.mu.Unlock()
	// A batch may wait out an outage, and callers that keep trying must not pile up behind it.
	st.mu.Lock()
	st.queue = slices.DeleteFunc(st.queue, func(queued *call) bool { return queued == c })
	st.mu.Unlock()
	return s.ended(c.ctx)
}

// serve takes one batch of calls. It is the work of a worker that has been added for it.
func (s *Store) serve(st *stream) {
	defer s.workers.Done()
	st.mu.Lock()
	b := &callBatch{Store: s, stream: st, calls: st.queue, stale: st.stale, timeout: roundTripTimeout}
	if len(b.calls) == 0 && st.stale && st.Followed() {
		b.calls = []*call{{ctx: s.open, done: make(chan struct{})}}
	}
	st.queue, st.stale = nil, st.stale && len(b.calls) == 0
	st.mu.Unlock()
	var rest []*call
	if len(b.calls) > 0 {
		rest = b.process()
	}
	s.endServing(st, rest)
}

// setWatermark moves the watermark to a state that is durable, or to nil for no stream.
func (s *Store) setWatermark(st *stream, state *index.Stream, at rowVersion, records []streambed.Record) {
	st.state = state
	if state == nil {
		s.moveWatermark(st, nil, at, nil)
	} else {
		s.moveWatermark(st, &state.Head, at, records)
	}
}

func (s *Store) moveWatermark(st *stream, head *index.Head, at rowVersion, records []streambed.Record) {
	st.mu.Lock()
	moved := st.version != at
	st.version = at
	st.mu.Unlock()
	if moved || head == nil {
		st.Show(&s.tails, head, records)
	}
}

// isDurable reports whether a row that was read is known to be on the standbys.
func (s *Store) isDurable(st *stream, row streamRow) bool {
	st.mu.Lock()
	defer st.mu.Unlock()
	return row.version != "" && (row.version == st.version || row.version.newest() == st.announced || row.xid < s.horizon.Load())
}

// invalidate notes that a stream has changed, with the id of a durable commit if that is known, and wakes its followers.
func (s *Store) invalidate(id streambed.StreamID, commit commitID) {
	if st, _ := s.streams.Peek(id); st == nil {
		return
	}
	st := s.streams.Get(id)
	defer st.Release()
	st.mu.Lock()
	defer st.mu.Unlock()
	if !st.version.newest().reaches(commit) {
		st.announced, st.stale = commit, true
		s.start(st)
	}
}
