package provider_test

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/engine"
	"github.com/streambed/streambed/provider"
	"github.com/streambed/streambed/remote"
)

// A timeMachine takes one kind of store back in time. Its rigs have a worker, which restore may have to replace.
type timeMachine struct {
	start   func(...option) *rig
	backUp  func()
	restore func() *rig
}

// A restoreScenario is one workflow's part in a restore. All share one store, and go through each step together.
type restoreScenario struct {
	workflow func(workflow.Context) ([]string, error)
	// Before runs before the backup, lost between that and the restore, and after once the store is back.
	before, lost, after func(*restored)
	// affected is what the list has for it by then, less the run and the event. Its zero value is nothing.
	affected provider.AffectedWorkflow
	// afterReset runs once it has been reset as the list says.
	afterReset func(*restored)
}

// A restored rig has the id of its scenario's workflow in place of its queue.
type restored struct {
	*rig
	taskQueue string
	kept      *keptPositions
}

// keptPositions are what a scenario carries across the restore.
type keptPositions struct {
	early, late streambed.Cursor
}

func (r *restored) begin() {
	_, err := r.client.ExecuteWorkflow(r.ctx, client.StartWorkflowOptions{ID: r.queue, TaskQueue: r.taskQueue}, "wf")
	require.NoError(r.t, err)
}

func (r *restored) result() []string {
	return result[[]string](r.rig, r.client.GetWorkflow(r.ctx, r.queue, ""))
}

// awaitRead waits until the workflow has taken so many values, and its task has committed.
func (r *restored) awaitRead(n int) {
	r.eventually(func() bool {
		var read []string
		answer, err := r.client.QueryWorkflow(r.ctx, r.queue, "", "read")
		return err == nil && answer.Get(&read) == nil && len(read) == n
	}, "the workflow reads")
	r.awaitReader()
}

func (r *restored) awaitEnd(end int64) {
	r.eventually(func() bool { return r.describe().End == end }, "the records are there")
}

// readToEnd returns the tokens before "end".
func readToEnd(ctx workflow.Context) (read []string, _ error) {
	must(workflow.SetQueryHandler(ctx, "read", func() ([]string, error) { return read, nil }))
	for value, err := range tokens.Reader(ctx).Pace(time.Millisecond).Values(ctx) {
		if err != nil || value == "end" {
			return read, err
		}
		read = append(read, value)
	}
	return read, nil
}

// publishOnSignals publishes the name of each signal, which it awaits in turn.
func publishOnSignals(names ...string) func(workflow.Context) ([]string, error) {
	return func(ctx workflow.Context) ([]string, error) {
		for _, name := range names {
			awaitSignal(ctx, name)
			must(tokens.Publish(ctx, name))
		}
		return nil, nil
	}
}

// gates has, by task queue, a channel that ends the first attempt of [writeHalves].
var gates sync.Map

func gateOf(queue string) chan struct{} {
	gate, _ := gates.LoadOrStore(queue, make(chan struct{}))
	return gate.(chan struct{})
}

// A standaloneTarget has an activity write to the standalone stream with its workflow's id. Nil is the workflow's own stream.
type standaloneTarget struct{ Producer string }

// providers has, by task queue, the provider of the worker that runs now.
var providers sync.Map

func (to *standaloneTarget) producer(ctx context.Context) (*provider.Producer[string], error) {
	if to == nil {
		return tokens.Producer(ctx)
	}
	info := activity.GetInfo(ctx)
	streams, _ := providers.Load(info.TaskQueue)
	stream := streams.(*provider.Provider).Standalone(info.WorkflowExecution.ID)
	if err := stream.Create(ctx, streambed.Policy{}); err != nil {
		return nil, err
	}
	return tokens.ProducerOn(ctx, stream, streambed.ProducerOptions{ID: to.Producer})
}

