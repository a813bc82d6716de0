package providertest_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
	"github.com/streambed/streambed/provider/internal/interceptortest"
	"github.com/streambed/streambed/provider/providertest"
)

// These are the scenarios of package provider's TestOutcome tests, with the records that a server gives for them.

var (
	errBroke = errors.New("broke off")
	oneRetry = temporal.RetryPolicy{InitialInterval: time.Millisecond, MaximumAttempts: 2}
)

// A scenario is a test environment with one activity, which act starts.
type scenario struct {
	t       *testing.T
	env     *testsuite.TestWorkflowEnvironment
	streams *providertest.Streams
}

func newScenario(t *testing.T, activityFunc any, options ...providertest.Options) *scenario {
	env := suite.NewTestWorkflowEnvironment().SetTestTimeout(time.Minute)
	env.RegisterActivityWithOptions(activityFunc, activity.RegisterOptions{Name: "act"})
	return &scenario{t, env, providertest.New(t, env, options...)}
}

func (s *scenario) run(wf func(workflow.Context) error) error {
	s.env.ExecuteWorkflow(wf)
	return s.env.GetWorkflowError()
}

// told returns a stream's answers and notices. An Aborted notice shows as its outcome.
func (s *scenario) told(stream provider.Stream) (all []string) {
	for record, err := range answers.Subscribe(s.t.Context(), stream) {
		require.NoError(s.t, err)
		switch record.Kind {
		case streambed.Data:
			all = append(all, record.Value)
		case streambed.Aborted:
			all = append(all, "<"+string(record.Outcome)+">")
		default:
			all = append(all, "<"+record.Kind.String()+">")
		}
	}
	return all
}

// shows checks all that the stream under test tells, and what stands at its end.
func (s *scenario) shows(told []string, stands ...string) {
	s.t.Helper()
	require.Equal(s.t, told, s.told(s.streams.UnderTest()))
	require.Equal(s.t, stands, providertest.Published(s.streams, answers))
}

func act(ctx workflow.Context, args ...any) workflow.Future {
	if workflow.GetActivityOptions(ctx).StartToCloseTimeout == 0 {
		ctx = workflow.WithStartToCloseTimeout(ctx, time.Minute)
	}
	return workflow.ExecuteActivity(ctx, "act", args...)
}

func actOnce(ctx workflow.Context) error { return act(ctx).Get(ctx, nil) }

func actLocally(ctx workflow.Context, activityFunc any, args ...any) error {
	options := workflow.LocalActivityOptions{StartToCloseTimeout: time.Minute, RetryPolicy: &oneRetry}
	return workflow.ExecuteLocalActivity(workflow.WithLocalActivityOptions(ctx, options), activityFunc, args...).Get(ctx, nil)
}

func send(ctx context.Context, value string) error {
	p, err := answers.Producer(ctx)
	if err != nil {
		return err
	}
	return p.Send(ctx, value)
}

// draftOnly writes in its first attempt, which fails. Its second answers from a cache.
func draftOnly(ctx context.Context) error {
	if activity.GetInfo(ctx).Attempt > 1 {
		return nil
	}
	return errors.Join(send(ctx, "draft"), errBroke)
}

func TestOutcomeOfASuccessIsNoNotice(t *testing.T) {
	s := newScenario(t, send)
	require.NoError(t, s.run(func(ctx workflow.Context) error {
		return errors.Join(act(ctx, "a").Get(ctx, nil), answers.Publish(ctx, "b"), actLocally(ctx, send, "c"), act(ctx, "d").Get(ctx, nil))
	}))
	s.shows([]string{"a", "b", "c", "d"}, "a", "b", "c", "d")
}

func TestOutcomeOfARetryThatOpensNoProducer(t *testing.T) {
	for name, wf := range map[string]func(workflow.Context) error{
		"activity":       actOnce,
		"local activity": func(ctx workflow.Context) error { return actLocally(ctx, draftOnly) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newScenario(t, draftOnly)
			require.NoError(t, s.run(wf))
			s.shows([]string{"draft", "<superseded>"})
		})
	}
}

func TestOutcomeShowsWhileTheWorkflowGoesOn(t *testing.T) {
	s := newScenario(t, draftOnly)
	meanwhile := []string{"not read"}
	s.env.RegisterDelayedCallback(func() { meanwhile = providertest.Published(s.streams, answers) }, time.Hour)
	require.NoError(t, s.run(func(ctx workflow.Context) error { return errors.Join(actOnce(ctx), workflow.Sleep(ctx, 2*time.Hour)) }))
	require.Empty(t, meanwhile)
}

