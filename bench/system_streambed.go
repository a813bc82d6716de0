package main

import (
	"context"
	"strconv"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/engine"
)

// keeping is Streambed with a reader that may keep each page. Otherwise it borrows them, as the readers of Pebble and tidwall/wal do.
const keeping = ours + "-keep"

type streambedSystem struct {
	ctx   context.Context
	store streambed.Store
	// policy is that of new streams.
	policy streambed.Policy
	keep   bool
}

func (t *trial) openStore() (*engine.Store, error) {
	store, err := engine.Open(t.Dir, engine.Options{})
	if err == nil {
		t.later(store.Close)
	}
	return store, err
}

func openStreambed(t *trial) (system, error) {
	store, err := t.openStore()
	return &streambedSystem{ctx: t.ctx, store: store, keep: t.System == keeping}, err
}

func streamName(stream int) streambed.Name {
	return streambed.Name{ID: "stream-" + strconv.Itoa(stream)}
}

func (s *streambedSystem) producer(stream int) (*streambed.Producer, error) {
	info, err := s.store.Create(s.ctx, streamName(stream), streambed.CreateOptions{Policy: s.policy})
	return streambed.NewProducer(s.store, info.ID, streambed.ProducerOptions{}), err
}

func (s *streambedSystem) writer(stream int) (writer, error) {
	p, err := s.producer(stream)
	var entries []streambed.Entry
	return func(bodies [][]byte) error {
		entries = entries[:0]
		for _, body := range bodies {
			entries = append(entries, streambed.Entry{Body: body})
		}
		_, err := p.Append(s.ctx, entries...)
		return err
	}, err
}

func (s *streambedSystem) sender(stream int) (send func([]byte) error, flush func() error, err error) {
	p, err := s.producer(stream)
	return func(body []byte) error { return p.Send(s.ctx, streambed.Entry{Body: body}) }, func() error { return p.Flush(s.ctx) }, err
}

func (s *streambedSystem) read(stream int, visit func([]byte)) error {
	return s.pages(stream, visit, func(page streambed.Page) bool { return page.More })
}

func (s *streambedSystem) follow(stream int, ready func(), visit func([]byte) bool) error {
	more := true
	return s.pages(stream, func(body []byte) { more = visit(body) }, func(page streambed.Page) bool {
		if page.Next.Offset == 0 {
			ready()
		}
		return more
	})
}

func (s *streambedSystem) pages(stream int, visit func([]byte), goOn func(streambed.Page) bool) error {
	info, err := s.store.Lookup(s.ctx, streamName(stream))
	if err != nil {
		return err
	}
	for page, err := range s.store.Follow(s.ctx, streambed.ReadRequest{Stream: info.ID, Reuse: !s.keep}) {
		for i := range page.Records {
			visit(page.Records[i].Body)
		}
		if err != nil || !goOn(page) {
			return err
		}
	}
	return nil
}

func (s *streambedSystem) settle() error {
	if embedded, ok := s.store.(*engine.Store); ok {
		return embedded.Compact(s.ctx)
	}
	return nil
}