// writeToStandalone publishes, and at a signal has an activity write elsewhere.
func writeToStandalone(producer string) func(workflow.Context) ([]string, error) {
	return func(ctx workflow.Context) ([]string, error) {
		must(tokens.Publish(ctx, "a"))
		awaitSignal(ctx, "write")
		must(act(ctx, false, standaloneTarget{producer}).Get(ctx, nil))
		awaitSignal(ctx, "stop")
		return nil, nil
	}
}

func (r *restored) awaitWritten() {
	r.signal("write")
	r.awaitEvent(enumspb.EVENT_TYPE_ACTIVITY_TASK_COMPLETED, "")
}

// deletedTarget is a scenario in which nothing is lost, though the stream that an activity wrote to is gone.
func deletedTarget(producer string) restoreScenario {
	return restoreScenario{
		workflow: writeToStandalone(producer),
		before: func(r *restored) {
			r.begin()
			r.awaitWritten()
			target, err := r.streams.Standalone(r.queue).Describe(r.ctx)
			require.NoError(r.t, err)
			require.NoError(r.t, r.streams.Store().Delete(r.ctx, target.ID))
		},
		after: func(r *restored) {
			r.signal("stop")
			require.Equal(r.t, []string{"a"}, r.told())
		},
	}
}

func (r *restored) resetTo(run string, event int64) {
	_, err := r.client.ResetWorkflowExecution(r.ctx, &workflowservice.ResetWorkflowExecutionRequest{
		Namespace: r.taskQueue, WorkflowExecution: &commonpb.WorkflowExecution{WorkflowId: r.queue, RunId: run},
		WorkflowTaskFinishEventId: event, RequestId: rand.Text(),
	})
	require.NoError(r.t, err)
}

// lastTask returns the event that completed it.
func (r *restored) lastTask() (id int64) {
	for _, event := range r.history("").GetEvents() {
		if event.GetEventType() == enumspb.EVENT_TYPE_WORKFLOW_TASK_COMPLETED {
			id = event.GetEventId()
		}
	}
	return id
}

// writeHalves writes two tokens. With pause, its first attempt stops at a checkpoint between them.
func writeHalves(ctx context.Context, pause bool, to *standaloneTarget) error {
	p, err := to.producer(ctx)
	if err == nil && !activity.HasHeartbeatDetails(ctx) {
		err = errors.Join(p.Send(ctx, "first"), provider.Checkpoint(ctx, "half"))
	}
	if info := activity.GetInfo(ctx); err == nil && pause {
		select {
		case <-gateOf(info.TaskQueue):
		case <-activity.GetWorkerStopChannel(ctx):
			return errors.New("stopped")
		}
		if info.Attempt == 1 {
			return errors.New("again")
		}
	}
	if err != nil {
		return err
	}
	return p.Send(ctx, "second")
}

