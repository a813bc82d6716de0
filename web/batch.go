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

func (v *view) encode(page *streambed.Page) (*batch, error) {
	b := &batch{next: page.Next, more: page.More, closed: page.Closed}
	b.events = sync.OnceValue(func() []byte { return encodeEvents(b, v.form) })
	var err error
	b.body, b.shown, err = v.render(page.Records)
	return b, err
}
