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
	opened  map[streamKey]*opened
	writers map[writerKey]*writer
}

type streamKey struct {
	link *link
	name streambed.Name
	only bool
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
	info := activity.GetInfo(ctx)
	if len(a.writers) == 0 && info.Attempt == 1 {
		return nil
	}
	// A cancelled activity's records still count, until its time is up.
	ctx, cancel := context.WithDeadline(context.WithoutCancel(ctx), info.Deadline)
	defer cancel()
	for _, w := range a.writers {
		err = errors.Join(err, w.end(ctx))
	}
	// A local activity runs inside a task, which no signal can enter.
	if info.WorkflowExecution.ID != "" && !info.IsLocalActivity && a.link.test == nil {
		err = errors.Join(err, a.wake(ctx, &info))
	}
	if err != nil {
		return fmt.Errorf("streambed: flushing the activity's records: %w", err)
	}
	return nil
}

// wake shows the workflow what this attempt wrote, and what earlier ones did before they died.
func (a *attempt) wake(ctx context.Context, info *activity.Info) error {
	own := workflowStream(info.Namespace, info.WorkflowExecution.ID, "")
	for _, o := range a.opened {
		if name := o.info.Name; name == workflowStream(own.Namespace, own.ID, name.Run) {
			return o.wakeNow(ctx, o.info.ID)
		}
	}
	// Most workflows have no stream, which the store can say without asking Temporal.
	streams, err := a.link.p.store.List(ctx, streambed.ListRequest{Prefix: &own, Limit: 1})
	if err != nil || len(streams) == 0 || streams[0].Name.ID != own.ID {
		return err
	}
	s, err := a.link.server()
	if err != nil {
		return err
	}
	found, err := s.locate(ctx, &execution{WorkflowId: own.ID, RunId: info.WorkflowExecution.RunID}, false)
	if err != nil {
		return err
	}
	stream, err := s.p.store.Lookup(ctx, workflowStream(own.Namespace, own.ID, found.First))
	if errors.Is(err, streambed.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	return s.wakeNow(ctx, stream.ID)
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
	s := Stream{p: a.link.p, link: a.link, name: workflowStream(info.Namespace, info.WorkflowExecution.ID, info.WorkflowExecution.RunID)}
	switch s.running, s.local = true, info.IsLocalActivity; {
	case s.name.ID == "":
		s.name.Owner, s.name.ID, s.name.Run = streambed.OwnerActivity, info.ActivityID, info.ActivityRunID
		a.link.p.willStamp(&info)
	case own:
		s.name.Owner, s.name.Activity = streambed.OwnerWorkflowActivity, info.ActivityID
		if s.local {
			// Local activities are numbered apart from the others, with the same numbers.
			s.name.Activity = "local/" + info.ActivityID
		}
	}
	return s
}

// open opens a stream once in an attempt, for each client that it is written with.
func (a *attempt) open(ctx context.Context, stream Stream) (*opened, error) {
	l, err := stream.linkToWrite()
	if err != nil {
		return nil, err
	}
	key := streamKey{l, stream.name, stream.only}
	a.mu.Lock()
	o := a.opened[key]
	a.mu.Unlock()
	if o != nil {
		return o, nil
	}
	o, err = stream.open(ctx, toWrite)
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

// linkToWrite returns the client that would write to the stream, if that is safe.
func (s Stream) linkToWrite() (*link, error) {
	l, err := s.findLink()
	if err == nil && s.via == nil && s.link == nil {
		err = l.checkGuess()
	}
	return l, err
}

// writer returns the attempt's one writer for a stream and identity, which defaults to the activity's.
func (a *attempt) writer(ctx context.Context, o *opened, options streambed.ProducerOptions) (*writer, error) {
	info := activity.GetInfo(ctx)
	if options.ID == "" {
		options.ID = identity(&info)
	}
	if options.Attempt == 0 && !info.IsLocalActivity {
		options.Attempt = int64(info.Attempt)
	}
	key := writerKey{o.p, o.info.ID, options.ID, options.Attempt}
	a.mu.Lock()
	defer a.mu.Unlock()
	if w := a.writers[key]; w != nil {
		w.share(o)
		return w, nil
	}
	// A local activity counts from 1 again each time its task is retried.
	if options.Attempt == 0 {
		before, err := o.p.store.DescribeProducer(ctx, o.info.ID, options.ID)
		if err != nil {
			return nil, err
		}
		options.Attempt = max(int64(info.Attempt), before.Attempt+1)
	}
	w, err := newWriter(ctx, o, options)
	if err != nil {
		return nil, err
	}
	if a.writers == nil {
		a.writers = map[writerKey]*writer{}
	}
	a.writers[key] = w
	return w, nil
}

// identity is an activity's producer id. Activity ids repeat across a chain, and within a run if the workflow chooses them.
func identity(info *activity.Info) string {
	suffix := "local"
	if !info.IsLocalActivity {
		suffix = strconv.FormatInt(info.ScheduledTime.UnixMicro(), 36)
	}
	return info.WorkflowExecution.RunID + info.ActivityRunID + "/" + info.ActivityID + "/" + suffix
}