func TestOutcomeIsReadByTheTaskThatGetsTheResult(t *testing.T) {
	var kinds []streambed.Kind
	require.NoError(t, newScenario(t, draftOnly).run(func(ctx workflow.Context) error {
		for record, err := range answers.Reader(ctx).Until(ctx, act(ctx)) {
			if err != nil {
				return err
			}
			kinds = append(kinds, record.Kind)
		}
		return nil
	}))
	require.Equal(t, []streambed.Kind{streambed.Data, streambed.Superseded}, kinds)
}

func TestOutcomeIsSelectedAheadOfTheResult(t *testing.T) {
	var kinds []streambed.Kind
	require.NoError(t, newScenario(t, draftOnly).run(func(ctx workflow.Context) error {
		var done bool
		selector := workflow.NewSelector(ctx)
		answers.Reader(ctx).AddToSelector(ctx, selector, func(record provider.Record[string], _ error) { kinds = append(kinds, record.Kind) })
		selector.AddFuture(act(ctx), func(workflow.Future) { done = true })
		for !done {
			selector.Select(ctx)
		}
		return nil
	}))
	require.Equal(t, []streambed.Kind{streambed.Data, streambed.Superseded}, kinds)
}

func TestOutcomeOfARetryThatAnInterceptorFails(t *testing.T) {
	s := newScenario(t, draftOnly, providertest.Options{Worker: worker.Options{Interceptors: []interceptor.WorkerInterceptor{new(interceptortest.RefuseRetries)}}})
	require.ErrorContains(t, s.run(func(ctx workflow.Context) error { return actOnce(workflow.WithRetryPolicy(ctx, oneRetry)) }), "over quota")
	s.shows([]string{"draft", "<superseded>", "<failed>"})
}

func TestOutcomeOfALastAttemptThatFails(t *testing.T) {
	s := newScenario(t, func(ctx context.Context) error {
		return errors.Join(send(ctx, fmt.Sprint("attempt", activity.GetInfo(ctx).Attempt)), errBroke)
	})
	require.ErrorContains(t, s.run(func(ctx workflow.Context) error {
		return errors.Join(actOnce(workflow.WithRetryPolicy(ctx, oneRetry)), answers.Publish(ctx, "sorry"))
	}), errBroke.Error())
	s.shows([]string{"attempt1", "<superseded>", "attempt2", "<failed>", "sorry"}, "attempt2", "sorry")
}

// withRetriedChild runs a workflow whose child does its work and then fails, once.
func (s *scenario) withRetriedChild(work func(ctx workflow.Context, answer string) error) {
	s.env.RegisterWorkflowWithOptions(func(ctx workflow.Context) error {
		if workflow.GetInfo(ctx).Attempt == 1 {
			return errors.Join(work(ctx, "draft"), errBroke)
		}
		return work(ctx, "final")
	}, workflow.RegisterOptions{Name: "child"})
	require.NoError(s.t, s.run(func(ctx workflow.Context) error {
		options := workflow.ChildWorkflowOptions{WorkflowID: "child", RetryPolicy: &oneRetry}
		return workflow.ExecuteChildWorkflow(workflow.WithChildOptions(ctx, options), "child").Get(ctx, nil)
	}))
}

func TestOutcomeOfARetriedChildThatWritesToItsParent(t *testing.T) {
	var s *scenario
	toParent := func(ctx context.Context, answer string) error {
		p, err := answers.ProducerOn(ctx, s.streams.UnderTest(), streambed.ProducerOptions{})
		if err != nil {
			return err
		}
		return p.Send(ctx, answer)
	}
	for name, work := range map[string]func(workflow.Context, string) error{
		"activity":       func(ctx workflow.Context, answer string) error { return act(ctx, answer).Get(ctx, nil) },
		"local activity": func(ctx workflow.Context, answer string) error { return actLocally(ctx, toParent, answer) },
	} {
		t.Run(name, func(t *testing.T) {
			s = newScenario(t, toParent)
			s.withRetriedChild(work)
			s.shows([]string{"draft", "<superseded>", "final"}, "final")
		})
	}
}

func TestOutcomeOfARetriedChildOnItsOwnStream(t *testing.T) {
	s := newScenario(t, send)
	s.withRetriedChild(func(ctx workflow.Context, answer string) error {
		return errors.Join(answers.Publish(ctx, "thinking"), act(ctx, answer).Get(ctx, nil))
	})
	child := s.streams.Workflow("child")
	require.Equal(t, []string{"thinking", "draft", "<superseded>", "<superseded>", "thinking", "final"}, s.told(child))
	var stands []string
	for record, err := range answers.Subscribe(t.Context(), child, streambed.Beginning().SkipSuperseded()) {
		require.NoError(t, err)
		if record.Kind == streambed.Data {
			stands = append(stands, record.Value)
		}
	}
	require.Equal(t, []string{"thinking", "final"}, stands)
}

