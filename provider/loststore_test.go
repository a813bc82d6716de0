package provider_test

import (
	"os"
	"regexp"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/temporal"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
)

// newScript starts a scripted workflow, and takes some steps.
func newScript(t *testing.T, steps ...string) *rig {
	r := newRig(t).serveScript()
	r.start("")
	r.steps(steps...)
	return r
}

// redeploy returns a rig like r, whose directory has been removed.
func (r *rig) redeploy() *rig {
	r.close()
	require.NoError(r.t, os.RemoveAll(r.dir))
	return newRig(r.t, inDir(r.dir), onQueue(r.queue)).serveScript()
}

// declareLost does as the error says.
func (r *rig) declareLost() {
	r.t.Helper()
	_, err := r.stream().Describe(r.ctx)
	require.ErrorIs(r.t, err, provider.ErrWrongStore)
	named := regexp.MustCompile("`streambed declare-lost --store (\\S+)`").FindStringSubmatch(err.Error())
	require.NotNil(r.t, named, err)
	require.NoError(r.t, streambed.DeclareLost(r.ctx, r.streams.Store(), streambed.StoreID(named[1])))
}

func TestAChainThatHasNotUsedItsStreamOutlivesItsStore(t *testing.T) {
	t.Parallel()
	for name, use := range map[string]func(*rig){
		"a task":           func(r *rig) { r.steps("publish a") },
		"an activity":      func(r *rig) { r.steps("act a") },
		"a local activity": func(r *rig) { r.steps("local a") },
		"a reader": func(r *rig) {
			r.steps("open")
			r.append("a")
			r.steps("read 1")
		},
		"a later run": func(r *rig) { r.steps("continue", "publish a") },
		"a reset": func(r *rig) {
			r.reset(r.runID(), 2)
			r.await(func() bool { return r.stepsDone() > 0 })
			r.steps("publish a")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newScript(t, "idle", "continue", "idle", "idle").redeploy()
			use(r)
			r.finishScript()
			require.Equal(t, list{"a"}, r.told())
		})
	}
	t.Run("cancelled", func(t *testing.T) {
		t.Parallel()
		r := newScript(t, "idle").redeploy()
		require.NoError(t, r.client.CancelWorkflow(r.ctx, r.queue, ""))
		require.True(t, temporal.IsCanceledError(r.client.GetWorkflow(r.ctx, r.queue, "").Get(r.ctx, nil)))
		require.Equal(t, list{"cancelled"}, r.told())
	})
}

func TestAChainThatHasUsedItsStreamWaitsForTheOperator(t *testing.T) {
	t.Parallel()
	for name, use := range map[string]func(*rig){
		"a task":         func(r *rig) { r.steps("publish lost", "idle") },
		"an activity":    func(r *rig) { r.steps("act lost") },
		"a producer":     func(r *rig) { r.append("lost"); r.steps("idle") },
		"an earlier run": func(r *rig) { r.steps("publish lost", "continue", "idle", "continue") },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newScript(t, "idle")
			use(r)
			cursor := r.describe().Latest
			r = r.redeploy()
			r.step("publish a")
			r.awaitFailedTask("streambed declare-lost")
			for _, event := range r.history("").GetEvents() {
				require.NotContains(t, event.String(), "moves here by itself")
			}
			r.requireEmpty()

			r.declareLost()
			r.await(func() bool { return r.describe().End == 1 })
			r.steps("act b")
			r.finishScript()
			require.Equal(t, list{"<gap>", "a", "b"}, r.all(streambed.Beginning()))
			require.Equal(t, list{"<gap>", "a", "b"}, r.all(streambed.After(cursor)))
			notice, err := first(tokens.Subscribe(r.ctx, r.stream(), streambed.After(cursor)))
			require.NoError(t, err)
			require.True(t, notice.IsLoss())
			site := r.site()
			for _, offset := range []string{"-1", cursor.String()} {
				events := site.get(200, "/v1/workflow/"+r.queue+"?live=sse&offset="+offset)
				require.Equal(t, list{`"gap"`, `"a"`, `"b"`}, valuesIn(t, events))
			}
		})
	}
}

