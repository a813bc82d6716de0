package remote

import (
	"context"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/inflight"
	"github.com/streambed/streambed/remote/internal/wire"
)

const (
	// progressDelay paces the pages that only say how far a topic filter has passed.
	progressDelay = 100 * time.Millisecond
	// maxFollowStall is how long the store's follower, and what it has read ahead, is kept for a client that takes nothing.
	maxFollowStall = 100 * time.Millisecond
	// spanBytes is about what a record takes in a message, besides its labels and body.
	spanBytes = 32
)

// pageBytes is about the size of a page's message.
func pageBytes(page *streambed.Page) (size int) {
	for i := range page.Records {
		r := &page.Records[i]
		size += spanBytes + len(r.Body) + len(r.Metadata) + len(r.Topic) + len(r.Producer)
	}
	return size
}

// read returns a page, and the room for sending it.
func (s *Server) read(ctx context.Context, req streambed.ReadRequest) (streambed.Page, *inflight.Hold, error) {
	return inflight.Load(ctx, s.budget, func(*inflight.Hold) (streambed.Page, int, error) {
		page, err := s.store.Read(ctx, req)
		return page, pageBytes(&page), err
	})
}

func (s service) Follow(in *wire.ReadRequest, stream grpc.ServerStreamingServer[wire.Page]) error {
	req, err := wire.DecodeRequest[streambed.ReadRequest](in)
	if err != nil {
		return err
	}
	f := &feed{server: s.Server, stream: stream, exchange: exchangeOf(stream.Context()), req: req, topics: map[string]bool{}}
	f.route = s.newRoute(stream.Context())
	for _, topic := range req.Topics {
		f.topics[topic] = true
	}
	defer f.end()
	return s.lengthy(stream.Context(), f.run)
}

// A feed sends one follower its pages.
//
// A store does not say how far its topic filter has passed. A client that went on
// from its last record could find that truncated, though it had missed nothing.
// So once the follower has caught up, the feed does the filtering and tells it.
type feed struct {
	server   *Server
	stream   grpc.ServerStreamingServer[wire.Page]
	exchange *exchange
	topics   map[string]bool
	// req asks for what follows the last page.
	req streambed.ReadRequest

	// mu is held for sending.
	mu    sync.Mutex
	route route
	// progress is the newest page, if it had nothing for the follower and is not yet sent.
	progress *streambed.Page
}

// run reads pages one at a time, holding nothing while it waits, and follows the store whenever it need not wait.
func (f *feed) run(ctx context.Context) error {
	for behind := len(f.topics) > 0; ; {
		if !behind {
			if ended, err := f.follow(ctx); ended || err != nil {
				return err
			}
		}
		if !f.exchange.awaitSent(ctx) {
			return ctx.Err()
		}
		page, room, err := f.server.read(ctx, f.req)
		if err != nil {
			return err
		}
		f.req, behind = after(f.req, &page), page.More && len(f.topics) > 0
		closed := page.Closed != ""
		if err := f.send(page, room); err != nil || closed {
			return err
		}
		if !f.exchange.awaitSent(ctx) {
			return ctx.Err()
		}
	}
}

// follow sends pages until the stream ends, the client stalls or the budget has no room.
func (f *feed) follow(ctx context.Context) (ended bool, _ error) {
	budget := f.server.budget
	reading, err := budget.Reading.Hold(ctx, inflight.PageBytes)
	if err != nil {
		return false, err
	}
	defer func() { reading.Release() }()
	req := f.req
	req.Topics = nil
	for page, err := range f.server.store.Follow(ctx, req) {
		reading.Release()
		if err != nil {
			return false, err
		}
		if ok, err := f.offer(ctx, page); !ok || err != nil {
			return false, err
		}
		if page.More {
			var ok bool
			if reading, ok = budget.Reading.TryHold(inflight.PageBytes); !ok {
				return false, nil
			}
		}
	}
	return true, nil
}

// offer sends a page of the store's follower if there is room, and reports whether to go on with that follower.
func (f *feed) offer(ctx context.Context, page streambed.Page) (bool, error) {
	if len(f.topics) > 0 {
		if page.Records = matching(page.Records, f.topics); len(page.Records) == 0 && page.Closed == "" {
			f.req = after(f.req, &page)
			f.sendSoon(page)
			return true, nil
		}
	}
	size := pageBytes(&page)
	if page.More {
		// Only a page with room shows whether the client is taking it.
		size = max(size, inflight.FreeBytes+1)
	}
	room, ok := f.server.budget.Sending.TryHold(size)
	if !ok {
		return false, nil
	}
	f.req = after(f.req, &page)
	if err := f.send(page, room); err != nil || room == nil || page.Closed != "" {
		return true, err
	}
	ctx, cancel := context.WithTimeout(ctx, maxFollowStall)
	defer cancel()
	return f.exchange.awaitSent(ctx), nil
}

// matching leaves records as they are, since other followers share them.
func matching(records []streambed.Record, topics map[string]bool) (kept []streambed.Record) {
	for i := range records {
		if r := &records[i]; !topics[r.Topic] && !r.Kind.IsNotice() {
			continue
		} else if len(kept) == i {
			kept = records[: i+1 : i+1]
		} else {
			kept = append(kept, *r)
		}
	}
	return kept
}

func (f *feed) send(page streambed.Page, room *inflight.Hold) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.progress = nil
	if f.route.deliver(&page) {
		room.Release()
		return nil
	}
	f.exchange.reply.Store(room)
	return f.stream.Send(f.route.message(&page))
}

func (f *feed) sendSoon(page streambed.Page) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.progress == nil {
		time.AfterFunc(progressDelay, f.flush)
	}
	f.progress = &page
	// A server that stops sends that page last, when its Deliveries calls have ended.
	f.route.leave()
}

func (f *feed) flush() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.progress != nil {
		_ = f.stream.Send(f.route.message(f.progress)) // A stream that has broken ends the feed's context.
		f.progress = nil
	}
}

// end sends what is left, and has the client look to this call for why it ended.
func (f *feed) end() {
	f.flush()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.route.leave()
}
