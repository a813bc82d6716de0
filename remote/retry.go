package remote

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/flow"
	"github.com/streambed/streambed/remote/internal/wire"
)

const (
	firstRetry   = 20 * time.Millisecond
	longestRetry = time.Second
	// firstTryTimeout is how long Dial waits for an answer before it leaves the server to the background.
	firstTryTimeout = 3 * time.Second
	warnEvery       = 10 * time.Second
)

// ended says why a call must stop, if it must.
func (c *Client) ended(ctx context.Context) error {
	if c.open.Err() != nil {
		return streambed.ErrStoreClosed
	}
	return ctx.Err()
}

// retry runs try until it gets an answer. The first try does not wait for a
// connection, so that the reason there is none reaches the log. Through a tunnel
// no try waits, since the reason may become a refusal that ends the call.
func (c *Client) retry(ctx context.Context, try func(wait grpc.CallOption) error) error {
	var delays backoff.BackOff
	var outage error
	for c.ended(ctx) == nil {
		again, err := c.tryOnce(try, outage != nil)
		if err == nil {
			return nil
		} else if c.ended(ctx) != nil {
			break
		}
		if !again {
			return err
		}
		// The server can see a deadline pass a moment before the caller does.
		if deadline, ok := ctx.Deadline(); ok && time.Until(deadline) <= 0 {
			<-ctx.Done()
			break
		}
		outage = err
		c.warnUnavailable(outage)
		if delays == nil {
			delays = flow.BackOff(firstRetry, longestRetry)
		}
		_ = flow.Pause(ctx, delays.NextBackOff(), c.open.Done()) // The loop's condition says why it ended.
	}
	if outage != nil && c.open.Err() == nil {
		return fmt.Errorf("%w while the store at %s was unavailable: %w", ctx.Err(), c.address, outage)
	}
	return c.ended(ctx)
}

// tryOnce runs try if the client has a link, and says whether another try could do better.
func (c *Client) tryOnce(try func(wait grpc.CallOption) error, wait bool) (again bool, _ error) {
	l := c.link.Load()
	if l == nil {
		failure := c.noLink.Load()
		return failure.away, failure.error
	}
	if err := try(grpc.WaitForReady(wait && l.tunnel == nil)); err != nil {
		return interpret(l.tunnel.explain(err))
	}
	return false, nil
}

func (c *Client) warnUnavailable(cause error) {
	c.warnings.Do(func() {
		c.log.Warn("streambed: the store is unavailable; calls wait for it", "address", c.address, "error", cause)
	})
}

// interpret turns gRPC's error into the store's, and says whether another try could do better.
func interpret(err error) (again bool, _ error) {
	s, ok := status.FromError(err)
	if !ok {
		return false, err
	}
	for _, detail := range s.Details() {
		if refusal, ok := detail.(*wire.Error); ok {
			return false, refusal.Err()
		}
	}
	switch s.Code() {
	// A proxy that cuts a call gives any of these.
	case codes.Unavailable, codes.Canceled, codes.DeadlineExceeded, codes.Internal:
		return true, errors.New(s.Message())
	case codes.Unauthenticated, codes.PermissionDenied:
		return false, fmt.Errorf("%w: %s", ErrDenied, s.Message())
	case codes.FailedPrecondition:
		return false, fmt.Errorf("%w: %s", ErrOtherStore, s.Message())
	case codes.Unimplemented:
		return false, fmt.Errorf("streambed: %w; is this a streambed server, and no older than its client? %s", errors.ErrUnsupported, s.Message())
	}
	return false, fmt.Errorf("streambed: calling the store: %w", err)
}

// checkSize refuses a request that the server would.
func checkSize(size int) error {
	if size > maxRequestBytes {
		return &streambed.LimitError{What: "request bytes", Size: size, Limit: maxRequestBytes}
	}
	return nil
}

// call makes a unary call with the message for request, and returns the struct for its answer.
func call[Answer, Request any, In, Out proto.Message](ctx context.Context, c *Client, method func(context.Context, In, ...grpc.CallOption) (Out, error), request Request) (answer Answer, err error) {
	in := wire.Encode[In](request)
	if err := checkSize(proto.Size(in)); err != nil {
		return answer, err
	}
	var out Out
	err = c.retry(ctx, func(wait grpc.CallOption) (err error) {
		out, err = method(ctx, in, wait)
		return err
	})
	if err != nil {
		return answer, err
	}
	return wire.DecodeAnswer[Answer](out)
}

func items[T any](answer list[T], err error) ([]T, error) { return answer.Items, err }
func done(_ none, err error) error                        { return err }