var restoreScenarios = map[string]restoreScenario{
	"ReadLostRecords": {
		workflow: readToEnd,
		before:   func(r *restored) { r.begin(); r.kept.early = r.append("a"); r.awaitRead(1) },
		lost:     func(r *restored) { r.kept.late = r.append("b", "c", "d"); r.awaitRead(4) },
		after: func(r *restored) {
			requireRolledBack(r, r.kept.late)
			r.append("X", "Y", "Z", "P", "Q", "end")
			r.awaitFailedTask("streambed affected")
			requireRolledBack(r, r.kept.late)
			record, err := first(tokens.Subscribe(r.ctx, r.stream(), streambed.After(r.kept.early)))
			require.NoError(r.t, err)
			require.Equal(r.t, "X", record.Value, "a cursor from before the backup still works")
		},
		affected:   provider.AffectedWorkflow{Running: true},
		afterReset: func(r *restored) { require.Equal(r.t, []string{"a", "X", "Y", "Z", "P", "Q"}, r.result()) },
	},
	"LostNothing": {
		workflow: readToEnd,
		before:   func(r *restored) { r.begin(); r.append("a"); r.awaitRead(1) },
		after: func(r *restored) {
			r.append("X", "end")
			require.Equal(r.t, []string{"a", "X"}, r.result())
		},
	},
	"BeganToReadAfterTheBackup": {
		workflow: func(ctx workflow.Context) ([]string, error) {
			awaitSignal(ctx, "read")
			return readToEnd(ctx)
		},
		before: func(r *restored) { r.begin(); r.append("a") },
		lost:   func(r *restored) { r.signal("read"); r.awaitRead(1) },
		after: func(r *restored) {
			r.append("X", "end")
			require.Equal(r.t, []string{"a", "X"}, r.result())
		},
	},
	"StartedAfterTheBackup": {
		workflow: readToEnd,
		lost:     func(r *restored) { r.begin(); r.awaitRead(0) },
		after: func(r *restored) {
			r.append("X", "end")
			require.Equal(r.t, []string{"X"}, r.result())
			require.NoError(r.t, r.replay("", readToEnd))
		},
	},
	"StartedAndReadAfterTheBackup": {
		workflow: readToEnd,
		lost:     func(r *restored) { r.begin(); r.append("b"); r.awaitRead(1) },
		after: func(r *restored) {
			r.append("X", "end")
			r.awaitFailedTask("streambed affected")
		},
		affected:   provider.AffectedWorkflow{Running: true},
		afterReset: func(r *restored) { require.Equal(r.t, []string{"X"}, r.result()) },
	},
	"PublishedLostRecords": {
		workflow: publishOnSignals("a", "b", "c"),
		before:   func(r *restored) { r.begin(); r.signal("a"); r.awaitEnd(1) },
		lost:     func(r *restored) { r.signal("b"); r.awaitEnd(2) },
		after: func(r *restored) {
			r.eventually(func() bool { return r.describe().Latest.Notices == 1 }, "readers are told of the gap")
			r.signal("c")
			r.result()
			require.Equal(r.t, []string{"a", "<gap>", "c"}, r.told())
		},
		affected: provider.AffectedWorkflow{CanReplay: true},
		afterReset: func(r *restored) {
			r.result()
			require.Equal(r.t, []string{"a", "b", "c"}, r.fold(streambed.Beginning()))
		},
	},
	"ClosedAfterTheBackup": {
		workflow:   publishOnSignals("a", "b"),
		before:     func(r *restored) { r.begin(); r.signal("a"); r.awaitEnd(1) },
		lost:       func(r *restored) { r.signal("b"); r.result(); r.awaitEnd(2) },
		after:      func(r *restored) { require.Equal(r.t, []string{"a", "<gap>"}, r.told()) },
		affected:   provider.AffectedWorkflow{CanReplay: true},
		afterReset: func(r *restored) { r.result(); require.Equal(r.t, []string{"a", "b"}, r.fold(streambed.Beginning())) },
	},
	"AnActivityWroteLostRecords": {
		workflow: func(ctx workflow.Context) ([]string, error) {
			must(tokens.Publish(ctx, "a"))
			awaitSignal(ctx, "write")
			return nil, act(ctx, false).Get(ctx, nil)
		},
		before:   func(r *restored) { r.begin(); r.awaitEnd(1) },
		lost:     func(r *restored) { r.signal("write"); r.result() },
		after:    func(r *restored) { require.Equal(r.t, []string{"a", "<gap>"}, r.told()) },
		affected: provider.AffectedWorkflow{CanReplay: true},
		afterReset: func(r *restored) {
			r.result()
			require.Equal(r.t, []string{"a", "first", "second"}, r.fold(streambed.Beginning()))
		},
	},
	"ClosesAtOnceAfterTheRestore": {
		workflow: publishOnSignals("a", "b", "c"),
		before:   func(r *restored) { r.begin(); r.signal("a"); r.awaitEnd(1) },
		lost:     func(r *restored) { r.signal("b"); r.awaitEnd(2) },
		after: func(r *restored) {
			r.signal("c")
			r.result()
			require.Equal(r.t, []string{"a", "<gap>", "c"}, r.told())
		},
		affected:   provider.AffectedWorkflow{CanReplay: true},
		afterReset: func(r *restored) { r.result() },
	},
	"StartedAfterTheBackupAndClosesSoon": {
		workflow: publishOnSignals("a", "b", "c"),
		lost:     func(r *restored) { r.begin(); r.signal("a"); r.awaitEnd(1) },
		after: func(r *restored) {
			r.signal("b")
			r.awaitEnd(1)
			r.signal("c")
			r.result()
			require.ElementsMatch(r.t, []string{"<gap>", "b", "c"}, r.told())
		},
		affected:   provider.AffectedWorkflow{CanReplay: true},
		afterReset: func(r *restored) { r.result() },
	},
	"AnActivityWroteToADeletedStream":     deletedTarget(""),
	"ANamedProducerWroteToADeletedStream": deletedTarget("named"),
	"AnActivityWroteToALostStream": {
		workflow:   writeToStandalone(""),
		before:     func(r *restored) { r.begin(); r.awaitEnd(1) },
		lost:       func(r *restored) { r.awaitWritten(); r.signal("stop"); r.result() },
		affected:   provider.AffectedWorkflow{CanReplay: true},
		afterReset: func(r *restored) { r.result() },
	},
	"Erased": {
		workflow: publishOnSignals("a"),
		before: func(r *restored) {
			r.begin()
			r.signal("a")
			r.told()
			require.NoError(r.t, second(r.streams.Store().Erase(r.ctx, streambed.EraseRequest{Owner: streambed.OwnerWorkflow, Namespace: r.taskQueue, ID: r.queue})))
		},
	},
	"ResetTwiceToOneEvent": {
		workflow: publishOnSignals("a", "b", "c"),
		before: func(r *restored) {
			r.begin()
			r.signal("a")
			r.awaitEnd(1)
			r.signal("b")
			r.awaitEnd(2)
			event := r.lastTask()
			r.resetTo("", event)
			r.awaitEnd(3)
			r.resetTo("", event)
			r.awaitEnd(4)
		},
	},
	"ACheckpointIsLost": {
		workflow: func(ctx workflow.Context) ([]string, error) {
			must(tokens.Publish(ctx, "a"))
			awaitSignal(ctx, "write")
			return nil, act(ctx, true).Get(ctx, nil)
		},
		before: func(r *restored) { r.begin(); r.awaitEnd(1) },
		lost:   func(r *restored) { r.signal("write"); r.awaitEnd(2) },
		after: func(r *restored) {
			close(gateOf(r.taskQueue))
			r.result()
			require.Equal(r.t, []string{"a", "first", "second"}, r.fold(streambed.Beginning()))
		},
	},
	"ListenedToAStreamThatWentBack": {
		workflow: func(ctx workflow.Context) (read []string, _ error) {
			must(workflow.SetQueryHandler(ctx, "read", func() ([]string, error) { return read, nil }))
			ref := provider.StreamChannel(streambed.Name{ID: workflow.GetInfo(ctx).WorkflowExecution.ID}, "")
			channel, err := provider.SubscribeChannel(ctx, ref.Name)
			for err == nil && len(read) < 2 {
				_, err = channel.Receive(ctx)
				read = append(read, "told")
			}
			return read, err
		},
		before: func(r *restored) {
			require.NoError(r.t, r.streams.Standalone(r.queue).Create(r.ctx, streambed.Policy{}))
			r.begin()
		},
		lost: func(r *restored) {
			r.appendTo(r.streams.Standalone(r.queue), tokens, "b", "c", "d")
			r.eventually(func() bool {
				var read []string
				answer, err := r.client.QueryWorkflow(r.ctx, r.queue, "", "read")
				return err == nil && answer.Get(&read) == nil && len(read) == 1
			}, "the workflow is told")
		},
		after: func(r *restored) {
			r.appendTo(r.streams.Standalone(r.queue), tokens, "X")
			// Nothing has used the workflow's own stream, so it may be this that finds its lost task.
			collect(r.t, provider.Affected(r.ctx, r.streams.Store(), r.client, provider.AffectedOptions{Namespace: r.taskQueue}))
			require.Len(r.t, r.result(), 2)
		},
	},
}

