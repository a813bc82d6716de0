package web

import (
	"cmp"
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/inflight"
)

// A feed keeps this much of what it has encoded, and the newest batch of any size, if the budget has room.
const (
	maxFeedBatches = 256
	maxFeedBytes   = 384 << 10
)

// A feed follows a stream for all the live readers with one view of it.
type feed struct {
	view *view
	audience
	// unused stops the feed if it has no readers.
	unused *time.Timer
	// state is replaced by the feed's own goroutine alone, so its readers need no lock.
	state atomic.Pointer[feedState]
}

type feedState struct {
	// recent are consecutive, and the last ends at at.
	recent []span
	bytes  int
	// room is the budget's for recent. The feed's own goroutine alone uses it.
	room *inflight.Hold
	at   streambed.Cursor
	// ended is why the feed has stopped, if it has.
	ended error
}

// A span is a batch that is right for a reader at from, or after that and short of first, its first record's cursor.
type span struct {
	*batch
	from, first streambed.Cursor
}

func (f *feed) run(ctx context.Context, store streambed.Store) {
	state := *f.state.Load()
	var failure error
	// A reader that truncation has overtaken finds that out from the store; the others go on.
	for page, err := range store.Follow(ctx, f.view.request(streambed.After(state.at).SkipTruncated())) {
		if err == nil {
			err = state.add(f.view, &page)
		}
		if failure = err; err != nil {
			break
		}
		f.show(state)
	}
	state.room.Release()
	// If a closed stream has been opened again by the time a reader looks, its client should ask again.
	state.ended = cmp.Or(context.Cause(ctx), failure, errInterrupted)
	f.show(state)
}

func (f *feed) show(state feedState) {
	f.state.Store(&state)
	f.wake()
}

func (s *feedState) add(v *view, page *streambed.Page) error {
	s.room.Release()
	if len(page.Records) == 0 || page.Records[0].Kind == streambed.Gap {
		*s = feedState{at: page.Next}
		return nil
	}
	// With no room even to encode the page, the readers get it from the store, each in its turn.
	encoding, ok := v.budget.Caching.TryHold(2 * v.renderedBytes(page.Records))
	if !ok {
		*s = feedState{at: page.Next}
		return nil
	}
	b, err := v.encode(page)
	encoding.Release()
	if err != nil {
		return err
	} else if b.next.Cursor != page.Next {
		// The follower is past a record that did not decode. The readers go on from the store.
		return errCannotDecode
	}
	s.recent = append(s.recent, span{b, s.at, page.Records[0].Cursor(v.stream)})
	s.at, s.bytes = page.Next, s.bytes+b.bytes
	if len(s.recent) > maxFeedBatches || s.bytes > maxFeedBytes {
		// Halving makes this rare.
		s.trim(maxFeedBatches/2, max(maxFeedBytes/2, b.bytes))
	}
	if s.room, ok = v.budget.Caching.TryHold(s.bytes); !ok {
		s.trim(maxFeedBatches, inflight.FreeBytes)
	}
	return nil
}

// trim forgets the oldest batches. Readers may be looking at the slice, so it is copied.
func (s *feedState) trim(batches, bytes int) {
	for len(s.recent) > batches || s.bytes > bytes {
		s.recent, s.bytes = s.recent[1:], s.bytes-s.recent[0].bytes
	}
	s.recent = slices.Clone(s.recent)
}

// after appends to batches all that follow a place, if the feed has them.
func (s *feedState) after(place streambed.Cursor, batches []*batch) []*batch {
	i := len(s.recent)
	for i > 0 && place.Compare(s.recent[i-1].first) < 0 {
		i--
	}
	if i < len(s.recent) && place.Compare(s.recent[i].from) >= 0 {
		for _, span := range s.recent[i:] {
			batches = append(batches, span.batch)
		}
	}
	return batches
}

// keepAlive keeps a stream that has live readers from being idle.
func (f *feed) keepAlive(ctx context.Context, store streambed.Store) {
	for ticks := time.Tick(max(f.view.idle/3, 100*time.Millisecond)); ctx.Err() == nil; {
		select {
		case <-ticks:
			if f.size() > 0 {
				_ = store.Touch(ctx, f.view.stream) // What stops this stops the follower too.
			}
		case <-ctx.Done():
		}
	}
}
