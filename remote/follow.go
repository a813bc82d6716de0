package remote

import (
	"context"
	"errors"
	"io"
	"iter"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/remote/internal/wire"
)

// progressDelay paces the pages that only say how far a topic filter has passed.
const progressDelay = 100 * time.Millisecond

// errCut stands for a stream that ended cleanly before its time, which only a proxy does.
var errCut = status.Error(codes.Unavailable, "the call was ended early")

func orCut(err error) error {
	if errors.Is(err, io.EOF) {
		return errCut
	}
	return err
}

// after returns the request that goes on from a page.
func after(req streambed.ReadRequest, page *streambed.Page) streambed.ReadRequest {
	req.Start = streambed.Start{Origin: streambed.FromCursor, Cursor: page.Next, Skip: req.Start.Skip}
	return req
}

// Follow implements [streambed.Store].
func (c *Client) Follow(ctx context.Context, req streambed.ReadRequest) iter.Seq2[streambed.Page, error] {
	return func(yield func(streambed.Page, error) bool) {
		if err := c.follow(ctx, req, func(page streambed.Page) bool { return yield(page, nil) }); err != nil {
			yield(streambed.Page{}, err)
		}
	}
}

func (c *Client) follow(ctx context.Context, req streambed.ReadRequest, yield func(streambed.Page) bool) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var stream grpc.ServerStreamingClient[wire.Page]
	for first := true; ; first = false {
		var message *wire.Page
		err := c.retry(ctx, func(wait grpc.CallOption) (err error) {
			if stream == nil {
				if stream, err = c.rpc.Follow(ctx, wire.Encode[*wire.ReadRequest](req), wait); err != nil {
					return orCut(err)
				}
			}
			if message, err = stream.Recv(); err != nil {
				stream = nil
			}
			return orCut(err)
		})
		if err != nil {
			return err
		}
		page, err := wire.DecodeAnswer[streambed.Page](message)
		if err != nil {
			return err
		}
		req = after(req, &page)
		if wanted := first || len(page.Records) > 0 || page.Closed != ""; (wanted && !yield(page)) || page.Closed != "" {
			return nil
		}
	}
}

func (s service) Follow(in *wire.ReadRequest, stream grpc.ServerStreamingServer[wire.Page]) error {
	req, err := wire.DecodeRequest[streambed.ReadRequest](in)
	if err != nil {
		return err
	}
	f := &feed{stream: stream}
	defer f.flush()
	return s.lengthy(stream.Context(), func(ctx context.Context) error { return f.run(ctx, s.store, req) })
}

// A feed sends one follower its pages.
//
// A store does not say how far its topic filter has passed. A client that went on
// from its last record could find that truncated, though it had missed nothing.
// So once the follower has caught up, the feed does the filtering and tells it.
type feed struct {
	stream grpc.ServerStreamingServer[wire.Page]

	mu sync.Mutex
	// progress is the newest page, if it had nothing for the follower and is not yet sent.
	progress *streambed.Page
}

func (f *feed) run(ctx context.Context, store streambed.Store, req streambed.ReadRequest) error {
	topics := map[string]bool{}
	for _, topic := range req.Topics {
		topics[topic] = true
	}
	for behind := len(topics) > 0; behind; {
		page, err := store.Read(ctx, req)
		if err != nil {
			return err
		}
		if err := f.send(page); err != nil || page.Closed != "" {
			return err
		}
		req, behind = after(req, &page), page.More
	}
	req.Topics = nil
	for page, err := range store.Follow(ctx, req) {
		if err != nil {
			return err
		}
		if len(topics) > 0 {
			if page.Records = matching(page.Records, topics); len(page.Records) == 0 && page.Closed == "" {
				f.sendSoon(page)
				continue
			}
		}
		if err := f.send(page); err != nil {
			return err
		}
	}
	return nil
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

func (f *feed) send(page streambed.Page) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.progress = nil
	return f.stream.Send(wire.Encode[*wire.Page](page))
}

func (f *feed) sendSoon(page streambed.Page) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.progress == nil {
		time.AfterFunc(progressDelay, f.flush)
	}
	f.progress = &page
}

func (f *feed) flush() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.progress != nil {
		_ = f.stream.Send(wire.Encode[*wire.Page](*f.progress)) // A stream that has broken ends the feed's context.
		f.progress = nil
	}
}
