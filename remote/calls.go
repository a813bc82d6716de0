package remote

import (
	"context"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// Create implements [streambed.Store].
func (c *Client) Create(ctx context.Context, name streambed.Name, options streambed.CreateOptions) (streambed.Info, error) {
	if err := options.Validate(name); err != nil {
		return streambed.Info{}, err
	}
	return call[streambed.Info](ctx, c, c.rpc.Create, createRequest{name, options})
}

// Lookup implements [streambed.Store].
func (c *Client) Lookup(ctx context.Context, name streambed.Name) (streambed.Info, error) {
	return call[streambed.Info](ctx, c, c.rpc.Lookup, name)
}

// Describe implements [streambed.Store].
func (c *Client) Describe(ctx context.Context, id streambed.StreamID) (streambed.Info, error) {
	return call[streambed.Info](ctx, c, c.rpc.Describe, streamRequest{id})
}

// DescribeProducer implements [streambed.Store].
func (c *Client) DescribeProducer(ctx context.Context, id streambed.StreamID, producer string) (streambed.ProducerInfo, error) {
	return call[streambed.ProducerInfo](ctx, c, c.rpc.DescribeProducer, producerRequest{id, producer})
}

// Inspect implements [streambed.Store].
func (c *Client) Inspect(ctx context.Context, req streambed.InspectRequest) (streambed.Inspection, error) {
	return call[streambed.Inspection](ctx, c, c.rpc.Inspect, req)
}

// List implements [streambed.Store].
func (c *Client) List(ctx context.Context, req streambed.ListRequest) ([]streambed.Info, error) {
	return items(call[list[streambed.Info]](ctx, c, c.rpc.List, req))
}

// Read implements [streambed.Store].
func (c *Client) Read(ctx context.Context, req streambed.ReadRequest) (streambed.Page, error) {
	return call[streambed.Page](ctx, c, c.rpc.Read, req)
}

// Touch implements [streambed.Store].
func (c *Client) Touch(ctx context.Context, id streambed.StreamID) error {
	return done(call[none](ctx, c, c.rpc.Touch, streamRequest{id}))
}

// Truncate implements [streambed.Store].
func (c *Client) Truncate(ctx context.Context, id streambed.StreamID, upTo int64) error {
	return done(call[none](ctx, c, c.rpc.Truncate, offsetRequest{id, upTo}))
}

// CloseStream implements [streambed.Store].
func (c *Client) CloseStream(ctx context.Context, id streambed.StreamID, outcome streambed.Outcome) error {
	return done(call[none](ctx, c, c.rpc.CloseStream, closeRequest{id, outcome}))
}

// Delete implements [streambed.Store].
func (c *Client) Delete(ctx context.Context, id streambed.StreamID) error {
	return done(call[none](ctx, c, c.rpc.Delete, streamRequest{id}))
}

// Stage implements [protocol.TaskStore].
func (c *Client) Stage(ctx context.Context, id streambed.StreamID, task streambed.Task, effects protocol.Effects) error {
	if err := effects.Validate(&task); err != nil {
		return err
	}
	return done(call[none](ctx, c, c.rpc.Stage, stageRequest{id, task, effects}))
}

// Promote implements [protocol.TaskStore].
func (c *Client) Promote(ctx context.Context, id streambed.StreamID, task streambed.Task) (protocol.Receipt, error) {
	return call[protocol.Receipt](ctx, c, c.rpc.Promote, taskRequest{id, task})
}

// Drop implements [protocol.TaskStore].
func (c *Client) Drop(ctx context.Context, id streambed.StreamID, task streambed.Task) error {
	return done(call[none](ctx, c, c.rpc.Drop, taskRequest{id, task}))
}

// Pending implements [protocol.TaskStore].
func (c *Client) Pending(ctx context.Context, after streambed.StreamID) ([]protocol.Pending, error) {
	return items(call[list[protocol.Pending]](ctx, c, c.rpc.Pending, streamRequest{after}))
}

// Look implements [protocol.TaskStore].
func (c *Client) Look(ctx context.Context, req protocol.LookRequest) (protocol.View, error) {
	return call[protocol.View](ctx, c, c.rpc.Look, req)
}

// AwaitRun implements [protocol.TaskStore].
func (c *Client) AwaitRun(ctx context.Context, req protocol.RunRequest) (protocol.RunStatus, error) {
	return call[protocol.RunStatus](ctx, c, c.rpc.AwaitRun, req)
}

// ListCarried implements [protocol.TaskStore].
func (c *Client) ListCarried(ctx context.Context, req protocol.CarriedRequest) ([]protocol.Carried, error) {
	return items(call[list[protocol.Carried]](ctx, c, c.rpc.ListCarried, req))
}

// Digests implements [protocol.TaskStore].
func (c *Client) Digests(ctx context.Context, id streambed.StreamID, offset int64) ([]uint64, error) {
	return items(call[list[uint64]](ctx, c, c.rpc.Digests, offsetRequest{id, offset}))
}

// Reconcile implements [protocol.OwnerStore].
func (c *Client) Reconcile(ctx context.Context, id streambed.StreamID, generation int64, outcome streambed.Outcome) error {
	return done(call[none](ctx, c, c.rpc.Reconcile, reconcileRequest{id, generation, outcome}))
}

// BeginRun implements [protocol.OwnerStore].
func (c *Client) BeginRun(ctx context.Context, id streambed.StreamID, generation int64, run string, replaces *protocol.Replacement) error {
	return done(call[none](ctx, c, c.rpc.BeginRun, beginRunRequest{id, generation, run, replaces}))
}

// RollBack implements [protocol.OwnerStore].
func (c *Client) RollBack(ctx context.Context, id streambed.StreamID, rollback protocol.Rollback) error {
	return done(call[none](ctx, c, c.rpc.RollBack, rollBackRequest{id, rollback}))
}

// Runs implements [protocol.OwnerStore].
func (c *Client) Runs(ctx context.Context, id streambed.StreamID, from string, limit int) ([]protocol.Run, error) {
	return items(call[list[protocol.Run]](ctx, c, c.rpc.Runs, runsRequest{id, from, limit}))
}

// DueForReview implements [protocol.OwnerStore].
func (c *Client) DueForReview(ctx context.Context, req protocol.DueRequest) ([]streambed.StreamID, error) {
	return items(call[list[streambed.StreamID]](ctx, c, c.rpc.DueForReview, req))
}

// Review implements [protocol.OwnerStore].
func (c *Client) Review(ctx context.Context, id streambed.StreamID, review protocol.Review) error {
	return done(call[none](ctx, c, c.rpc.Review, reviewRequest{id, review}))
}

// Verify has the server check its whole store, and returns the damage found. It needs
// a token that may write. If the store has no Verify the error is [errors.ErrUnsupported].
func (c *Client) Verify(ctx context.Context) ([]*streambed.CorruptError, error) {
	return items(call[list[*streambed.CorruptError]](ctx, c, c.rpc.Verify, none{}))
}
