package remote

import (
	"context"
	"errors"
	"io"
	"iter"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/remote/internal/wire"
)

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
	req.Start = req.Start.After(page.Next)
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
	f := &follower{client: c, req: req, hangUp: func() {}}
	defer func() { f.hangUp() }()
	for first := true; ; first = false {
		page, err := f.next(ctx)
		if err != nil {
			return err
		}
		f.req = after(f.req, &page)
		if wanted := first || len(page.Records) > 0 || page.Closed != ""; (wanted && !yield(page)) || page.Closed != "" {
			return nil
		}
	}
}

// A follower is one Follow, which takes as many calls as it needs.
type follower struct {
	client *Client
	// req asks for what follows the last page.
	req streambed.ReadRequest

	// stream is the present call, if any. It ends at hangUp, and its inbox with it.
	stream grpc.ServerStreamingClient[wire.Page]
	inbox  *inbox
	hangUp context.CancelFunc

	// delivered says that the next page comes to the inbox, and continues from lastEnd.
	delivered bool
	lastEnd   wire.PageEnd
	// records and bodies are the last delivered page's, if they may be reused.
	records []streambed.Record
	bodies  []byte
}

func (f *follower) next(ctx context.Context) (streambed.Page, error) {
	if f.delivered && f.client.ended(ctx) == nil {
		d, ok := f.inbox.take()
		if ok && !d.IsEmpty() {
			return f.unpack(&d), nil
		}
		f.delivered = false
		if !ok {
			f.stream = nil
		}
	}
	var message *wire.Page
	err := f.client.retry(ctx, func(wait grpc.CallOption) (err error) {
		if f.stream == nil {
			if err := f.call(ctx, wait); err != nil {
				return orCut(err)
			}
		}
		if message, err = f.stream.Recv(); err != nil {
			f.stream = nil
		}
		return orCut(err)
	})
	if err != nil {
		return streambed.Page{}, err
	}
	page, err := wire.DecodeAnswer[streambed.Page](message)
	f.delivered, f.lastEnd = message.GetDeliveries(), wire.EndOf(&page)
	return page, err
}

func (f *follower) call(ctx context.Context, wait grpc.CallOption) (err error) {
	f.hangUp()
	ctx, f.hangUp = context.WithCancel(ctx)
	f.inbox, ctx = f.client.currentReceiver(wait).newInbox(ctx)
	f.stream, err = f.client.rpc.Follow(ctx, wire.Encode[*wire.ReadRequest](f.req), wait)
	return err
}

func (f *follower) unpack(d *wire.Delivery) streambed.Page {
	page, bodies := f.lastEnd.Page(d, f.records[:0], f.bodies[:0])
	if f.req.Reuse {
		f.records, f.bodies = page.Records, bodies
	}
	return page
}
