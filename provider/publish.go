package provider

import (
	"cmp"
	"fmt"

	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider/internal/runstate"
	"github.com/streambed/streambed/provider/internal/tracing"
)

// Publish adds a value to the workflow's stream and returns at once. What one
// Workflow Task publishes, on all topics, appears together if the server accepts
// that task, and never otherwise. It is not a command and adds nothing to History.
//
// It returns only errors that a replay would return too: a value that does not
// encode, a limit, [ErrFinished], [ErrReadOnly] and, in a sub-agent, those of [ShareStream].
// Anything else fails the task, which is retried.
func (t Topic[T]) Publish(ctx workflow.Context, value T) error {
	r, err := t.writable(ctx)
	if err != nil {
		return err
	}
	if r.Finished(t.Name()) {
		return fmt.Errorf("%w: this run has finished %q", ErrFinished, t.Name())
	}
	tracing.NotePublish(ctx, r)
	// A replay converts too, to meet the same errors.
	return encoderOf(ctx, r).publish(t.Name(), value)
}

// Finish publishes the run's one [streambed.Finish] record on the topic, however often it is called.
func (t Topic[T]) Finish(ctx workflow.Context) error {
	r, err := t.writable(ctx)
	if err != nil || r.Finished(t.Name()) {
		return err
	}
	tracing.NotePublish(ctx, r)
	if err := r.Publish(ctx, streambed.Entry{Kind: streambed.Finish, Topic: t.Name()}); err != nil {
		return err
	}
	values := &workflowValues{valuesOf(r), r, ctx}
	err = unfinishedText(t.Name(), values.held[t.Name()])
	delete(values.held, t.Name())
	if err != nil && values.refuses() {
		return err
	}
	return nil
}

func (t Topic[T]) writable(ctx workflow.Context) (*runstate.Run, error) {
	r, err := runstate.Writable(ctx)
	if err := cmp.Or(err, t.err); err != nil {
		return r, err
	}
	return r, r.Admit(ctx)
}

// SetPolicy makes the workflow's stream truncate itself from this task on, and
// through continue-as-new. It commits with the task. In a sub-agent it does nothing.
func SetPolicy(ctx workflow.Context, policy streambed.Policy) error {
	r, err := runstate.Writable(ctx)
	if err := cmp.Or(err, policy.Validate()); err != nil {
		return err
	}
	r.SetPolicy(ctx, policy)
	return nil
}

// StreamName returns the name of the stream that the workflow publishes to, which [Provider.Stream] opens anywhere.
func StreamName(ctx workflow.Context) streambed.Name { return runstate.Of(ctx).HandOutName() }

// ShareStream returns a context whose child workflows are sub-agents: this workflow's stream is theirs too,
// and their descendants'. Their code needs no change. They publish to that stream and read it, their
// activities write to it, and [Record.Workflow] says which of them each record is from.
//
// The stream follows what becomes of a sub-agent as it does for an activity. Once the stream has closed, a sub-agent's
// Publish returns [streambed.ErrStreamClosed]. If an ancestor's retry or reset has undone the sub-agent, it returns a [*streambed.AbortedError].
func ShareStream(ctx workflow.Context) workflow.Context { return runstate.Sharing(ctx) }