func requireRolledBack(r *restored, cursor streambed.Cursor) {
	_, err := first(tokens.Subscribe(r.ctx, r.stream(), streambed.After(cursor)))
	require.ErrorIs(r.t, err, streambed.ErrRolledBack)
}

func runScenario(ctx workflow.Context) ([]string, error) {
	return restoreScenarios[workflow.GetInfo(ctx).WorkflowExecution.ID].workflow(ctx)
}

// goBackInTime takes every scenario through one restore. They have a namespace to themselves, whose name is also their queue.
func goBackInTime(t *testing.T, machine timeMachine) {
	namespace := rand.Text()
	r := machine.start(onQueue(namespace), inNamespace(t, temporalServer, namespace, 24*time.Hour))
	// The steps together take longer than a rig's patience on a busy machine.
	ctx, cancel := context.WithTimeout(t.Context(), 4*patience)
	defer cancel()
	kept := map[string]*keptPositions{}
	step := func(name string, of func(restoreScenario) func(*restored)) {
		r.ctx = ctx
		providers.Store(namespace, r.streams)
		var steps sync.WaitGroup
		for _, id := range slices.Sorted(maps.Keys(restoreScenarios)) {
			if kept[id] == nil {
				kept[id] = new(keptPositions)
			}
			own, positions := *r, kept[id]
			if run := of(restoreScenarios[id]); run != nil {
				steps.Go(func() {
					t.Run(id+"/"+name, func(t *testing.T) {
						own.t, own.queue = t, id
						run(&restored{&own, namespace, positions})
					})
				})
			}
		}
		steps.Wait()
		require.False(t, t.Failed())
	}
	step("before", func(s restoreScenario) func(*restored) { return s.before })
	since := time.Now().Add(-time.Second)
	machine.backUp()
	step("lost", func(s restoreScenario) func(*restored) { return s.lost })
	r = machine.restore()
	step("after", func(s restoreScenario) func(*restored) { return s.after })

	affected := r.requireAffected(provider.AffectedOptions{Namespace: namespace, Since: since})
	require.ElementsMatch(t, affected, r.requireAffected(provider.AffectedOptions{Namespace: namespace}))
	for _, w := range affected {
		own := *r
		own.queue = w.ID
		(&restored{rig: &own, taskQueue: namespace}).resetTo(w.RunID, w.EventID)
	}
	step("reset", func(s restoreScenario) func(*restored) { return s.afterReset })
	require.Empty(t, collect(t, provider.Affected(r.ctx, r.streams.Store(), r.client, provider.AffectedOptions{Namespace: namespace})))
}

