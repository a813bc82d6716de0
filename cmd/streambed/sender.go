package main

import (
	"context"
	"sort"
	"sync"
	"sync/atomic"
	"time"

	"github.com/streambed/streambed"
)

// flushGrace is how long an interrupted append waits to learn the fate of what it has sent.
const flushGrace = 5 * time.Second

// A sender pipelines lines into a stream, and knows the last that is durable.
type sender struct {
	store    streambed.Appender
	producer *streambed.Producer
	// failed ends the sending when a write fails, even if the input is idle.
	failed context.CancelCauseFunc
	// durable counts the records that the store has acknowledged, and cursor follows the last.
	durable atomic.Int64
	cursor  atomic.Pointer[streambed.Cursor]

	// mu is held for each send, so that finish can shut out a reader that it has left behind.
	mu       sync.Mutex
	finished bool
	sent     int64
	// runs are the starts of runs of records on consecutive lines, from the one with the last durable record.
	runs []lineRun
}

type lineRun struct {
	record int64
	at     place
}

// Append is the producer's way to the store.
func (s *sender) Append(ctx context.Context, req streambed.AppendRequest) (streambed.Cursor, error) {
	cursor, err := s.store.Append(ctx, req)
	if err != nil {
		s.failed(err)
		return cursor, err
	}
	s.cursor.Store(&cursor)
	s.durable.Store(req.Sequence + int64(len(req.Entries)))
	return cursor, nil
}

func (s *sender) send(ctx context.Context, at place, entry streambed.Entry) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.finished {
		return context.Canceled
	}
	if len(s.runs) == 0 || s.placeIn(len(s.runs)-1, s.sent) != at {
		s.runs = append(s.runs[max(s.runOf(s.durable.Load()-1), 0):], lineRun{s.sent, at})
	}
	err := s.producer.Send(ctx, entry)
	if err == nil {
		s.sent++
	}
	return err
}

func (s *sender) runOf(record int64) int {
	return sort.Search(len(s.runs), func(i int) bool { return s.runs[i].record > record }) - 1
}

func (s *sender) placeIn(run int, record int64) place {
	r := s.runs[run]
	if record == r.record {
		return r.at
	}
	return place{name: r.at.name, line: r.at.line + record - r.record}
}

// finish waits for what was sent. It returns how many records are durable, and where the last of them was read.
func (s *sender) finish(ctx context.Context) (durable int64, last place, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.finished = true
	if err = s.producer.Flush(ctx); ctx.Err() != nil {
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), flushGrace)
		defer cancel()
		err = s.producer.Flush(grace)
	}
	if durable = s.durable.Load(); durable > 0 {
		last = s.placeIn(s.runOf(durable-1), durable-1)
	}
	return durable, last, err
}
