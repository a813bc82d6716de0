package remote

import (
	"context"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/remote/internal/wire"
)

// Each of these is sent as the message of its name.
type (
	attemptResult  struct{ Attempt int64 }
	addWorkRequest struct {
		Stream streambed.StreamID
		Work   protocol.Work
	}
	resolveRequest struct {
		Stream   streambed.StreamID
		Verdicts []protocol.Verdict
	}
)

// BeginAttempt implements [protocol.WorkStore].
func (c *Client) BeginAttempt(ctx context.Context, req protocol.AttemptRequest) (int64, error) {
	result, err := call[attemptResult](ctx, c, c.rpc.BeginAttempt, req)
	return result.Attempt, err
}

// AddWork implements [protocol.WorkStore].
func (c *Client) AddWork(ctx context.Context, id streambed.StreamID, work protocol.Work) error {
	return done(call[none](ctx, c, c.rpc.AddWork, addWorkRequest{id, work}))
}

// ListWork implements [protocol.WorkStore].
func (c *Client) ListWork(ctx context.Context, req protocol.WorkRequest) ([]protocol.Work, error) {
	return items(call[list[protocol.Work]](ctx, c, c.rpc.ListWork, req))
}

// Resolve implements [protocol.WorkStore].
func (c *Client) Resolve(ctx context.Context, id streambed.StreamID, verdicts []protocol.Verdict) error {
	return done(call[none](ctx, c, c.rpc.Resolve, resolveRequest{id, verdicts}))
}

func (s service) BeginAttempt(ctx context.Context, in *wire.AttemptRequest) (*wire.AttemptResult, error) {
	return answer[*wire.AttemptResult](in, func(r protocol.AttemptRequest) (attemptResult, error) {
		attempt, err := s.store.BeginAttempt(ctx, r)
		return attemptResult{attempt}, err
	})
}

func (s service) AddWork(ctx context.Context, in *wire.AddWorkRequest) (*empty, error) {
	return perform(in, func(r addWorkRequest) error { return s.store.AddWork(ctx, r.Stream, r.Work) })
}

func (s service) ListWork(ctx context.Context, in *wire.WorkRequest) (*wire.WorkList, error) {
	return answer[*wire.WorkList](in, func(r protocol.WorkRequest) (list[protocol.Work], error) { return listed(s.store.ListWork(ctx, r)) })
}

func (s service) Resolve(ctx context.Context, in *wire.ResolveRequest) (*empty, error) {
	return perform(in, func(r resolveRequest) error { return s.store.Resolve(ctx, r.Stream, r.Verdicts) })
}
