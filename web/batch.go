package web

import (
	"bytes"
	"sync"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/lag"
)

// A batch is a page, encoded. It is never changed, so readers share it.
type batch struct {
	next   position
	more   bool
	closed streambed.Outcome
	// last says that a read which follows a reused id is to be opened again after this.
	last bool
	// supersededTo is the offset of the last Superseded notice, or 0.
	supersededTo int64
	// first is the time of the first record, if there is one.
	first time.Time

	body []byte
	// shown says that the body is more than an empty one.
	shown bool
	// events returns the batch as SSE.
	events func() []byte
	// bytes is about the memory of the body and the events.
	bytes int
}

// encode returns a page's batch, which ends early if the codec fails part way.
func (v *view) encode(stored *streambed.Page) (*batch, error) {
	page, err := v.decoded(*stored)
	if err != nil {
		return nil, err
	}
	body, shown := v.render(page.Records)
	b := batch{next: position{Cursor: page.Next}, more: page.More, closed: page.Closed, first: lag.FirstTime(&page), body: body, shown: shown}
	for i := range page.Records {
		if r := &page.Records[i]; r.Kind == streambed.Superseded {
			b.supersededTo = r.Offset
		}
	}
	return v.complete(b), nil
}

// complete fills in a batch's events and size.
func (v *view) complete(b batch) *batch {
	b.events = sync.OnceValue(func() []byte { return encodeEvents(&b, v.form) })
	b.bytes = cap(b.body) + eventBytes(b.body, v.form)
	return &b
}

// eventBytes bounds the size of a body as SSE.
func eventBytes(body []byte, f form) int {
	const framing, perLine = 384, len("data: ")
	switch f {
	case asBinary:
		return framing + len(body)*4/3
	case asText:
		return framing + len(body) + perLine*(bytes.Count(body, []byte("\n"))+bytes.Count(body, []byte("\r")))
	default:
		return framing + len(body)
	}
}

// only returns a batch with its events alone, or its body alone. It is for a batch that one reader sends.
func (b *batch) only(events bool) *batch {
	own := &batch{next: b.next, more: b.more, closed: b.closed, last: b.last, first: b.first, shown: b.shown}
	if events {
		encoded := b.events()
		own.events, own.bytes = func() []byte { return encoded }, cap(encoded)
	} else {
		own.body, own.bytes = b.body, cap(b.body)
	}
	return own
}
