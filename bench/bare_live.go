package main

import (
	"context"
	"encoding/json"
	"errors"
	"iter"
	"sync"
	"sync/atomic"
	"time"
)

// bareChats batches tokens as the peers do, makes each batch durable in a bare log, and hands it to the subscribers from memory.
func bareChats(ctx context.Context, t *trial, fail context.CancelCauseFunc) (chatOpener, error) {
	log, err := t.openGroupCommit()
	if err != nil {
		return nil, err
	}
	var inboxes atomic.Pointer[[]inbox]
	inboxes.Store(new([]inbox))
	buffers := sync.Pool{New: func() any { return new([]byte) }}
	queues := newTokenQueues(ctx, fail, func(batch []token) error {
		data := buffers.Get().(*[]byte)
		defer buffers.Put(data)
		*data = (*data)[:0]
		for _, token := range batch {
			*data = append(*data, token.body...)
		}
		if err := log.append(*data); err != nil {
			return err
		}
		to := *inboxes.Load()
		for _, token := range batch {
			to[token.stream].put(ctx, token.body)
		}
		return nil
	})
	return func(first int) ([]chat, error) {
		group, added := queues.open(ctx, first)
		inboxes.Store(new(append(*inboxes.Load(), added...)))
		return group, nil
	}, nil
}

// tailOfOneChat is [tailLatency] for a system that has no part in Temporal.
func tailOfOneChat(t *trial, start chatSystem) error {
	ctx, fail := context.WithCancelCause(t.ctx)
	defer fail(nil)
	open, err := start(ctx, t, fail)
	if err != nil {
		return err
	}
	group, err := open(0)
	if err != nil {
		return err
	}
	count, wait := t.paced()
	go func() {
		for _, e := range t.events()[:count] {
			wait()
			e.Sent = time.Now().UnixNano()
			if err := group[0].send(e); err != nil {
				fail(err)
			}
		}
	}()
	var latencies []time.Duration
	for e, err := range group[0].tokens {
		if err != nil {
			return err
		}
		if latencies = append(latencies, time.Since(time.Unix(0, e.Sent))); len(latencies) == count {
			t.reportLatencies(latencies)
			return nil
		}
	}
	return context.Cause(ctx)
}

// A bareRelay encodes each event as JSON, makes each batch durable in a bare log, and hands it to the subscriber from memory.
type bareRelay struct {
	streambedRelay
	log     *groupCommit
	batches chan [][]byte
}

func (r bareRelay) publisher(ctx context.Context, batch int) (func(event) error, error) {
	var bodies [][]byte
	var data []byte
	return func(e event) error {
		body, err := json.Marshal(e)
		bodies, data = append(bodies, body), append(data, body...)
		if err != nil || len(bodies) < batch {
			return err
		}
		err = r.log.append(data)
		select {
		case r.batches <- bodies:
		case <-ctx.Done():
		}
		bodies, data = make([][]byte, 0, batch), data[:0]
		return errors.Join(err, ctx.Err())
	}, nil
}

func (r bareRelay) subscribe() iter.Seq2[event, error] {
	return func(yield func(event, error) bool) {
		for {
			select {
			case bodies := <-r.batches:
				for _, body := range bodies {
					var e event
					err := json.Unmarshal(body, &e)
					if !yield(e, err) {
						return
					}
				}
			case <-r.ctx.Done():
				return
			}
		}
	}
}
