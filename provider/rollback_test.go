package provider_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/devserver"
	"github.com/streambed/streambed/protocol"
)

// A timeline is one scenario's part in a backup and a restore of Temporal that all the scenarios share.
type timeline struct {
	t      *testing.T
	server *devserver.Restorable
	// stops are those that the scenario has yet to reach.
	stops []*stop
}

// A stop is passed when every scenario has reached it, and the server has been backed up or restored.
type stop struct {
	reached sync.WaitGroup
	passed  chan struct{}
}

func (l *timeline) pass() {
	next := l.stops[0]
	l.stops = l.stops[1:]
	next.reached.Done()
	<-next.passed
}

// lose has Temporal lose all that f does.
func (l *timeline) lose(f func()) {
	l.pass()
	f()
	l.pass()
}

func (l *timeline) rig(options ...option) *rig {
	r := newRig(l.t, append(options, withClient(func(o *client.Options) { o.HostPort, o.Namespace = l.server.Address, l.server.Namespace }))...)
	ctx, cancel := context.WithTimeout(l.t.Context(), 3*patience)
	l.t.Cleanup(cancel)
	r.ctx = ctx
	return r
}

// start starts a scripted workflow, and takes some steps.
func (l *timeline) start(r *rig, steps ...string) client.WorkflowRun {
	run := r.serveScript().startWith(client.StartWorkflowOptions{RetryPolicy: &temporal.RetryPolicy{InitialInterval: time.Millisecond}}, "")
	r.steps(steps...)
	return run
}

func (r *rig) serveScript() *rig {
	return r.serve(scripted, func(ctx context.Context, text, workflowID string) error {
		if workflowID == "" {
			return sendAll(ctx, []string{text})
		}
		p, err := tokens.ProducerOn(ctx, r.streams.Workflow(workflowID), streambed.ProducerOptions{})
		if err != nil {
			return err
		}
		return p.Send(ctx, text)
	})
}

// unlisted hides a store's streams from the provider's sweep, so that only their use can reveal a rollback.
type unlisted struct{ protocol.Store }

func (unlisted) List(context.Context, streambed.ListRequest) ([]streambed.Info, error) {
	return nil, nil
}

var unswept = withStore(func(s protocol.Store) protocol.Store { return unlisted{s} })

// awaitNotice waits for a Superseded notice, without opening the stream.
func (r *rig) awaitNotice(run client.WorkflowRun) {
	r.t.Helper()
	r.await(func() bool {
		_, records := r.peek(run)
		return slices.ContainsFunc(records, func(r streambed.Record) bool { return r.Kind == streambed.Superseded })
	})
}

// rerun is a scenario in which only the workflow's own work reveals the rollback.
func rerun(kept, lost, again []string, stands ...string) func(*timeline) {
	return func(l *timeline) {
		r := l.rig(unswept)
		run := l.start(r, kept...)
		l.lose(func() { r.steps(lost...) })
		r.steps(again...)
		r.awaitNotice(run)
		r.finishScript()
		r.stands(stands...)
	}
}

// rerunSubAgent is rerun for the steps of a sub-agent.
func rerunSubAgent(kept, lost, again []string, stands ...string) func(*timeline) {
	return func(l *timeline) {
		r := l.rig(unswept)
		l.start(r, "share agent")
		agent := r.of("agent")
		agent.steps(kept...)
		l.lose(func() { agent.steps(lost...) })
		agent.steps(again...)
		agent.finishScript()
		r.finishScript()
		r.stands(stands...)
	}
}

type list = []string

