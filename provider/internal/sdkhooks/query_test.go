package sdkhooks_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/workflow"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/streambed/streambed/provider/internal/sdkhooks"
)

// A committer is one instance's interceptor. At the commit query it hands over what that instance's code has done since the last.
type committer struct {
	interceptor.WorkflowInboundInterceptorBase
	commits *journal[commit]
	done    []string
	refusal error
}

type commit struct {
	token string
	done  []string
}

type committerKey struct{}

func (c *committer) ExecuteWorkflow(ctx workflow.Context, in *interceptor.ExecuteWorkflowInput) (any, error) {
	if err := sdkhooks.RegisterCommitQuery(ctx); err != nil {
		return nil, err
	}
	return c.Next.ExecuteWorkflow(workflow.WithValue(ctx, committerKey{}, c), in)
}

func (c *committer) HandleQuery(ctx workflow.Context, in *interceptor.HandleQueryInput) (any, error) {
	token := sdkhooks.CommitToken(ctx, in)
	if token == nil {
		return c.Next.HandleQuery(ctx, in)
	} else if c.refusal != nil {
		return nil, c.refusal
	}
	c.commits.add(commit{string(token), c.done})
	c.done = nil
	return nil, sdkhooks.ErrCommitAnswer
}

func do(ctx workflow.Context, what string) {
	if c := ctx.Value(committerKey{}).(*committer); !workflow.IsReplaying(ctx) {
		c.done = append(c.done, what)
	}
}

// committing adds the commit query to a rig's tasks. It returns what each completion found under its own token.
func committing(t *testing.T, r *rig) *journal[[]string] {
	commits, found := new(journal[commit]), new(journal[[]string])
	r.options = intercepting(func(next interceptor.WorkflowInboundInterceptorBase) interceptor.WorkflowInboundInterceptor {
		return &committer{WorkflowInboundInterceptorBase: next, commits: commits}
	})
	r.arrive = sdkhooks.AddCommitQuery
	r.complete = func(req *sdkhooks.Completion, send sendFunc) error {
		stripped, err := sdkhooks.WithoutCommitAnswer(req)
		assert.NoError(t, err)
		assert.Empty(t, stripped.GetQueryResults())
		assert.Len(t, req.GetQueryResults(), 1, "a retry sends this request again")
		for _, c := range commits.all() {
			if c.token == string(req.GetTaskToken()) {
				found.add(c.done)
			}
		}
		_, err = send(stripped)
		return err
	}
	return found
}

func executeLocally(ctx workflow.Context, f func()) error {
	ctx = workflow.WithLocalActivityOptions(ctx, workflow.LocalActivityOptions{StartToCloseTimeout: time.Minute})
	return workflow.ExecuteLocalActivity(ctx, func(context.Context) error {
		f()
		return nil
	}).Get(ctx, nil)
}

func TestCommitQueryIsAnsweredAfterAllTheTasksCode(t *testing.T) {
	t.Parallel()
	for _, eager := range []bool{false, true} {
		t.Run(fmt.Sprint("eager start ", eager), func(t *testing.T) {
			t.Parallel()
			r := &rig{start: client.StartWorkflowOptions{EnableEagerStart: eager}, workflow: func(ctx workflow.Context) error {
				do(ctx, "start")
				err := errors.Join(executeLocally(ctx, func() {}), workflow.SetUpdateHandler(ctx, "update", func(workflow.Context) error {
					do(ctx, "update")
					return nil
				}))
				do(ctx, "after a local activity")
				workflow.Go(ctx, func(ctx workflow.Context) { do(ctx, "coroutine") })
				awaitStep(ctx)
				do(ctx, "return")
				return err
			}}
			found := committing(t, r)
			r.begin(t).answers.await(t, 1)
			require.NoError(t, r.update("update"))
			r.stepAfter(2)
			r.finish()
			require.Equal(t, [][]string{{"start", "after a local activity", "coroutine"}, {"update"}, {"return"}}, found.all())
		})
	}
}

