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
	"github.com/streambed/streambed/provider/internal/lifecycle"
	"github.com/streambed/streambed/provider/internal/outcome"
	"github.com/streambed/streambed/provider/internal/process"
	"github.com/streambed/streambed/provider/internal/temporal"
)

// An attempt is one attempt of an activity, and the writers that it has opened.
type attempt struct {
	interceptor.ActivityInboundInterceptorBase
	link *link

	// identity is the activity's producer id.
	identity string
	// scheduled is when the activity was, by Temporal's clock and in Unix microseconds.
	scheduled int64
	// resumed is the checkpoint that Temporal has for the activity, if any.
	resumed func() (checkpoint, error)
	// lostCheckpoint says that the store has lost records which that checkpoint keeps.
	lostCheckpoint bool
	// running ends when the attempt returns.
	running context.Context

	mu      sync.Mutex
	opened  map[streamKey]*opened
	writers map[writerKey]*writer
}

type streamKey struct {
	client        *temporal.Client
	name          streambed.Name
	only          bool
	beginsAttempt bool
}

type writerKey struct {
	p       *Provider
	stream  streambed.StreamID
	id      string
	attempt int64
}

type attemptKey struct{}

func attemptOf(ctx context.Context) *attempt {
	a, _ := ctx.Value(attemptKey{}).(*attempt)
	return a
}

func (l *link) InterceptActivity(_ context.Context, next interceptor.ActivityInboundInterceptor) interceptor.ActivityInboundInterceptor {
	return &attempt{ActivityInboundInterceptorBase: interceptor.ActivityInboundInterceptorBase{Next: next}, link: l}
}

func (a *attempt) ExecuteActivity(ctx context.Context, in *interceptor.ExecuteActivityInput) (result any, err error) {
	info := activity.GetInfo(ctx)
	a.identify(&info, outcome.LocalCallIn(interceptor.Header(ctx)))
	a.resumed = sync.OnceValues(func() (checkpoint, error) { return a.findCheckpoint(ctx) })
	var stop context.CancelFunc
	a.running, stop = context.WithCancel(a.link.p.process.Context)
	defer stop()
	if err := a.resume(ctx, &info); err != nil {
		return nil, a.forTemporal(&info, err)
	}
	// Deferred, so that the records of an attempt that panics also come before its failure.
	defer func() {
		if flushErr := a.flush(ctx); flushErr != nil && (err == nil || errors.Is(err, activity.ErrResultPending)) {
			result, err = nil, flushErr
		}
		err = a.forTemporal(&info, err)
	}()
	return a.Next.ExecuteActivity(context.WithValue(ctx, attemptKey{}, a), in)
}

// forTemporal returns the error to report for an attempt, so that being fenced changes nothing that Temporal has decided.
func (a *attempt) forTemporal(info *activity.Info, err error) error {
	// After an operator's reset the newer attempt can have this one's number, and the server would take the failure for that one's.
	if stale, ok := errors.AsType[*streambed.StaleAttemptError](err); ok && stale.Producer == a.identity && !info.IsLocalActivity {
		return activity.ErrResultPending
	}
	// The workflow has moved on, so another attempt could only be refused too.
	if errors.As(err, new(*streambed.AbortedError)) {
		return sdktemporal.NewNonRetryableApplicationError(err.Error(), "StreamAborted", err)
	}
	return err
}

// flush makes the attempt's records durable ahead of its result. The task that gets the result then sees them.
func (a *attempt) flush(ctx context.Context) (err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.writers) == 0 {
		return nil
	}
	// A cancelled activity's records still count, until its time is up.
	ctx, cancel := context.WithDeadline(context.WithoutCancel(ctx), activity.GetInfo(ctx).Deadline)
	defer cancel()
	for _, w := range a.writers {
		err = errors.Join(err, w.end(ctx))
	}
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
		if key.p == a.link.p && !last.IsStart() {
			output = append(output, temporal.Output{Last: last, Unlisted: w.unlisted})
		}
	}
	a.link.p.reconciler.NoteOutput(activity.GetInfo(ctx).TaskToken, output)
	return nil
}

// ActivityStream returns the running activity's own stream, which its attempts
// share and which ends with it. Write to it with [Topic.ProducerOn]. Others find it
// with [Provider.Activity] or [Provider.WorkflowActivity]. A local activity's is under
// "local/" and its id, and ends with the run.
func ActivityStream(ctx context.Context) Stream {
	if a := attemptOf(ctx); a != nil {
		return a.stream(ctx, true)
	}
	return Stream{}
}

// stream returns the activity's own stream, or else its workflow's if it has one.
func (a *attempt) stream(ctx context.Context, own bool) Stream {
	info := activity.GetInfo(ctx)
	s := Stream{p: a.link.p, client: a.link.client, name: process.WorkflowStream(info.Namespace, info.WorkflowExecution.ID, info.WorkflowExecution.RunID)}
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

// open opens a stream once in an attempt, for each client that it is written with.
func (a *attempt) open(ctx context.Context, stream Stream) (*opened, error) {
	client, err := stream.clientFor(lifecycle.ToWrite)
	if err != nil {
		return nil, err
	}
	key := streamKey{client, stream.name, stream.only, stream.beginsAttempt}
	a.mu.Lock()
	o := a.opened[key]
	a.mu.Unlock()
	if o != nil {
		return o, nil
	}
	o, err = stream.open(ctx, lifecycle.ToWrite)
	if err == nil {
		a.mu.Lock()
		defer a.mu.Unlock()
		if a.opened == nil {
			a.opened = map[streamKey]*opened{}
		}
		a.opened[key] = o
	}
	return o, err
}
