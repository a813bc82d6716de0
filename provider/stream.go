package provider

import (
	"context"
	"fmt"

	"go.temporal.io/sdk/client"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/flow"
	"github.com/streambed/streambed/provider/internal/lifecycle"
	"github.com/streambed/streambed/provider/internal/process"
	"github.com/streambed/streambed/provider/internal/temporal"
)

// A Stream names a stream, for use outside workflow code. Making one costs
// nothing: each use finds the stream, and then keeps to the one it found.
type Stream struct {
	p    *Provider
	name streambed.Name
	via  client.Client
	// only pins a workflow's stream to the run in name.
	only bool
	// followsReuse takes a read on to the id's later streams.
	followsReuse bool

	// These are set on an activity's own handles, whose owner is known to be running.
	client         *temporal.Client
	running, local bool
	// activity is its producer id.
	activity string
	// beginsAttempt is as in [lifecycle.OpenRequest].
	beginsAttempt bool
}

// Workflow returns the stream of the newest workflow with this id. If Temporal
// has none, it is the stream of the one to come, and can be used at once.
func (p *Provider) Workflow(id string) Stream { return p.Stream(process.WorkflowStream("", id, "")) }

// WorkflowActivity returns the own stream of an activity, scheduled or to come, in the workflow's newest run.
func (p *Provider) WorkflowActivity(workflowID, activityID string) Stream {
	return p.Stream(streambed.Name{Owner: streambed.OwnerWorkflowActivity, ID: workflowID, Activity: activityID})
}

// Activity returns the stream of the newest standalone activity with this id, or of the one to come.
func (p *Provider) Activity(id string) Stream {
	return p.Stream(streambed.Name{Owner: streambed.OwnerActivity, ID: id})
}

// Standalone returns a stream that has no owner and belongs to no namespace. It exists from [Stream.Create] to [Stream.Delete].
func (p *Provider) Standalone(id string) Stream { return p.Stream(streambed.Name{ID: id}) }

// Stream returns the stream with this name, such as one from [StreamName] or from [Stream.Describe].
func (p *Provider) Stream(name streambed.Name) Stream { return Stream{p: p, name: name} }

// Run chooses by run id instead of taking the newest. For a workflow it is the
// stream of the whole chain that has the run, even after the workflow id is reused.
func (s Stream) Run(id string) Stream {
	s.name.Run, s.running = id, false
	return s
}

// OnlyRun pins a workflow's stream to one run: a read has just the records
// written during it and ends with it, and appends after that are refused.
func (s Stream) OnlyRun(id string) Stream {
	s.only = true
	return s.Run(id)
}

// Via returns the stream in c's namespace, read and written with c's data
// converter. It is needed only if the provider is on clients that differ in those;
// by default it is the oldest open client that has a converter, or else the oldest.
func (s Stream) Via(c client.Client) Stream {
	s.via = c
	return s
}

// Describe returns where the stream stands, and how it closed if it has. It
// includes every Workflow Task whose result the caller has seen. A stream whose
// owner has not started, and that nobody has used, is empty and has no id.
func (s Stream) Describe(ctx context.Context) (streambed.Info, error) {
	o, err := s.open(ctx, lifecycle.ToLook)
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

// Truncate hides the records below upTo from every reader. What a History has
// read stays on disk for its replays. Past the end it is a [*streambed.BeyondEndError].
func (s Stream) Truncate(ctx context.Context, upTo int64) error {
	o, err := s.open(ctx, lifecycle.ToLook)
	if err != nil {
		return err
	}
	if o.info.ID == (streambed.StreamID{}) {
		return fmt.Errorf("%w: %s", streambed.ErrNotFound, o.info.Name)
	}
	return s.p.process.Store.Truncate(ctx, o.info.ID, upTo)
}

// Create makes a standalone stream. Again with the same policy it does nothing;
// with another it is [streambed.ErrPolicyDiffers].
func (s Stream) Create(ctx context.Context, policy streambed.Policy) error {
	err := s.standalone("created")
	if err == nil {
		_, err = s.p.process.Store.Create(ctx, s.name, streambed.CreateOptions{Policy: policy})
	}
	return err
}

// Close refuses further appends to a standalone stream, and lets its readers end.
func (s Stream) Close(ctx context.Context) error {
	id, err := s.lookupStandalone(ctx, "closed")
	if err != nil {
		return err
	}
	return s.p.process.Store.CloseStream(ctx, id, streambed.Completed)
}

// Delete removes a standalone stream, if it exists. Its readers get [streambed.ErrNotFound].
func (s Stream) Delete(ctx context.Context) error {
	id, err := s.lookupStandalone(ctx, "deleted")
	if err != nil {
		return flow.Ignore(err, streambed.ErrNotFound)
	}
	return s.p.process.Store.Delete(ctx, id)
}

func (s Stream) standalone(verb string) error {
	if err := s.usable(); err != nil || s.name.Owner == streambed.OwnerNone {
		return err
	}
	return fmt.Errorf("%w: the stream of %s is %s with its owner; only a standalone stream can be %[3]s by hand", streambed.ErrInvalid, s.name, verb)
}

func (s Stream) lookupStandalone(ctx context.Context, verb string) (streambed.StreamID, error) {
	if err := s.standalone(verb); err != nil {
		return streambed.StreamID{}, err
	}
	info, err := s.p.process.Store.Lookup(ctx, s.name)
	return info.ID, err
}