// The SDK completes a task early to keep a long local activity alive, and gets the next in the reply.
func TestCommitQueryIsAnsweredInATaskThatALocalActivityOutlasts(t *testing.T) {
	t.Parallel()
	r := &rig{start: client.StartWorkflowOptions{WorkflowTaskTimeout: 5 * time.Second}}
	r.workflow = func(ctx workflow.Context) error {
		do(ctx, "before")
		err := executeLocally(ctx, func() {
			assert.Eventually(t, func() bool { return len(r.answers.all()) > 0 }, time.Minute, 5*time.Millisecond)
		})
		do(ctx, "after")
		return err
	}
	found := committing(t, r)
	r.begin(t).finish()
	require.Equal(t, [][]string{{"before"}, {"after"}}, found.all())
}

func TestCommitQueryIsAnsweredByTheInstanceThatRanTheAttempt(t *testing.T) {
	t.Parallel()
	var instances atomic.Int32
	second := make(chan struct{})
	r := &rig{start: client.StartWorkflowOptions{WorkflowTaskTimeout: 2 * time.Second}, workflow: func(ctx workflow.Context) error {
		do(ctx, fmt.Sprint("instance ", instances.Add(1)))
		return nil
	}}
	found := committing(t, r)
	// The first attempt's completion is held until the task has timed out, and the next attempt has arrived.
	complete := r.complete
	r.arrive = func(task *sdkhooks.WorkflowTask) {
		sdkhooks.AddCommitQuery(task)
		if task.GetAttempt() == 2 {
			close(second)
		}
	}
	r.complete = func(req *sdkhooks.Completion, send sendFunc) error {
		<-second
		return complete(req, send)
	}
	r.begin(t).finish()
	require.ElementsMatch(t, [][]string{{"instance 1"}, {"instance 2"}}, found.await(t, 2))
}

func TestACommitQueryThatIsNotAnsweredSaysWhy(t *testing.T) {
	t.Parallel()
	answer := func(t *testing.T, r *rig) error {
		var answers journal[error]
		r.workflow = func(workflow.Context) error { return nil }
		r.complete = func(req *sdkhooks.Completion, send sendFunc) error {
			req, err := sdkhooks.WithoutCommitAnswer(req)
			answers.add(err)
			_, err = send(req)
			return err
		}
		r.begin(t).finish()
		return answers.all()[0]
	}
	require.ErrorIs(t, answer(t, &rig{arrive: sdkhooks.AddCommitQuery}), sdkhooks.ErrNoInstance)
	require.ErrorContains(t, answer(t, &rig{}), "did not answer")
	refusing := intercepting(func(next interceptor.WorkflowInboundInterceptorBase) interceptor.WorkflowInboundInterceptor {
		return &committer{WorkflowInboundInterceptorBase: next, refusal: errors.New("no tenant")}
	})
	require.ErrorContains(t, answer(t, &rig{arrive: sdkhooks.AddCommitQuery, options: refusing}), "refused the provider's query: no tenant")
}

func TestEvictDropsTheInstanceAndIsNotRetried(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		err                    error
		completions, instances int32
	}{
		"Evict": {sdkhooks.Evict(errors.New("the cause")), 2, 2},
		// This shows that the interceptor is inside the SDK's retries.
		"an error that is retried": {status.Error(codes.Unavailable, "away"), 3, 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var completions, instances atomic.Int32
			// sent is the first completion, which the server takes and the SDK is told has failed.
			var sent atomic.Pointer[sdkhooks.Completion]
			r := &rig{workflow: func(ctx workflow.Context) error {
				instances.Add(1)
				awaitStep(ctx)
				return nil
			}}
			r.complete = func(req *sdkhooks.Completion, send sendFunc) error {
				completions.Add(1)
				if req == sent.Load() {
					return nil
				}
				_, err := send(req)
				if sent.CompareAndSwap(nil, req) {
					return c.err
				}
				return err
			}
			r.begin(t).stepAfter(1)
			r.finish()
			require.Equal(t, c.completions, completions.Load())
			require.Equal(t, c.instances, instances.Load())
			require.Empty(t, r.taskFailures())
		})
	}
}