// sendUntilRefused is a model call that never heartbeats, and pays no heed to its context.
func sendUntilRefused(ctx context.Context) error {
	ctx = context.WithoutCancel(ctx)
	p, err := answers.Producer(ctx)
	for err == nil {
		err = p.Send(ctx, "token")
		time.Sleep(time.Millisecond)
	}
	return err
}

// startAndStop starts an activity, and cancels it at its first answer.
func startAndStop(ctx workflow.Context, args ...any) workflow.Future {
	turn, stop := workflow.WithCancel(ctx)
	defer stop()
	reader := answers.Reader(ctx)
	defer reader.Close()
	reply := act(turn, args...)
	if _, err := reader.Next(ctx); err != nil {
		panic(err)
	}
	return reply
}

func TestOutcomeFencesAnActivityThatTheWorkflowMovedOnFrom(t *testing.T) {
	timeOut := func(options workflow.ActivityOptions) func(workflow.Context) error {
		return func(ctx workflow.Context) error {
			if err := act(workflow.WithActivityOptions(ctx, options), true).Get(ctx, nil); !temporal.IsTimeoutError(err) {
				return errors.Join(errors.New("the activity did not time out"), err)
			}
			return nil
		}
	}
	ends := map[string]struct {
		end     func(workflow.Context) error
		outcome streambed.Outcome
	}{
		"stop":              {func(ctx workflow.Context) error { startAndStop(ctx, true); return nil }, streambed.Canceled},
		"timeout":           {timeOut(workflow.ActivityOptions{StartToCloseTimeout: time.Second}), streambed.TimedOut},
		"heartbeat timeout": {timeOut(workflow.ActivityOptions{HeartbeatTimeout: 400 * time.Millisecond}), streambed.TimedOut},
	}
	nextTurns := map[string]func(workflow.Context) error{
		"publish":        func(ctx workflow.Context) error { return answers.Publish(ctx, "next") },
		"activity":       func(ctx workflow.Context) error { return act(ctx, false).Get(ctx, nil) },
		"local activity": func(ctx workflow.Context) error { return actLocally(ctx, send, "next") },
	}
	for how, c := range ends {
		for name, nextTurn := range nextTurns {
			t.Run(how+" and "+name, func(t *testing.T) {
				t.Parallel()
				refusals := make(chan error, 10)
				s := newScenario(t, func(ctx context.Context, endless bool) error {
					if !endless {
						return send(ctx, "next")
					}
					err := sendUntilRefused(ctx)
					refusals <- err
					return err
				})
				require.NoError(t, s.run(func(ctx workflow.Context) error {
					// The clock does not skip while an activity is running, so this outlasts any retry.
					return errors.Join(c.end(ctx), nextTurn(ctx), workflow.Sleep(ctx, time.Hour))
				}))
				require.Len(t, refusals, 1, "the refusal causes no retry")
				var aborted *streambed.AbortedError
				require.ErrorAs(t, <-refusals, &aborted)
				require.Equal(t, c.outcome, aborted.Outcome)
				require.Equal(t, []string{"token", "<" + string(c.outcome) + ">", "next"}, slices.Compact(s.told(s.streams.UnderTest())))
				require.Equal(t, []string{"token", "next"}, slices.Compact(providertest.Published(s.streams, answers)))
			})
		}
	}
}

func TestOutcomeFencesWhenNothingFollows(t *testing.T) {
	for want, then := range map[streambed.Outcome]func(workflow.Context) error{
		streambed.Canceled: func(ctx workflow.Context) error {
			startAndStop(ctx)
			return workflow.Sleep(ctx, time.Hour)
		},
		streambed.Ended: func(ctx workflow.Context) error {
			act(ctx)
			_, err := answers.Reader(ctx).Next(ctx)
			return err
		},
	} {
		refused := make(chan error, 1)
		s := newScenario(t, func(ctx context.Context) error {
			refused <- sendUntilRefused(ctx)
			return nil
		})
		require.NoError(t, s.run(then))
		require.ErrorAs(t, <-refused, new(*streambed.AbortedError))
		require.Equal(t, []string{"token", "<" + string(want) + ">"}, slices.Compact(s.told(s.streams.UnderTest())))
	}
}

