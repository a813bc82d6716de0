package sdkhooks_test

import (
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	protocolpb "go.temporal.io/api/protocol/v1"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed/provider/internal/sdkhooks"
)

// An updateRig takes the update "private" out of each task. Its workflow has handlers for that and for "public".
type updateRig struct {
	rig
	// intercepted are the updates that an interceptor saw, and ran the tasks in which the workflow's code ran.
	intercepted journal[string]
	ran         journal[int64]
	// onlyRejects is that of each completion.
	onlyRejects journal[bool]
}

type updateSpy struct {
	interceptor.WorkflowInboundInterceptorBase
	seen *journal[string]
}

func (s *updateSpy) ValidateUpdate(ctx workflow.Context, in *interceptor.UpdateInput) error {
	s.seen.add(in.Name)
	return s.Next.ValidateUpdate(ctx, in)
}

// beginUpdateRig calls inTask in each task after the first, and force sets ForceCreateNewWorkflowTask on a completion that rejects.
func beginUpdateRig(t *testing.T, force bool, inTask func(workflow.Context)) *updateRig {
	r := new(updateRig)
	r.options = intercepting(func(next interceptor.WorkflowInboundInterceptorBase) interceptor.WorkflowInboundInterceptor {
		return &updateSpy{next, &r.intercepted}
	})
	r.workflow = func(ctx workflow.Context) error {
		for _, name := range []string{"private", "public"} {
			if err := workflow.SetUpdateHandler(ctx, name, func(workflow.Context) error { return nil }); err != nil {
				return err
			}
		}
		for last := taskID(ctx); ; last = taskID(ctx) {
			if err := workflow.Await(ctx, func() bool { return taskID(ctx) != last }); err != nil {
				return err
			}
			r.ran.add(taskID(ctx))
			inTask(ctx)
		}
	}
	var rejections sync.Map
	r.arrive = func(task *sdkhooks.WorkflowTask) {
		rejections.Store(string(task.GetTaskToken()), sdkhooks.TakeUpdate(task, "private"))
	}
	r.complete = func(req *sdkhooks.Completion, send sendFunc) error {
		stored, _ := rejections.Load(string(req.GetTaskToken()))
		taken := stored.([]*protocolpb.Message)
		req.Messages = slices.Concat(req.GetMessages(), taken)
		req.ForceCreateNewWorkflowTask = force && len(taken) > 0
		r.onlyRejects.add(sdkhooks.OnlyRejects(req))
		_, err := send(req)
		return err
	}
	r.begin(t).answers.await(t, 1)
	return r
}

func TestATakenUpdateRunsATaskAndLeavesNoEvent(t *testing.T) {
	t.Parallel()
	r := beginUpdateRig(t, false, func(workflow.Context) {})
	before := len(r.history().GetEvents())
	// The server forgets a rejected id, so the same one causes a task each time.
	for task := 1; task <= 2; task++ {
		require.ErrorContains(t, r.update("private"), "private to streambed")
		require.NotZero(t, r.answers.await(t, task+1)[task].GetResetHistoryEventId())
		require.True(t, r.onlyRejects.all()[task])
	}
	require.NotEmpty(t, r.ran.all())
	require.Len(t, r.history().GetEvents(), before)
	require.Empty(t, r.intercepted.all())

	require.NoError(t, r.update("public"))
	require.Equal(t, []string{"public"}, r.intercepted.all())
	require.Zero(t, r.answers.await(t, 4)[3].GetResetHistoryEventId())
	require.False(t, r.onlyRejects.all()[3])
}

func TestTheTaskOfATakenUpdateCanBeKept(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		force  bool
		inTask func(workflow.Context)
		tasks  int
	}{
		"by a command":          {false, func(ctx workflow.Context) { workflow.NewTimer(ctx, time.Hour) }, 2},
		"by asking for another": {true, func(workflow.Context) {}, 3},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := beginUpdateRig(t, c.force, c.inTask)
			require.ErrorContains(t, r.update("private"), "private to streambed")
			require.Zero(t, r.answers.await(t, c.tasks)[1].GetResetHistoryEventId())
			require.Equal(t, c.force, r.onlyRejects.all()[1])
			require.Len(t, r.completedTasks(), c.tasks)
			live := r.ran.all()
			require.Equal(t, r.completedTasks()[1:], live)
			require.NotContains(t, r.history().String(), "private")

			// A replay runs code in these tasks too, though nothing in History caused them.
			require.NoError(t, r.update("public"))
			r.replay(r.history())
			require.Equal(t, slices.Repeat(r.completedTasks()[1:], 2), r.ran.all())
		})
	}
}