func TestADeclarationOutlastsTheWorker(t *testing.T) {
	t.Parallel()
	r := newScript(t, "act lost").redeploy()
	r.declareLost()
	r.close()
	r = newRig(t, inDir(r.dir), onQueue(r.queue)).serveScript()
	r.steps("act a", "act b")
	require.NoError(t, r.client.CancelWorkflow(r.ctx, r.queue, ""))
	require.Equal(t, list{"<gap>", "a", "b", "cancelled"}, r.told())
}

func TestAReaderThatNeedsNothingOfTheLostStoreCarriesOn(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ steps, read list }{
		"it has read nothing":    {list{"open"}, list{"<gap>", "a"}},
		"it records its reads":   {list{"publish lost", "record", "read 1"}, list{"lost", "<gap>", "a"}},
		"an earlier run read it": {list{"publish lost", "open", "read 1", "continue", "publish lost"}, list{"<gap>", "a"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newScript(t, c.steps...)
			waits := name != "an earlier run read it"
			if waits {
				r.step("read 2")
				r.awaitNoTask()
			}
			done := r.stepsDone()
			r = r.redeploy()
			r.declareLost()
			r.append("a")
			if !waits {
				r.steps("open", "read 2")
			}
			r.await(func() bool { return r.stepsDone() > done })
			require.Equal(t, c.read, r.finishScript())
			require.NoError(t, r.replay("", scripted))
		})
	}
}

func TestARunThatReadFromTheLostStoreIsReset(t *testing.T) {
	t.Parallel()
	began := time.Now()
	r := newScript(t, "publish lost", "open", "idle", "read 1").redeploy()
	r.declareLost()
	r.append("a")
	r.awaitFailedTask("ErrReplayMismatch")
	err := r.replay("", scripted)
	require.ErrorContains(t, err, "which is lost")
	event, err := strconv.ParseInt(regexp.MustCompile(`--event-id (\d+)`).FindStringSubmatch(err.Error())[1], 10, 64)
	require.NoError(t, err)
	require.Equal(t, enumspb.EVENT_TYPE_WORKFLOW_TASK_COMPLETED, r.history("").GetEvents()[event-1].GetEventType())

	affected := collect(t, provider.Affected(r.ctx, r.store, r.client, provider.AffectedOptions{Namespace: temporalServer.Namespace, Since: began}))
	require.Equal(t, []provider.AffectedWorkflow{{ID: r.queue, RunID: r.runID(), EventID: event, Running: true}}, affected)

	_, err = r.client.ResetWorkflowExecution(r.ctx, &workflowservice.ResetWorkflowExecutionRequest{
		Namespace: temporalServer.Namespace, WorkflowExecution: &commonpb.WorkflowExecution{WorkflowId: r.queue}, WorkflowTaskFinishEventId: event, Reason: "test",
	})
	require.NoError(t, err)
	r.step("read 1")
	require.Equal(t, list{"<gap>", "a"}, r.finishScript())
	require.NoError(t, r.replay("", scripted))
}

func TestAStoreThatAChainHasLeftFailsByName(t *testing.T) {
	t.Parallel()
	home := newScript(t, "idle")
	following := make(chan error, 1)
	go func() {
		_, err := first(tokens.Subscribe(home.ctx, home.stream()))
		following <- err
	}()
	home.await(func() bool { all, _ := home.store.List(home.ctx, streambed.ListRequest{}); return len(all) > 0 })
	home.stopWorkers()
	other := newRig(t, onQueue(home.queue)).serveScript()
	other.steps("publish a")

	_, err := tokens.ProducerOn(home.ctx, home.stream(), streambed.ProducerOptions{})
	require.ErrorIs(t, err, provider.ErrWrongStore)
	other.stopWorkers()
	home.serveScript().steps("idle")
	home.step("publish b")
	home.awaitFailedTask("this process has store " + string(home.store.ID()))
	other.serveScript().finishScript()
	require.Equal(t, list{"a", "b"}, other.told())
	require.ErrorIs(t, <-following, provider.ErrWrongStore)
}
