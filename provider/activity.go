package provider

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/interceptor"

	"github.com/streambed/streambed"
)

// An attempt is one attempt of an activity, and the writers that it has opened.
type attempt struct {
	interceptor.ActivityInboundInterceptorBase
	link *link

	mu      sync.Mutex
	own     *opened
	writers map[writerKey]*writer
}

type writerKey struct {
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
	// Deferred, so that the records of an attempt that panics also come before its failure.
	defer func() {
		if flushErr := a.flush(ctx); flushErr != nil && (err == nil || errors.Is(err, activity.ErrResultPending)) {
			result, err = nil, flushErr
		}
	}()
	return a.Next.ExecuteActivity(context.WithValue(ctx, attemptKey{}, a), in)
}

// flush makes the attempt's records durable, and known to its workflow ahead of its result.
func (a *attempt) flush(ctx context.Context) (err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.writers) == 0 {
		return nil
	}
	// A cancelled activity's records still count, until its time is up.
	info := activity.GetInfo(ctx)
	ctx, cancel := context.WithDeadline(context.WithoutCancel(ctx), info.Deadline)
	defer cancel()
	for _, w := range a.writers {
		err = errors.Join(err, w.Flush(ctx))
	}
	for _, w := range a.writers {
		// A local activity runs inside a task, which no signal can enter.
		if o := w.stream; o.info.Name.ID == info.WorkflowExecution.ID && !info.IsLocalActivity {
			err = errors.Join(err, o.wakeNow(ctx, o.info.ID))
		}
	}
	if err != nil {
		return fmt.Errorf("streambed: flushing the activity's records: %w", err)
	}
	return nil
}

// ownWriter returns the attempt's writer on its workflow's stream.
func (a *attempt) ownWriter(ctx context.Context) (*writer, error) {
	a.mu.Lock()
	o := a.own
	a.mu.Unlock()
	if o == nil {
		var err error
		if o, err = a.openWorkflow(ctx); err != nil {
			return nil, err
		}
		a.mu.Lock()
		a.own = o
		a.mu.Unlock()
	}
	return a.writer(ctx, o, streambed.ProducerOptions{})
}

func (a *attempt) openWorkflow(ctx context.Context) (*opened, error) {
	info := activity.GetInfo(ctx)
	run := &execution{WorkflowId: info.WorkflowExecution.ID, RunId: info.WorkflowExecution.RunID}
	if run.GetWorkflowId() == "" {
		return nil, fmt.Errorf("%w: this activity has no workflow; name a stream with ProducerOn", streambed.ErrInvalid)
	}
	s, err := a.link.server()
	if err != nil {
		return nil, err
	}
	var found chain
	if info.IsLocalActivity {
		// The task that it runs in will give the run a home.
		found, err = s.locate(ctx, run, false)
	} else {
		found, err = s.bind(ctx, run)
	}
	if err != nil {
		return nil, err
	}
	return a.link.openChain(ctx, s, run.GetWorkflowId(), found, "")
}

// writer returns the attempt's one writer for a stream and identity, which defaults to the activity's.
func (a *attempt) writer(ctx context.Context, o *opened, options streambed.ProducerOptions) (*writer, error) {
	info := activity.GetInfo(ctx)
	if options.ID == "" {
		// Activity ids repeat across a chain, and within a run if the workflow chooses them.
		options.ID = info.WorkflowExecution.RunID + info.ActivityRunID + "/" + info.ActivityID
		if !info.IsLocalActivity {
			options.ID += "/" + strconv.FormatInt(info.ScheduledTime.UnixMicro(), 36)
		}
	}
	key := writerKey{o.info.ID, options.ID, options.Attempt}
	a.mu.Lock()
	defer a.mu.Unlock()
	if w := a.writers[key]; w != nil {
		return w, nil
	}
	if options.Attempt == 0 {
		options.Attempt = int64(info.Attempt)
		// A local activity counts from 1 again each time its task is retried.
		if info.IsLocalActivity {
			before, err := o.p.store.DescribeProducer(ctx, o.info.ID, options.ID)
			if err != nil {
				return nil, err
			}
			options.Attempt = max(options.Attempt, before.Attempt+1)
		}
	}
	if a.writers == nil {
		a.writers = map[writerKey]*writer{}
	}
	a.writers[key] = newWriter(o, options)
	return a.writers[key], nil
}
