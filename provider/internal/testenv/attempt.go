package testenv

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/interceptor"
	sdktemporal "go.temporal.io/sdk/temporal"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/lifecycle"
	"github.com/streambed/streambed/provider/internal/temporal"
)

// silentTimeouts is how many heartbeat timeouts must pass with no heartbeat before the environment has surely noticed.
// The SDK may hold the last heartbeat back for most of one, and the environment looks twice in each.
const silentTimeouts = 3

// ActivityInterceptor returns the interceptor that follows attempts. It goes before the provider's, so that an attempt ends after its flush.
func (e *Env) ActivityInterceptor() interceptor.WorkerInterceptor {
	return &activityInterceptor{env: e}
}

type activityInterceptor struct {
	interceptor.WorkerInterceptorBase
	env *Env
}

func (w *activityInterceptor) InterceptActivity(_ context.Context, next interceptor.ActivityInboundInterceptor) interceptor.ActivityInboundInterceptor {
	return &activityInbound{interceptor.ActivityInboundInterceptorBase{Next: next}, w.env}
}

type activityInbound struct {
	interceptor.ActivityInboundInterceptorBase
	env *Env
}

// An attempt is one attempt of an activity that a workflow under test has started.
type attempt struct {
	*activityRun
	cancel context.CancelFunc
	// silence, if the activity has a heartbeat timeout, fires when it has missed that.
	silence *time.Timer
	// returned keeps a late heartbeat from timing out another attempt.
	returned atomic.Bool
}

type attemptKey struct{}

func (i *activityInbound) Init(next interceptor.ActivityOutboundInterceptor) error {
	return i.Next.Init(&activityOutbound{interceptor.ActivityOutboundInterceptorBase{Next: next}})
}

func (i *activityInbound) ExecuteActivity(ctx context.Context, in *interceptor.ExecuteActivityInput) (_ any, err error) {
	i.env.mu.Lock()
	a := &attempt{activityRun: i.env.activities[string(interceptor.Header(ctx)[activityHeader].GetData())]}
	i.env.mu.Unlock()
	if a.activityRun == nil {
		return i.Next.ExecuteActivity(ctx, in)
	}
	ctx, a.cancel = context.WithCancel(context.WithValue(ctx, attemptKey{}, a))
	defer a.cancel()
	info := activity.GetInfo(ctx)
	if info.IsLocalActivity {
		return i.Next.ExecuteActivity(ctx, in)
	}
	// The environment reports a timeout only once the attempt has returned, and never retries after one.
	defer time.AfterFunc(time.Until(info.Deadline), a.timeOut).Stop()
	if info.HeartbeatTimeout > 0 {
		a.silence = time.AfterFunc(silentTimeouts*info.HeartbeatTimeout, a.timeOut)
		defer a.silence.Stop()
	}
	a.begin(int64(info.Attempt))
	defer func() { err = a.end(err) }()
	return i.Next.ExecuteActivity(ctx, in)
}

func (a *attempt) timeOut() {
	if a.returned.Load() {
		return
	}
	if err := a.decide(streambed.TimedOut); err != nil {
		a.host.env.process.Logger().Error("streambed: fencing an activity under test", "Error", err)
	}
}

func (a *attempt) begin(number int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	// The environment goes on retrying an activity that was cancelled.
	if !a.decided {
		a.attempt = number
	}
	a.running = true
}

// end returns what the environment is told of the attempt's error. A server does not retry an activity that was asked to cancel.
func (a *attempt) end(err error) error {
	a.returned.Store(true)
	a.mu.Lock()
	defer a.mu.Unlock()
	// A blocked Select must be given the notice ahead of the result, and the verdict comes only after that.
	if err == nil && a.attempt > 1 {
		err = a.resolve()
	}
	switch {
	case !a.cancelRequested:
		a.running = false
	case errors.Is(err, context.Canceled) || sdktemporal.IsCanceledError(err):
		// The environment would take it for a failure. With no result, the workflow now passes its cancellation on.
		a.running = false
		a.host.postWake()
		return activity.ErrResultPending
	case err != nil && !errors.Is(err, activity.ErrResultPending):
		return withoutRetry(err)
	}
	return err
}

func withoutRetry(err error) error {
	failures := sdktemporal.GetDefaultFailureConverter()
	failure := failures.ErrorToFailure(err)
	if info := failure.GetApplicationFailureInfo(); info != nil {
		info.NonRetryable = true
	}
	return failures.FailureToError(failure)
}

type activityOutbound struct {
	interceptor.ActivityOutboundInterceptorBase
}

// RecordHeartbeat is where an attempt hears of its cancellation, as on a server.
func (o *activityOutbound) RecordHeartbeat(ctx context.Context, details ...any) {
	o.Next.RecordHeartbeat(ctx, details...)
	a, ofWorkflow := ctx.Value(attemptKey{}).(*attempt)
	if !ofWorkflow {
		return
	}
	if a.silence != nil {
		a.silence.Reset(silentTimeouts * activity.GetInfo(ctx).HeartbeatTimeout)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.cancelRequested {
		a.cancel()
	}
}

// BeginAttempt implements [protocol.Store].
func (e *Env) BeginAttempt(ctx context.Context, req protocol.AttemptRequest) (int64, error) {
	defer e.changed()
	if req.Started != 0 {
		req.Started = req.Attempt
	}
	return e.Store.BeginAttempt(ctx, req)
}

func (o owners) BeginAttempt(ctx context.Context, _ *temporal.Client, req lifecycle.Attempt) (int64, error) {
	number, err := req.List(ctx, o.env)
	a, ofWorkflow := ctx.Value(attemptKey{}).(*attempt)
	if err != nil || !ofWorkflow {
		return number, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.written = append(a.written, protocol.Verdict{Producer: req.Producer, Target: req.Stream})
	return number, a.apply()
}
