package web

import (
	"context"
	"errors"
	"sort"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/flow"
	"github.com/streambed/streambed/internal/inflight"
)

// A reader is one response's place in a stream.
type reader struct {
	*call
	view        *view
	contentType string
	// events says that the response is SSE.
	events bool
	// standing says that the reader skips superseded records. Its feed never does: which
	// notices a page may leave out depends on where each of its readers stands.
	standing bool
	// followsReuse says that the read does not end with the stream.
	followsReuse bool
	at           position

	// The rest is set once the reader is live.
	feed *feed
	// wake is poked when the feed moves and when a wait is over. Thousands of readers
	// wait at once, and one channel of their own costs each far less than a select.
	wake chan struct{}
}

// read returns the next batch from the store, and keeps room in the budget for sending it. It stops at upTo, unless that is zero.
func (r *reader) read(ctx context.Context, start streambed.Start, upTo streambed.Cursor) (*batch, error) {
	r.hold(nil)
	b, room, err := inflight.Load(ctx, r.budget, func(reading *inflight.Hold) (*batch, int, error) {
		b, err := r.load(ctx, start, upTo, reading)
		if err != nil {
			return nil, 0, err
		}
		return b, b.bytes, nil
	})
	if err == nil {
		r.hold(room)
		r.at = b.next
	}
	return b, err
}

// load leaves the reader where it stands.
func (r *reader) load(ctx context.Context, start streambed.Start, upTo streambed.Cursor, reading *inflight.Hold) (*batch, error) {
	start.Standing = r.standing
	page, err := r.store.Read(ctx, r.view.request(start))
	if r.followsReuse && errors.Is(err, streambed.ErrNotFound) {
		// The next stream's notice tells of the deletion.
		return r.handOver(start.Cursor), nil
	} else if err != nil {
		return nil, nameBase(err, r.view.stream)
	}
	if !upTo.IsZero() && page.Next.Compare(upTo) > 0 {
		within := sort.Search(len(page.Records), func(i int) bool { return page.Records[i].Cursor(upTo.Stream).Compare(upTo) > 0 })
		page = streambed.Page{Records: page.Records[:within], Next: upTo, More: true}
	}
	// A codec can be slow, and a small page need not keep other readers out meanwhile.
	reading.Shrink(3*r.view.renderedBytes(page.Records) + len(page.Records)*inflight.RecordBytes)
	b, err := r.view.encode(&page)
	if err != nil {
		return nil, err
	}
	pending := r.at.pending
	if r.view.beginsMidCharacter(b, pending) {
		if pending, err = r.view.unfinishedBefore(ctx, page.Records[0].Offset); err != nil {
			return nil, err
		}
	}
	return r.keptOpen(r.view.joinText(b, pending, r.events)).only(r.events), nil
}

// take moves the reader past batches of its feed, keeps room for sending them, and makes them its own where they must differ.
// It reports false if the reader has to read from the store instead.
func (r *reader) take(batches []*batch) bool {
	size := 0
	for _, b := range batches {
		if r.standing && b.supersededTo > r.at.Offset {
			// The notice may take back records that the reader has yet to be sent.
			return false
		}
		size += b.bytes
	}
	// The feed will let go of these, and a client that stalls would keep them.
	r.hold(nil)
	room, ok := r.budget.Sending.TryHold(size)
	if !ok {
		return false
	}
	r.hold(room)
	at := r.at
	for i, b := range batches {
		if r.view.beginsMidCharacter(b, at.pending) {
			return false
		}
		batches[i] = r.keptOpen(r.view.joinText(b, at.pending, r.events))
		at = batches[i].next
	}
	r.at = at
	return true
}

// readOn reads from where the reader stands. With nothing new for it, it still moves past the topics that it leaves out.
func (r *reader) readOn(ctx context.Context) (*batch, error) {
	return r.read(ctx, streambed.After(r.at.Cursor), streambed.Cursor{})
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
		switch batches = feed.after(r.at.Cursor, batches); {
		case len(batches) > 0 && r.take(batches):
			return batches, nil
		case r.at.Compare(feed.at) < 0:
			clear(batches)
			// Stopping where the feed stands puts the reader back in step with it.
			b, err := r.read(ctx, streambed.After(r.at.Cursor), feed.at)
			return append(batches[:0], b), err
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
		r.hold(nil)
		from := r.at
		batches, err := r.next(ctx, waiting, nil)
		switch {
		case r.serving.Err() != nil || ctx.Err() != nil:
			return &batch{next: from}, nil
		case err != nil:
			return nil, err
		case len(batches) != 1:
			r.at = from
			return r.readOn(ctx)
		case batches[0].shown || batches[0].closed != "" || batches[0].last:
			return batches[0], nil
		}
	}
}
