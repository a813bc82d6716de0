package provider

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/interceptor"
	sdktemporal "go.temporal.io/sdk/temporal"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider/internal/outcome"
	"github.com/streambed/streambed/provider/internal/process"
	"github.com/streambed/streambed/provider/internal/temporal"
)

// An attempt is one attempt of an activity.
type attempt struct {
	interceptor.ActivityInboundInterceptorBase
	invocation

	info activity.Info
	// shared names the stream of an ancestor, if the activity's workflow is a sub-agent. It is otherwise zero.
	shared streambed.Name
	// identity is the activity's producer id.
	identity string
	// scheduled is when the activity was, by Temporal's clock and in Unix microseconds.
	scheduled int64
	// resumed is the checkpoint that Temporal has for the activity, if any.
	resumed func() (checkpoint, error)
	// lostCheckpoint says that the store has lost records which that checkpoint keeps.
	lostCheckpoint bool
	// running ends when the attempt returns. It is nil for one that runs in another process.
	running context.Context
}

func attemptOf(ctx context.Context) *attempt {
	a, _ := invokerOf(ctx).(*attempt)
	return a
}

func (l *link) InterceptActivity(_ context.Context, next interceptor.ActivityInboundInterceptor) interceptor.ActivityInboundInterceptor {
	return &attempt{
		ActivityInboundInterceptorBase: interceptor.ActivityInboundInterceptorBase{Next: next},
		invocation:                     invocation{p: l.p, client: l.client},
	}
}

func (a *attempt) ExecuteActivity(ctx context.Context, in *interceptor.ExecuteActivityInput) (result any, err error) {
	a.info = activity.GetInfo(ctx)
	a.shared, _ = temporal.SharedIn(interceptor.Header(ctx))
	a.identify(outcome.LocalCallIn(interceptor.Header(ctx)))
	a.resumed = sync.OnceValues(func() (checkpoint, error) { return a.findCheckpoint(ctx) })
	var stop context.CancelFunc
	a.running, stop = context.WithCancel(a.p.process.Context)
	defer stop()
	if err := a.resume(ctx); err != nil {
		return nil, a.forTemporal(err)
	}
	// Deferred, so that the records of an attempt that panics also come before its failure.
	defer func() {
		if flushErr := a.flush(ctx); flushErr != nil && (err == nil || errors.Is(err, activity.ErrResultPending)) {
			result, err = nil, flushErr
		}
		err = a.forTemporal(err)
	}()
	return a.Next.ExecuteActivity(withInvoker(ctx, a), in)
}

// forTemporal returns the error to report for an attempt, so that being fenced changes nothing that Temporal has decided.
func (a *attempt) forTemporal(err error) error {
	// After an operator's reset the newer attempt can have this one's number, and the server would take the failure for that one's.
	if stale, ok := errors.AsType[*streambed.StaleAttemptError](err); ok && stale.Producer == a.identity && !a.info.IsLocalActivity {
		return activity.ErrResultPending
	}
	// The workflow has moved on, so another attempt could only be refused too.
	if errors.As(err, new(*streambed.AbortedError)) {
		return sdktemporal.NewNonRetryableApplicationError(err.Error(), "StreamAborted", err)
	}
	return a.finalIfClosed(err)
}

// flush makes the attempt's records durable ahead of its result. The task that gets the result then sees them.
func (a *attempt) flush(ctx context.Context) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.writers) == 0 {
		return nil
	}
	// A cancelled activity's records still count, until its time is up.
	ctx, cancel := context.WithDeadline(context.WithoutCancel(ctx), a.info.Deadline)
	defer cancel()
	err := a.endWriters(ctx)
	if err == nil {
		err = a.noteOutput(ctx)
	}
	if err != nil {
		return fmt.Errorf("streambed: flushing the activity's records: %w", err)
	}
	return nil
}

// noteOutput is called with mu held, once all is flushed.
func (a *attempt) noteOutput(ctx context.Context) error {
	var output []temporal.Output
	for key, w := range a.writers {
		last, err := w.Append(ctx)
		if err != nil {
			return err
		}
		if key.p == a.p && !last.IsStart() {
			output = append(output, temporal.Output{Last: last, Unlisted: w.unlisted})
		}
	}
	a.p.reconciler.NoteOutput(a.info.TaskToken, output)
	return nil
}

// ActivityStream returns the running activity's own stream, which its attempts
// share and which ends with it. Write to it with [Topic.ProducerOn]. Others find it
// with [Provider.Activity] or [Provider.WorkflowActivity]. A local activity's is under
// "local/" and its id, and ends with the run.
func ActivityStream(ctx context.Context) Stream {
	if a := attemptOf(ctx); a != nil {
		return a.stream(true)
	}
	return Stream{}
}

// output returns the stream of [Topic.Producer].
func (a *attempt) output() Stream {
	if a.shared == (streambed.Name{}) {
		return a.stream(false)
	}
	s := a.p.Stream(a.shared)
	if a.shared.Namespace == a.client.Namespace {
		s.client = a.client
	}
	return s
}

// open is [invocation.open], but that a shared stream which has been deleted counts as closed. A sub-agent can outlive it by any time.
func (a *attempt) open(ctx context.Context, stream Stream) (*opened, error) {
	o, err := a.invocation.open(ctx, stream)
	if stream.name == a.shared && errors.Is(err, streambed.ErrNotFound) {
		a.openedByRun.Store(true)
		err = fmt.Errorf("%w: %w", streambed.ErrStreamClosed, err)
	}
	return o, err
}

// stream returns the activity's own stream, or else its workflow's if it has one.
func (a *attempt) stream(own bool) Stream {
	info := &a.info
	s := Stream{p: a.p, client: a.client, name: process.WorkflowStream(info.Namespace, info.WorkflowExecution.ID, info.WorkflowExecution.RunID)}
	s.running, s.local, s.activity = true, info.IsLocalActivity, a.identity
	switch {
	case s.name.ID == "":
		s.name.Owner, s.name.ID, s.name.Run = streambed.OwnerActivity, info.ActivityID, info.ActivityRunID
	case own:
		s.name.Owner, s.name.Activity = streambed.OwnerWorkflowActivity, info.ActivityID
		if s.local {
			// Local activities are numbered apart from the others, with the same numbers.
			s.name.Activity = "local/" + info.ActivityID
		}
	}
	if s.name.Owner != streambed.OwnerWorkflow {
		s.p.owners.OpenedByActivity(info.TaskToken, s.name)
	}
	return s
}
