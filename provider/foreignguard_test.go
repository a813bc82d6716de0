package provider_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed/web"
)

func TestForeignCallerCannotPassForAnotherActivity(t *testing.T) {
	t.Parallel()
	r := newRig(t).serve(actOnce)
	r.start()
	f := r.takeAttempt(r.activityHandler())
	f.appends(0, "own")
	victim := newRig(t, onStore(r.store)).serve(actOnce)
	victimRun := victim.start()
	// Its activity has the same id, and is scheduled but not started.
	victim.awaitEvent(enumspb.EVENT_TYPE_ACTIVITY_TASK_SCHEDULED, "")

	astray := f
	astray.workflow = victim.queue
	require.Contains(t, astray.isRefused("404 not-found", 0, "stray"), "has no run")
	require.Contains(t, astray.with("run", victimRun.GetRunID()).isRefused("404 not-found", 0, "stray"), "had scheduled no activity")
	soon := fmt.Sprint(time.Now().Add(time.Minute).UnixMilli())
	astray.with("run", victimRun.GetRunID()).with("scheduled", soon).isRefused("409 stale-attempt", 0, "stray")
	f.with("run", victimRun.GetRunID()).isRefused("404 not-found", 0, "stray")
	f.with("as", "another").isRefused("404 not-found", 0, "stray")
	f.with("attempt", "2").isRefused("409 stale-attempt", 0, "stray")
	f.with("scheduled", soon).isRefused("400 invalid", 0, "stray")
	f.with("run", strings.ReplaceAll(f.query.Get("run"), "-", "")).isRefused("400 invalid", 0, "stray")
	require.Contains(t, f.with("namespace", "other").isRefused("400 invalid", 0, "stray"), "no client in namespace")

	f.returns(nil)
	require.Equal(t, []string{"own"}, r.told())
	require.Zero(t, victim.describe().End)
}

func TestForeignCallerCannotPassForALaterAttempt(t *testing.T) {
	t.Parallel()
	r := newRig(t).serve(func(ctx workflow.Context) error {
		// Both have the same id.
		ctx = workflow.WithActivityOptions(ctx, workflow.ActivityOptions{ActivityID: "reply"})
		must(actOnce(ctx))
		return actOnce(ctx)
	})
	r.start()
	first := r.takeAttempt(r.activityHandler())
	first.appends(0, "draft")
	first.returns(errBroke)
	first.elsewhere().isRefused("409 stale-attempt", 1, "before the retry starts")

	require.NoError(t, resetActivity(r, &commonpb.WorkflowExecution{WorkflowId: r.queue}))
	rerun := r.takeAttempt(first.handler)
	require.Equal(t, "1", rerun.query.Get("attempt"))
	first.elsewhere().isRefused("409 stale-attempt", 0, "with the rerun's number")
	rerun.appends(0, "final")
	first.isRefused("409 stale-attempt", 1, "where it is known")
	first.isRefused("409 stale-attempt", 1)
	rerun.returns(nil)

	next := r.takeAttempt(first.handler)
	require.Contains(t, rerun.elsewhere().isRefused("409 aborted", 0, "with the next activity's id"), "completed")
	next.appends(0, "next")
	next.returns(nil)
	r.stands("final", "next")
}

func TestForeignAttemptIsCheckedAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t).serve(func(ctx workflow.Context) error {
		must(actOnce(ctx))
		return idle(ctx)
	})
	var away atomic.Bool
	server := newRig(t, onStore(r.store), withNetwork(func(_ *workflowservice.DescribeWorkflowExecutionRequest, send func() error) error {
		if away.Load() {
			return serviceerror.NewUnavailable("away")
		}
		return send()
	}))
	handler, err := server.streams.DistrustfulHandler(allowAll, web.Options{Activities: true})
	require.NoError(t, err)
	defer handler.Close()
	r.start()
	f := r.takeAttempt(handler)
	f.appends(0, "first")
	away.Store(true)
	f.appends(1, "while Temporal is away")
	away.Store(false)
	f.returns(nil)
	r.eventually(func() bool { return f.request(2, nil).Code != http.StatusNoContent }, "the handler learns of the result")
	require.Contains(t, f.isRefused("409 aborted", 2, "late"), "completed")
}

func TestForeignActivityOfAnotherStoreIsRefused(t *testing.T) {
	t.Parallel()
	r := newRig(t).serve(actOnce)
	var log strings.Builder
	wrong, err := newRig(t).streams.Handler(allowAll, web.Options{Activities: true, Logger: slog.New(slog.NewTextHandler(&log, nil))})
	require.NoError(t, err)
	defer wrong.Close()
	r.start()
	f := r.takeAttempt(r.activityHandler())
	f.through(wrong).isRefused("500 internal", 0, "stray")
	require.Contains(t, log.String(), "every worker and reader of a workflow needs the same store")
	require.NotContains(t, log.String(), "moves here", "however often it comes, the chain stays where it is")
	f.appends(0, "own")
	f.returns(nil)
	require.Equal(t, []string{"own"}, r.told())
}
