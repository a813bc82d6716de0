package runstate

import (
	"context"
	"fmt"

	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/subagent"
	"github.com/streambed/streambed/provider/internal/sdkhooks"
	"github.com/streambed/streambed/provider/internal/temporal"
)

// sharing is a run's part in a stream that other workflows write to as well.
type sharing struct {
	// name is that stream's, if the run is a sub-agent.
	name streambed.Name
	// asked says that the task askedIn has asked whether the stream takes its records, and refusal is the answer.
	asked   bool
	askedIn int64
	refusal temporal.Refusal
	// named says that workflow code has asked for the stream's name, which it may hand to others.
	named bool
	// These are as in [Result].
	startsWriter, hasShared bool
}

type sharingKey struct{}

// Sharing returns a context whose children are sub-agents.
func Sharing(ctx workflow.Context) workflow.Context {
	// Without a provider the children would have streams of their own, in silence.
	Of(ctx)
	return workflow.WithValue(ctx, sharingKey{}, true)
}

// Shared returns the name of the stream that the run shares, which is zero unless it is a sub-agent.
func (r *Run) Shared() streambed.Name { return r.sharing.name }

func (r *Run) isSubAgent() bool { return r.sharing.name.ID != "" }

// StreamName returns the name of the stream that the run publishes to.
func (r *Run) StreamName() streambed.Name {
	if r.isSubAgent() {
		return r.sharing.name
	}
	return r.Name()
}

// HandOutName is [Run.StreamName] for workflow code.
func (r *Run) HandOutName() streambed.Name {
	r.sharing.named = true
	return r.StreamName()
}

// Admit returns why the run cannot publish, if it cannot. A sub-agent's task asks once, and its stamp has the answer for a replay.
func (r *Run) Admit(ctx workflow.Context) error {
	s := &r.sharing
	if !r.isSubAgent() || r.inSignal {
		return nil
	}
	if task := r.host.Task(); !s.asked || s.askedIn != task {
		s.refusal = r.askShared(ctx)
		s.asked, s.askedIn = true, task
	}
	switch s.refusal {
	case "":
		return nil
	case temporal.Undone:
		run := r.info.WorkflowExecution
		return &streambed.AbortedError{Producer: subagent.Producer(run.RunID, run.ID), Outcome: streambed.Ended}
	}
	return s.closedError()
}

func (s *sharing) closedError() error {
	return fmt.Errorf("%w: this sub-agent has outlived the stream of %s", streambed.ErrStreamClosed, s.name)
}

func (r *Run) askShared(ctx workflow.Context) (refusal temporal.Refusal) {
	if workflow.IsReplaying(ctx) {
		return r.stamp().Refusal()
	}
	var err error
	admit := func(ctx context.Context, _ struct{}) (temporal.Refusal, error) { return r.host.Admit(ctx) }
	sdkhooks.WithoutDeadlockDetection(ctx, func() { refusal, err = callStore(r, admit, struct{}{}) })
	if err != nil {
		r.Fail(fmt.Errorf("streambed: opening the shared stream of %s: %w", r.sharing.name, err))
	}
	return refusal
}

// drain moves a sub-agent's entries out of the effects on its own stream.
func (s *sharing) drain(result *Result, task int64) {
	if s.name.ID != "" {
		result.Shared, result.Effects.Entries = result.Effects.Entries, nil
	}
	if s.asked && s.askedIn == task {
		result.Admitted, result.Refusal = true, s.refusal
	}
	result.StartsWriter, result.HasShared = s.startsWriter, s.hasShared
	s.asked, s.startsWriter = false, false
}

// handOnShared names a sub-agent's stream in the header of what it is starting.
func (r *Run) handOnShared(ctx workflow.Context) {
	if r.isSubAgent() {
		temporal.Share(interceptor.WorkflowHeader(ctx), r.sharing.name)
	}
}

func (o *outbound) NewContinueAsNewError(ctx workflow.Context, workflowFunc any, args ...any) error {
	o.run.handOnShared(ctx)
	return o.Next.NewContinueAsNewError(ctx, workflowFunc, args...)
}

func (o *outbound) ExecuteChildWorkflow(ctx workflow.Context, childType string, args ...any) workflow.ChildWorkflowFuture {
	r := o.run
	namespace := workflow.GetChildWorkflowOptions(ctx).Namespace //nolint:staticcheck // A server can still allow it.
	// Every process on the shared stream must be able to settle the child's tasks.
	nearby := namespace == "" || namespace == r.info.Namespace
	if nearby && (r.isSubAgent() || ctx.Value(sharingKey{}) != nil) {
		temporal.Share(interceptor.WorkflowHeader(ctx), r.StreamName())
		r.sharing.hasShared = true
		r.startWriter(ctx)
	}
	return o.Next.ExecuteChildWorkflow(ctx, childType, args...)
}

func (o *outbound) ExecuteNexusOperation(ctx workflow.Context, in interceptor.ExecuteNexusOperationInput) workflow.NexusOperationFuture {
	if o.run.sharing.named {
		o.run.startWriter(ctx)
	}
	return o.Next.ExecuteNexusOperation(ctx, in)
}

func (r *Run) startWriter(ctx workflow.Context) {
	if !workflow.IsReplaying(ctx) {
		r.sharing.startsWriter = true
		r.changed()
	}
}
