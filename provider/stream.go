package provider

import (
	"context"
	"fmt"
	"iter"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"

	"github.com/streambed/streambed"
)

// A Stream names a stream, for use outside workflow code. Making one costs
// nothing: each use finds the stream, and then keeps to the one it found.
type Stream struct {
	p    *Provider
	name streambed.Name
	via  client.Client
}

// Workflow returns the stream of the newest workflow with this id. If Temporal
// has none, it is the stream of the one to come, and can be used at once.
func (p *Provider) Workflow(id string) Stream { return Stream{p: p, name: workflowStream("", id, "")} }

// Via returns the stream in c's namespace, read and written with c's data
// converter. It is needed only if the provider is on clients that differ in those;
// by default it is the oldest open client.
func (s Stream) Via(c client.Client) Stream {
	s.via = c
	return s
}

// An opened stream has been found, and has every task that the server had accepted by then.
type opened struct {
	server
	info  streambed.Info
	codec *codec
}

func (s Stream) link() (*link, error) {
	switch {
	case s.p == nil:
		return nil, fmt.Errorf("%w: the zero Stream names nothing; get one from Provider.Workflow", streambed.ErrInvalid)
	case s.p.ctx.Err() != nil:
		return nil, context.Cause(s.p.ctx)
	case s.via == nil:
		return s.p.linkFor(s.name.Namespace)
	}
	if l := linkOf(s.via); l != nil && l.p == s.p {
		return l, nil
	}
	return nil, fmt.Errorf("%w: the client given to Via does not have this provider", ErrNotOnClient)
}

// open finds the stream. A writer also gives it a home, if its run has none.
func (s Stream) open(ctx context.Context, write bool) (*opened, error) {
	l, err := s.link()
	if err != nil {
		return nil, err
	}
	name := s.name
	name.Namespace = l.namespace
	if err := name.Validate(); err != nil {
		return nil, err
	}
	srv, err := l.server()
	if err != nil {
		return nil, err
	}
	found, status, err := srv.current(ctx, name.ID)
	if isNotFound(err) {
		early, createErr := s.p.store.Create(ctx, name)
		if createErr != nil {
			return nil, createErr
		}
		// If the workflow has still not started, its first task will find this stream.
		if found, status, err = srv.current(ctx, name.ID); isNotFound(err) {
			return &opened{srv, early, l.codec(ctx, early.Name)}, nil
		}
	}
	if err == nil && write && status.outcome == "" {
		found, err = srv.bind(ctx, &execution{WorkflowId: name.ID, RunId: status.run})
	}
	if err != nil {
		return nil, err
	}
	return l.openChain(ctx, srv, name.ID, found, status.outcome)
}

// openChain opens a chain's stream, closing it if the chain has an outcome.
func (l *link) openChain(ctx context.Context, s server, workflowID string, found chain, outcome streambed.Outcome) (*opened, error) {
	store := l.p.store
	if err := l.p.checkHome(found.Home, workflowID); err != nil {
		return nil, err
	}
	info, err := store.Create(ctx, workflowStream(s.namespace, workflowID, found.First))
	if err == nil && (len(info.Stages) > 0 || (outcome != "" && info.Closed == "")) {
		if err = s.settle(ctx, info.ID, ""); err == nil && outcome != "" {
			err = s.closeStream(ctx, info.ID, outcome)
		}
		if err == nil {
			info, err = store.Describe(ctx, info.ID)
		}
	}
	if err != nil {
		return nil, err
	}
	return &opened{s, info, l.codec(ctx, info.Name)}, nil
}

// Describe returns where the stream stands. It includes every Workflow Task
// whose result the caller has seen.
func (s Stream) Describe(ctx context.Context) (streambed.Info, error) {
	o, err := s.open(ctx, false)
	if err != nil {
		return streambed.Info{}, err
	}
	return o.info, nil
}

// Latest returns the cursor after everything that is in the stream now.
func (s Stream) Latest(ctx context.Context) (streambed.Cursor, error) {
	info, err := s.Describe(ctx)
	return info.Latest, err
}

// Subscribe follows several topics, or all if none is named, like [Topic.Subscribe].
// Their types may differ, so each value is decoded by its Get.
func (s Stream) Subscribe(ctx context.Context, start streambed.Start, topics ...string) iter.Seq2[Record[converter.EncodedValue], error] {
	return subscribe[converter.EncodedValue](ctx, s, start, topics)
}