var rollbackScenarios = map[string]func(*timeline){
	"a task lands on a receipt": func(l *timeline) {
		r := l.rig(unswept)
		l.start(r, "publish once")
		l.lose(func() { r.steps("publish never happened") })
		r.steps("publish again")
		r.finishScript()
		require.Equal(l.t, list{"once", "never happened", "<superseded>", "again"}, r.told())
		r.stands("once", "again")
	},
	"the rerun has no effects":          rerun(list{"publish a"}, list{"publish lost"}, list{"idle"}, "a"),
	"the rerun falls on later events":   rerun(list{"publish a"}, list{"publish lost"}, list{"idle", "idle", "publish b"}, "a", "b"),
	"the rerun falls on earlier events": rerun(list{"publish a"}, list{"idle", "idle", "publish lost"}, list{"publish b"}, "a", "b"),
	"the first use is lost":             rerun(list{"idle"}, list{"publish lost"}, list{"publish a"}, "a"),
	"a finished topic":                  rerun(list{"publish a"}, list{"finish"}, list{"publish b"}, "a", "b"),
	"an activity":                       rerun(list{"act a"}, list{"act lost"}, list{"act b"}, "a", "b"),
	"a local activity":                  rerun(list{"local a"}, list{"local lost", "publish lost"}, list{"publish b"}, "a", "b"),
	"a local activity that runs again":  rerun(list{"local a"}, list{"local lost"}, list{"local b"}, "a", "b"),
	"a local activity alone":            rerun(list{"local a"}, list{"local lost"}, list{"idle"}, "a"),
	"a child":                           rerun(list{"child a"}, list{"publish lost", "child lost"}, list{"child b"}, "a", "b"),
	"a child alone":                     rerun(list{"child a"}, list{"child lost"}, list{"child b"}, "a", "b"),
	"continue-as-new": rerun(list{"publish a", "continue", "publish b"}, list{"act lost", "continue", "publish lost", "act lost"},
		list{"publish c", "continue", "publish d"}, "a", "b", "c", "d"),
	"continue-as-new that comes again": rerun(list{"publish a"}, list{"continue", "publish lost"}, list{"continue", "publish b"}, "a", "b"),
	"a retry":                          rerun(list{"publish a", "publish b"}, list{"fail", "publish lost"}, list{"fail", "publish c"}, "c"),

	"a sub-agent":                        rerunSubAgent(list{"publish a"}, list{"publish lost", "act lost"}, list{"publish b"}, "a", "b"),
	"a sub-agent that publishes no more": rerunSubAgent(list{"publish a"}, list{"publish lost"}, list{"idle"}, "a"),

	"a writer whose first run has expired": func(l *timeline) {
		r := l.rig(unswept)
		run := l.start(r, "publish a")
		writer := *r
		writer.queue, writer.workers = r.queue+"-writer", nil
		firstRun := l.start(&writer).GetRunID()
		writer.steps("continue", "act kept")
		_, err := r.client.WorkflowService().DeleteWorkflowExecution(r.ctx, &workflowservice.DeleteWorkflowExecutionRequest{
			Namespace: l.server.Namespace, WorkflowExecution: &commonpb.WorkflowExecution{WorkflowId: writer.queue, RunId: firstRun},
		})
		require.NoError(l.t, err)
		writer.awaitHistoryGone(firstRun)
		l.lose(func() {
			r.steps("publish lost")
			writer.steps("write-to " + r.queue)
		})
		r.steps("publish b")
		r.awaitNotice(run)
		writer.finishScript()
		writer.stands("kept")
		r.finishScript()
		r.stands("a", "b")
	},
	"the close": func(l *timeline) {
		r := l.rig(unswept)
		l.start(r, "publish a")
		l.lose(func() {
			r.steps("publish lost")
			r.finishScript()
			r.stands("a", "lost")
		})
		r.steps("publish b")
		r.finishScript()
		r.stands("a", "b")
	},
	"a subscriber that stays": func(l *timeline) {
		r := l.rig()
		l.start(r, "publish a")
		told := make(chan string, 10)
		go func() {
			defer close(told)
			for record, err := range tokens.Subscribe(r.ctx, r.stream()) {
				assert.NoError(l.t, err)
				told <- show(record)
			}
		}()
		l.lose(func() { r.steps("publish lost") })
		require.Equal(l.t, list{"a", "lost", "<superseded>"}, list{<-told, <-told, <-told}, "with no task to reveal it")
		r.finishScript()
		require.Empty(l.t, <-told)
	},
	"a reader with no task": func(l *timeline) {
		r := l.rig()
		run := l.start(r, "open")
		r.step("read 2")
		r.step("return")
		r.append("a")
		r.await(func() bool {
			status, err := r.store.AwaitRun(r.ctx, protocol.RunRequest{Stream: r.describe().ID})
			require.NoError(l.t, err)
			return status.Seen.Offset == 1
		})
		r.awaitNoTask()
		l.lose(func() {
			r.append("b")
			require.Equal(l.t, list{"a", "b"}, result[[]string](r, run))
		})
		require.Equal(l.t, list{"a", "b"}, result[[]string](r, run))
		require.NoError(l.t, r.replay("", scripted))
	},
	"a reader whose worker starts after the restore": func(l *timeline) {
		r := l.rig()
		run := l.start(r, "open", "idle")
		r.step("read 1")
		r.step("return")
		r.awaitNoTask()
		l.lose(func() {
			r.append("a")
			result[[]string](r, run)
			r.close()
		})
		r = l.rig(inDir(r.dir), onQueue(r.queue)).serveScript()
		require.Equal(l.t, list{"a"}, result[[]string](r, r.client.GetWorkflow(r.ctx, r.queue, "")))
	},
	"a reader that was terminated": func(l *timeline) {
		r := l.rig()
		l.start(r, "open")
		r.step("read 1")
		r.awaitNoTask()
		l.lose(func() {
			require.NoError(l.t, r.client.TerminateWorkflow(r.ctx, r.queue, "", "test"))
			require.Equal(l.t, streambed.Terminated, r.describe().Closed)
		})
		r.append("a")
		r.await(func() bool { return r.stepsDone() == 2 })
		require.Equal(l.t, list{"a"}, r.finishScript())
	},
	"a truncation": func(l *timeline) {
		r := l.rig(unswept)
		l.start(r, "open")
		r.append("a", "b")
		l.lose(func() { r.steps("read 2", "truncate 2") })
		r.steps("read 2")
		require.Equal(l.t, list{"a", "b"}, r.finishScript())
		r.stands("a", "b")
	},
	"a fence": func(l *timeline) {
		r := l.rig()
		var restored atomic.Bool
		r.serve(scripted, func(ctx context.Context, _, _ string) error {
			if restored.Load() {
				return sendAll(ctx, list{"final"})
			}
			return errors.Join(sendAll(ctx, list{"draft"}), errors.New("not yet"))
		})
		run := r.start("")
		r.steps("begin")
		r.await(func() bool { _, records := r.peek(run); return len(records) > 0 })
		l.lose(func() {
			r.steps("abandon")
			r.await(func() bool { info, _ := r.peek(run); return info.OpenWork == 0 })
			restored.Store(true)
		})
		r.steps("join")
		r.finishScript()
		require.Contains(l.t, r.told(), "<canceled>")
		r.stands("final")
	},
	"a stage that was never settled": func(l *timeline) {
		var stalled atomic.Bool
		r := l.rig(withStore(func(s protocol.Store) protocol.Store { return stalling{s, &stalled} }))
		run := l.start(r, "publish a")
		r.describe()
		l.lose(func() {
			stalled.Store(true)
			r.steps("publish lost")
			info, _ := r.peek(run)
			require.Len(l.t, info.Stages, 1)
			r.close()
		})
		r = l.rig(inDir(r.dir), onQueue(r.queue)).serveScript()
		r.steps("publish b")
		r.finishScript()
		require.Equal(l.t, list{"a", "b"}, r.told())
	},
	"a channel": func(l *timeline) {
		r := l.rig().serve(puppet)
		r.start()
		r.do("open", "c")
		r.await(func() bool { return r.notify("c", 1) == 1 })
		r.do("receive", "c")
		var last string
		l.lose(func() {
			r.notify("c", 2)
			r.do("receive", "c")
			r.notify("c", 3)
			last = r.do("receive", "c")
		})
		require.Equal(l.t, last, r.do("receive", "c"))
		r.finish()
	},
	"nothing is lost": func(l *timeline) {
		// Each of these uses an event's id again: a task that fails and is retried, and a wake that is discarded.
		var refusals atomic.Int64
		r := l.rig(withNetwork(func(_ *completion, send func() error) error {
			if refusals.Add(-1) >= 0 {
				return errors.New("lost")
			}
			return send()
		}))
		r.serveScript().startWith(client.StartWorkflowOptions{WorkflowTaskTimeout: time.Second}, "")
		r.steps("publish a", "act b", "open", "read 2")
		refusals.Store(3)
		r.steps("publish c")
		l.lose(func() {})
		r.steps("publish d", "read 2")
		require.Equal(l.t, list{"a", "b", "c", "d"}, r.finishScript())
		require.Equal(l.t, list{"a", "b", "c", "d"}, r.told())
	},
}