func (r *rig) requireAffected(options provider.AffectedOptions) []provider.AffectedWorkflow {
	want, got := map[string]provider.AffectedWorkflow{}, map[string]provider.AffectedWorkflow{}
	for id, scenario := range restoreScenarios {
		if scenario.afterReset != nil {
			want[id] = scenario.affected
		}
	}
	affected := collect(r.t, provider.Affected(r.ctx, r.streams.Store(), r.client, options))
	for _, w := range affected {
		got[w.ID] = provider.AffectedWorkflow{Running: w.Running, CanReplay: w.CanReplay}
	}
	require.Equal(r.t, want, got)
	return affected
}

func TestARestoreOfTheEmbeddedStore(t *testing.T) {
	t.Parallel()
	var r *rig
	var options []option
	var store *engine.Store
	backup := filepath.Join(t.TempDir(), "backup")
	start := func(dir string) *rig {
		store = openEmbedded(t, dir)
		opened := store
		t.Cleanup(func() { require.NoError(t, opened.Close()) })
		r = newRig(t, append(options, onStore(store))...).serve(runScenario, writeHalves)
		return r
	}
	goBackInTime(t, timeMachine{
		start:  func(given ...option) *rig { options = given; return start(t.TempDir()) },
		backUp: func() { require.NoError(t, store.Backup(r.ctx, backup)) },
		restore: func() *rig {
			r.close()
			require.NoError(t, store.Close())
			return start(backup)
		},
	})
}

