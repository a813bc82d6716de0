package remote

import (
	"context"
	"errors"
	"fmt"

	"google.golang.org/grpc"
	"google.golang.org/grpc/peer"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/remote/internal/wire"
)

// Append implements [streambed.Store].
func (c *Client) Append(ctx context.Context, req streambed.AppendRequest) (streambed.Cursor, error) {
	if err := req.Validate(); err != nil {
		return streambed.Cursor{}, err
	}
	size := wire.AppendBytes(&req, maxRequestBytes)
	if err := checkSize(size); err != nil {
		return streambed.Cursor{}, err
	}
	var last *try
	lost := false
	err := c.retry(ctx, func(wait grpc.CallOption) error {
		last = &try{req: req, size: size, done: make(chan struct{})}
		sent, err := c.currentPipe(wait).carry(ctx, last)
		lost = lost || (err != nil && sent)
		return err
	})
	if err != nil {
		return streambed.Cursor{}, err
	}
	result := last.result
	if result.Refusal == nil {
		result.Cursor.Stream = req.Stream
		return result.Cursor, nil
	}
	// Any other refusal of a retry proves that the first try did not land, or the store would have seen a repeat.
	if err = result.Refusal.Err(); lost && errors.As(err, new(*streambed.StaleAttemptError)) {
		err = doubtful(err)
	}
	return streambed.Cursor{}, err
}

// doubtful keeps only the text of err, since a refusal would say that nothing was written.
func doubtful(err error) error { return fmt.Errorf("%w; after that: %s", ErrInDoubt, err.Error()) }

// Write implements [streambed.Store]. If the connection is lost while it is under way, the error may be [ErrInDoubt].
func (c *Client) Write(ctx context.Context, req streambed.WriteRequest) (streambed.WriteResult, error) {
	if err := req.Validate(); err != nil {
		return streambed.WriteResult{}, err
	}
	lost := false
	return call[streambed.WriteResult](ctx, c, func(ctx context.Context, in *wire.WriteRequest, options ...grpc.CallOption) (*wire.WriteResult, error) {
		// A call has a peer only if it had a connection.
		var server peer.Peer
		out, err := c.rpc.Write(ctx, in, append(options, grpc.Peer(&server))...)
		if err == nil {
			return out, nil
		}
		again, cause := interpret(err)
		if lost = lost || (again && server.Addr != nil); lost && (!again || !req.Repeatable()) {
			return nil, doubtful(cause)
		}
		return nil, err
	}, req)
}

// currentPipe returns the client's pipe, opening another if the last has broken.
func (c *Client) currentPipe(wait grpc.CallOption) *pipe {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pipe == nil || c.pipe.ctx.Err() != nil {
		p := newPipe(c.open)
		if c.pipe = p; c.open.Err() == nil {
			c.background.Go(func() { p.run(c, wait) })
		}
	}
	return c.pipe
}
