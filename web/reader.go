package web

import (
	"context"
	"sort"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/flow"
)

// A reader is one response's place in a stream.
type reader struct {
	*Handler
	view        *view
	contentType string
	at          streambed.Cursor

	// The rest is set once the reader is live.
	feed *feed
	// wake is poked when the feed moves and when a wait is over. Thousands of readers
	// wait at once, and one channel of their own costs each far less than a select.
	wake chan struct{}
}

// read returns the next batch from the store. It stops at upTo, unless that is zero.
func (r *reader) read(ctx context.Context, start streambed.Start, upTo streambed.Cursor) (*batch, error) {
	page, err := r.store.Read(ctx, r.view.request(start))
	if err != nil {
		return nil, nameBase(err, r.view.stream)
	}
	if !upTo.IsZero() && page.Next.Compare(upTo) > 0 {
		within := sort.Search(len(page.Records), func(i int) bool { return page.Records[i].Cursor(upTo.Stream).Compare(upTo) > 0 })
		page = streambed.Page{Records: page.Records[:within], Next: upTo, More: true}
	}
	b, err := r.view.encode(&page)
	if err == nil {
		r.at = b.next
	}
	return b, err
}

// readOn reads from where the reader stands. With nothing new for it, it still moves past the topics that it leaves out.
func (r *reader) readOn(ctx context.Context) (*batch, error) {
	return r.read(ctx, streambed.After(r.at), streambed.Cursor{})
}

func (r *reader) poke() { flow.Nudge(r.wake) }

// within returns a context for calls of [reader.next], which ends with ctx or after a time.
func (r *reader) within(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	waiting, cancel := context.WithTimeout(ctx, timeout)
	context.AfterFunc(waiting, r.poke)
	return waiting, cancel
}

// next appends to batches, which is empty, what follows the reader's place, waiting for it. It appends none if the wait ends first.
func (r *reader) next(ctx, waiting context.Context, batches []*batch) ([]*batch, error) {
	for waiting.Err() == nil {
		feed := r.feed.state.Load()
		switch batches = feed.after(r.at, batches); {
		case len(batches) > 0:
			r.at = batches[len(batches)-1].next
			return batches, nil
		case r.at.Compare(feed.at) < 0:
			// Stopping where the feed stands puts the reader back in step with it.
			b, err := r.read(ctx, streambed.After(r.at), feed.at)
			return append(batches, b), err
		case feed.ended != nil:
			b, err := r.readOn(ctx)
			if err == nil && !b.shown && !b.more && b.closed == "" {
				err = feed.ended
			}
			return append(batches, b), err
		}
		<-r.wake
	}
	return batches, nil
}

// poll waits for one batch that has something to tell. After the timeout, at shutdown or if ctx ends, it returns an empty one.
func (r *reader) poll(ctx context.Context, timeout time.Duration) (*batch, error) {
	defer r.join()()
	waiting, cancel := r.within(ctx, timeout)
	defer cancel()
	for {
		from := r.at
		batches, err := r.next(ctx, waiting, nil)
		switch {
		case r.serving.Err() != nil || ctx.Err() != nil:
			return r.view.encode(&streambed.Page{Next: from})
		case err != nil:
			return nil, err
		case len(batches) != 1:
			return r.read(ctx, streambed.After(from), streambed.Cursor{})
		case batches[0].shown || batches[0].closed != "":
			return batches[0], nil
		}
	}
}
