package web

import (
	"sync"

	"github.com/streambed/streambed"
)

// A batch is a page, encoded. It is never changed, so readers share it.
type batch struct {
	next   streambed.Cursor
	more   bool
	closed streambed.Outcome

	body []byte
	// shown says that the body is more than an empty one.
	shown bool
	// events returns the batch as SSE.
	events func() []byte
}

// encode returns a page's batch, which ends early if the codec fails part way.
func (v *view) encode(stored *streambed.Page) (*batch, error) {
	page, err := v.decoded(*stored)
	if err != nil {
		return nil, err
	}
	b := &batch{next: page.Next, more: page.More, closed: page.Closed}
	b.events = sync.OnceValue(func() []byte { return encodeEvents(b, v.form) })
	b.body, b.shown = v.render(page.Records)
	return b, nil
}