func TestOutcomeFencesAnActivityThatOpensItsProducerLate(t *testing.T) {
	for _, waits := range []bool{false, true} {
		var s *scenario
		movedOn, refused := make(chan struct{}), make(chan error, 1)
		s = newScenario(t, func(ctx context.Context) error {
			s.env.SignalWorkflow("began", nil)
			<-movedOn
			refused <- sendUntilRefused(ctx)
			return nil
		})
		require.NoError(t, s.run(func(ctx workflow.Context) error {
			turn, stop := workflow.WithCancel(workflow.WithWaitForCancellation(ctx, waits))
			reply := act(turn)
			workflow.GetSignalChannel(ctx, "began").Receive(ctx, nil)
			stop()
			if err := reply.Get(ctx, nil); !temporal.IsCanceledError(err) {
				return errors.Join(errors.New("the activity was not cancelled"), err)
			}
			err := answers.Publish(ctx, "next")
			close(movedOn)
			return errors.Join(err, workflow.Sleep(ctx, time.Hour))
		}))
		require.ErrorAs(t, <-refused, new(*streambed.AbortedError))
		s.shows([]string{"next"}, "next")
	}
}

func TestOutcomeLetsAnActivityThatIsWaitedForWrite(t *testing.T) {
	for name, c := range map[string]struct {
		returns error
		told    []string
		gets    func(error) bool
	}{
		"that gives up": {context.Canceled, []string{"<canceled>"}, temporal.IsCanceledError},
		"that fails":    {errBroke, []string{"<failed>"}, temporal.IsApplicationError},
		"that succeeds": {nil, nil, func(err error) bool { return err == nil }},
	} {
		t.Run(name, func(t *testing.T) {
			var attempts atomic.Int32
			stopping := make(chan struct{})
			s := newScenario(t, func(ctx context.Context) error {
				attempts.Add(1)
				err := send(ctx, "token")
				for <-stopping; ctx.Err() == nil; time.Sleep(time.Millisecond) {
					activity.RecordHeartbeat(ctx)
				}
				return errors.Join(err, send(context.WithoutCancel(ctx), "goodbye"), c.returns)
			})
			var got error
			require.NoError(t, s.run(func(ctx workflow.Context) error {
				reply := startAndStop(workflow.WithWaitForCancellation(ctx, true))
				err := answers.Publish(ctx, "stopping")
				close(stopping)
				got = reply.Get(ctx, nil)
				return errors.Join(err, answers.Publish(ctx, "next"))
			}))
			require.True(t, c.gets(got), "the workflow got %v", got)
			require.EqualValues(t, 1, attempts.Load())
			s.shows(slices.Concat([]string{"token", "stopping", "goodbye"}, c.told, []string{"next"}), "token", "stopping", "goodbye", "next")
		})
	}
}

func TestOutcomeOfACheckpoint(t *testing.T) {
	s := newScenario(t, func(ctx context.Context) (err error) {
		var row int
		if activity.HasHeartbeatDetails(ctx) {
			err = activity.GetHeartbeatDetails(ctx, &row)
		}
		// The second attempt makes no checkpoint of its own.
		failsAfter := map[int32]int{1: 4, 2: 3, 3: -1}[activity.GetInfo(ctx).Attempt]
		for ; row < 6 && err == nil; row++ {
			err = send(ctx, strconv.Itoa(row))
			switch row {
			case 2:
				err = errors.Join(err, provider.Checkpoint(ctx, row+1))
			case failsAfter:
				err = errBroke
			}
		}
		return err
	})
	require.NoError(t, s.run(actOnce))
	s.shows([]string{"0", "1", "2", "3", "4", "<superseded>", "3", "<superseded>", "3", "4", "5"}, "0", "1", "2", "3", "4", "5")
}

func TestOutcomeOfACheckpointThatLeavesNothingToDo(t *testing.T) {
	s := newScenario(t, func(ctx context.Context) error {
		if activity.HasHeartbeatDetails(ctx) {
			return nil
		}
		return errors.Join(send(ctx, "kept"), provider.Checkpoint(ctx, "done"), send(ctx, "draft"), errBroke)
	})
	require.NoError(t, s.run(actOnce))
	s.shows([]string{"kept", "draft", "<superseded>"}, "kept")
}

func TestValuesReportsWhatWasTakenBack(t *testing.T) {
	s := newScenario(t, func(ctx context.Context) error {
		if activity.GetInfo(ctx).Attempt == 1 {
			return errors.Join(send(ctx, "draft"), errBroke)
		}
		return send(ctx, "final")
	})
	var got []string
	require.NoError(t, s.run(func(ctx workflow.Context) error {
		reader, reply := answers.Reader(ctx), act(ctx)
		for value, err := range reader.Values(ctx) {
			if errors.As(err, new(*provider.SupersededError)) {
				value = "<taken back>"
			} else if err != nil {
				return err
			}
			got = append(got, value)
			if value == "final" {
				break
			}
		}
		return reply.Get(ctx, nil)
	}))
	require.Equal(t, []string{"draft", "<taken back>", "final"}, got)
}
