package provider

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/nexus-rpc/sdk-go/nexus"
	"go.temporal.io/sdk/interceptor"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// nexusProducerPrefix comes before a request's id, in its handler's producer id.
const nexusProducerPrefix = "nexus/"

// A nexusCall is one delivery of a Nexus request to its handler.
type nexusCall struct {
	interceptor.NexusOperationInboundInterceptorBase
	invocation

	// identity is the handler's producer id, which the request's retries share.
	identity string
	// began orders those retries, since Temporal does not number them.
	began time.Time
}

func (l *link) InterceptNexusOperation(_ context.Context, next interceptor.NexusOperationInboundInterceptor) interceptor.NexusOperationInboundInterceptor {
	return &nexusCall{
		NexusOperationInboundInterceptorBase: interceptor.NexusOperationInboundInterceptorBase{Next: next},
		invocation:                           invocation{p: l.p, client: l.client},
	}
}

func (n *nexusCall) StartOperation(ctx context.Context, in interceptor.NexusStartOperationInput) (result nexus.HandlerStartOperationResult[any], err error) {
	err = n.handle(ctx, in.Options.RequestID, func(ctx context.Context) (err error) {
		result, err = n.Next.StartOperation(ctx, in)
		return err
	})
	if err != nil {
		return nil, err
	}
	return result, nil
}

func (n *nexusCall) CancelOperation(ctx context.Context, in interceptor.NexusCancelOperationInput) error {
	// A request to cancel has no id.
	return n.handle(ctx, "", func(ctx context.Context) error { return n.Next.CancelOperation(ctx, in) })
}

// handle runs the handler, and makes its records durable ahead of its result.
func (n *nexusCall) handle(ctx context.Context, requestID string, handler func(context.Context) error) (err error) {
	n.identity, n.began = nexusProducerPrefix+cmp.Or(requestID, rand.Text()), time.Now()
	// Deferred, so that the records of a handler that panics also come before its failure.
	defer func() {
		err = cmp.Or(err, n.flush(ctx))
		// A handler that has chosen how to fail keeps its choice.
		if !errors.As(err, new(*nexus.HandlerError)) && !errors.As(err, new(*nexus.OperationError)) {
			err = n.finalIfClosed(err)
		}
	}()
	return handler(withInvoker(ctx, n))
}

func (n *nexusCall) flush(ctx context.Context) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if err := n.endWriters(ctx); err != nil {
		return fmt.Errorf("streambed: flushing the Nexus handler's records: %w", err)
	}
	return nil
}

// writer returns the call's one writer for a stream and identity, which defaults to the request's.
func (n *nexusCall) writer(ctx context.Context, o *opened, options streambed.ProducerOptions) (*writer, error) {
	own := options == streambed.ProducerOptions{}
	options.ID = cmp.Or(options.ID, n.identity)
	return n.writerFor(writerKey{o.p, o.info.ID, options.ID, options.Attempt}, o, func() (*writer, error) {
		if !own {
			return beginNumberedWriter(ctx, o, options)
		}
		req := protocol.AttemptRequest{Stream: o.info.ID, Producer: n.identity, Attempt: 1, Started: n.began.UnixMicro()}
		number, err := o.p.process.Store.BeginAttempt(ctx, req)
		switch {
		case errors.Is(err, streambed.ErrStreamClosed):
			return newRefusedWriter(o, &req, err), nil
		case err != nil:
			return nil, err
		}
		return newWriter(o, streambed.ProducerOptions{ID: n.identity, Attempt: number}), nil
	})
}