// stalling promotes nothing once it has stalled.
type stalling struct {
	protocol.Store
	stalled *atomic.Bool
}

func (s stalling) Promote(ctx context.Context, stream streambed.StreamID, task streambed.Task) (protocol.Receipt, error) {
	if s.stalled.Load() {
		return protocol.Receipt{}, errors.New("stalled")
	}
	return s.Store.Promote(ctx, stream, task)
}

// TestTemporalGoesBackInTime restores a real server's database under live workers, whose caches hold what it loses.
func TestTemporalGoesBackInTime(t *testing.T) {
	t.Parallel()
	server, err := devserver.StartRestorable(t.Context(), t.TempDir(), t.Output(), serverSettings...)
	require.NoError(t, err)
	defer func() { assert.NoError(t, server.Stop()) }()

	backedUp, restored := &stop{passed: make(chan struct{})}, &stop{passed: make(chan struct{})}
	var scenarios sync.WaitGroup
	for name, scenario := range rollbackScenarios {
		backedUp.reached.Add(1)
		restored.reached.Add(1)
		// They wait for each other, so they cannot take turns as parallel tests do.
		scenarios.Go(func() {
			l := &timeline{server: server, stops: []*stop{backedUp, restored}}
			t.Run(name, func(t *testing.T) {
				l.t = t
				scenario(l)
			})
			for _, missed := range l.stops {
				missed.reached.Done()
			}
		})
	}
	backup := t.TempDir()
	backedUp.reached.Wait()
	assert.NoError(t, server.Backup(t.Context(), backup))
	close(backedUp.passed)
	restored.reached.Wait()
	assert.NoError(t, server.Restore(t.Context(), backup))
	close(restored.passed)
	scenarios.Wait()
}