// They are more than one pass of reviews has idle turns for.
func TestManyReadersThatStartedAfterTheBackupCarryOn(t *testing.T) {
	t.Parallel()
	backup, store := filepath.Join(t.TempDir(), "backup"), openEmbedded(t, t.TempDir())
	require.NoError(t, store.Backup(t.Context(), backup))
	ctx, cancel := context.WithTimeout(t.Context(), 4*patience)
	defer cancel()
	r := newRig(t, onStore(store)).serve(readToEnd)
	r.ctx = ctx
	ids := r.startMany(70)
	each := func(f func(*rig)) {
		for _, id := range ids {
			own := *r
			own.queue = id
			f(&own)
		}
	}
	each((*rig).awaitReader)
	r.close()
	require.NoError(t, store.Close())

	store = openEmbedded(t, backup)
	t.Cleanup(func() { require.NoError(t, store.Close()) })
	r = newRig(t, onStore(store), onQueue(r.queue)).serve(readToEnd)
	r.ctx = ctx
	each(func(r *rig) { r.append("X", "end") })
	each(func(r *rig) {
		require.Equal(t, []string{"X"}, result[[]string](r, r.client.GetWorkflow(r.ctx, r.queue, "")))
	})
}

func TestARestoreOfTheSharedStoreUnderALiveWorker(t *testing.T) {
	t.Parallel()
	var r *rig
	var behind *engine.Store
	var server *remote.Server
	backup := filepath.Join(t.TempDir(), "backup")
	serve := func(dir, address string) {
		behind = openEmbedded(t, dir)
		// Some connection may have been given the port for a moment.
		require.Eventually(t, func() bool {
			server, _ = remote.Serve(t.Context(), behind, address, remote.ServerOptions{})
			return server != nil
		}, patience, time.Millisecond)
	}
	stop := func() { require.NoError(t, errors.Join(server.Close(), behind.Close())) }
	serve(t.TempDir(), ":0")
	t.Cleanup(stop)
	address := server.Addr().String()
	var producer *provider.Producer[string]
	goBackInTime(t, timeMachine{
		start: func(options ...option) *rig {
			r = newRig(t, append(options, onStore(dialStore(t, address)))...).serve(runScenario, writeHalves)
			return r
		},
		backUp: func() {
			producer = r.standaloneProducer()
			require.NoError(t, behind.Backup(r.ctx, backup))
			require.NoError(t, second(producer.Append(r.ctx, "lost")))
		},
		restore: func() *rig {
			stop()
			serve(backup, address)
			r.requireProducerIsTold(producer)
			return r
		},
	})
}

func (r *rig) standaloneProducer() *provider.Producer[string] {
	stream := r.streams.Standalone("standalone")
	require.NoError(r.t, stream.Create(r.ctx, streambed.Policy{}))
	producer, err := tokens.ProducerOn(r.ctx, stream, streambed.ProducerOptions{})
	require.NoError(r.t, err)
	return producer
}

// requireProducerIsTold is for one whose last append was lost.
func (r *rig) requireProducerIsTold(producer *provider.Producer[string]) {
	require.ErrorIs(r.t, second(producer.Append(r.ctx, "next")), streambed.ErrRolledBack)
	require.NoError(r.t, second(r.standaloneProducer().Append(r.ctx, "X", "Y")))
	require.ErrorIs(r.t, second(producer.Append(r.ctx, "next")), streambed.ErrRolledBack)
}

func second[T any](_ T, err error) error { return err }
