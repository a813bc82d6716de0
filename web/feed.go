package web

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/streambed/streambed"
)

// A feed keeps this much of what it has encoded, and always the newest batch.
const (
	maxFeedBatches = 64
	maxFeedBytes   = 128 << 10
)

// A feed follows a stream for all the live readers with one view of it.
type feed struct {
	view *view
	// unused stops the feed if it has no readers.
	unused *time.Timer

	mu      sync.Mutex
	readers map[*reader]struct{}
	// recent are consecutive, and the last ends at at.
	recent []span
	bytes  int
	at     streambed.Cursor
	// ended is why the feed has stopped, if it has.
	ended error
}

// A span is a batch that is right for a reader at from, or after that and short of first, its first record's cursor.
type span struct {
	*batch
	from, first streambed.Cursor
}

func (f *feed) run(ctx context.Context, store streambed.Store) {
	var failure error
	// A reader that truncation has overtaken finds that out from the store; the others go on.
	for page, err := range store.Follow(ctx, f.view.request(streambed.After(f.at).SkipTruncated())) {
		if err == nil {
			err = f.publish(&page)
		}
		if failure = err; err != nil {
			break
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	// If the stream has been opened again by the time a reader looks, its client should ask again.
	f.ended = cmp.Or(context.Cause(ctx), failure, errInterrupted)
	f.wakeAll()
}

func (f *feed) publish(page *streambed.Page) (err error) {
	s := span{from: f.at}
	gap := len(page.Records) > 0 && page.Records[0].Kind == streambed.Gap
	if len(page.Records) > 0 && !gap {
		s.first = page.Records[0].Cursor(f.view.stream)
		if s.batch, err = f.view.encode(page); err != nil {
			return err
		}
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.at = page.Next; s.batch != nil {
		f.recent, f.bytes = append(f.recent, s), f.bytes+len(s.body)
	}
	for len(f.recent) > 0 && (s.batch == nil || len(f.recent) > maxFeedBatches || (f.bytes > maxFeedBytes && len(f.recent) > 1)) {
		f.bytes -= len(f.recent[0].body)
		f.recent = slices.Delete(f.recent, 0, 1)
	}
	f.wakeAll()
	return nil
}

func (f *feed) wakeAll() {
	for r := range f.readers {
		r.poke()
	}
}

// after appends to batches all that follow a place, if the feed has them, and says where the feed stands.
func (f *feed) after(place streambed.Cursor, batches []*batch) (_ []*batch, at streambed.Cursor, ended error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	i := len(f.recent)
	for i > 0 && place.Compare(f.recent[i-1].first) < 0 {
		i--
	}
	if i < len(f.recent) && place.Compare(f.recent[i].from) >= 0 {
		for _, s := range f.recent[i:] {
			batches = append(batches, s.batch)
		}
	}
	return batches, f.at, f.ended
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

func (f *feed) add(r *reader) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.readers[r] = struct{}{}
}

func (f *feed) remove(r *reader) (left int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.readers, r)
	return len(f.readers)
}

func (f *feed) size() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(f.readers)
}

func (f *feed) hasEnded() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.ended != nil
}
