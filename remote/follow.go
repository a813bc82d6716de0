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
