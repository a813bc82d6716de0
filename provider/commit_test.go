package provider_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider"
)

func TestFailedTaskPublishesNothing(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]struct {
		// code runs in the task's first attempt, and network carries that attempt's completion.
		code    func(workflow.Context)
		network func(r *rig, send func() error) error
		// evidence is how History ends the first attempt; accepted is the attempt that the server took.
		evidence string
		accepted int
	}{
		"panic": {code: func(workflow.Context) { panic("first attempt") }, evidence: "first attempt", accepted: 2},
		"rejected command": {evidence: "BAD_SEARCH_ATTRIBUTES", accepted: 2, code: func(ctx workflow.Context) {
			must(workflow.UpsertTypedSearchAttributes(ctx, temporal.NewSearchAttributeKeyKeyword("Unregistered").ValueSet("x")))
		}},
		"signal races completion": {evidence: "UNHANDLED_COMMAND", accepted: 2, network: func(r *rig, send func() error) error {
			return errors.Join(r.client.SignalWorkflow(r.ctx, r.queue, "", "race", nil), send())
		}},
		"task timeout": {evidence: "WORKFLOW_TASK_TIMED_OUT", accepted: 2, network: func(r *rig, send func() error) error {
			r.awaitEvent(enumspb.EVENT_TYPE_WORKFLOW_TASK_TIMED_OUT, "")
			return send()
		}},
		"lost response": {evidence: "WORKFLOW_TASK_COMPLETED", accepted: 1, network: func(_ *rig, send func() error) error {
			must(send())
			return status.Error(codes.Unavailable, "the response was lost")
		}},
		"lost request": {evidence: "WORKFLOW_TASK_COMPLETED", accepted: 1, network: func(*rig, func() error) error {
			return status.Error(codes.Unavailable, "the request was lost")
		}},
		"request given up": {evidence: "WORKFLOW_TASK_FAILED|WORKFLOW_TASK_TIMED_OUT", accepted: 2, network: func(*rig, func() error) error {
			return status.Error(codes.PermissionDenied, "the SDK does not retry this")
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var attempts atomic.Int32
			var armed, fired atomic.Bool
			var r *rig
			s := theSubject()
			r = newRig(t, withNetwork(func(_ *completion, send func() error) error {
				if fault.network != nil && armed.Swap(false) {
					fired.Store(true)
					return fault.network(r, send)
				}
				return send()
			}))
			r.serve(func(ctx workflow.Context) error {
				s.publish(ctx, tokens, "before")
				nextTask(ctx)
				attempt := attempts.Add(1)
				s.publish(ctx, tokens, fmt.Sprint("token ", attempt))
				s.publish(ctx, decisions, fmt.Sprint("decision ", attempt))
				if armed.Store(attempt == 1); attempt == 1 && fault.code != nil {
					armed.Store(false)
					fired.Store(true)
					fault.code(ctx)
				}
				return nil
			})
			run := r.startWith(client.StartWorkflowOptions{WorkflowTaskTimeout: 4 * time.Second})
			live := make(chan []provider.Record[string], 1)
			go func() {
				var records []provider.Record[string]
				for record, err := range tokens.Subscribe(r.ctx, r.stream()) {
					assert.NoError(t, err)
					records = append(records, record)
				}
				live <- records
			}()
			require.NoError(t, run.Get(r.ctx, nil))

			require.True(t, fired.Load(), "the fault never happened")
			require.Regexp(t, fault.evidence, endOfTask(r.history(""), 2))
			require.EqualValues(t, fault.accepted, attempts.Load())
			want := []string{"before", fmt.Sprint("token ", fault.accepted), fmt.Sprint("decision ", fault.accepted)}
			require.Equal(t, want, s.all(r), "readers see other than the accepted tasks' records")
			require.Equal(t, want[:2], shown(<-live), "a reader that was there all along")
			require.Empty(t, r.describe().Stages)
		})
	}
}

// endOfTask returns, as text, the event after the nth WorkflowTaskStarted.
func endOfTask(history *historypb.History, nth int) string {
	events := history.GetEvents()
	for i, event := range events {
		if event.GetEventType() != enumspb.EVENT_TYPE_WORKFLOW_TASK_STARTED {
			continue
		}
		if nth--; nth == 0 {
			return events[i+1].String()
		}
	}
	return "there is no such task"
}

// holdPromotion keeps every promotion back until released.
type holdPromotion struct {
	protocol.Store
	released chan struct{}
}

func (h holdPromotion) Promote(ctx context.Context, id streambed.StreamID, task streambed.Task) (protocol.Receipt, error) {
	select {
	case <-h.released:
		return h.Store.Promote(ctx, id, task)
	case <-ctx.Done():
		return protocol.Receipt{}, ctx.Err()
	}
}

func holding(released chan struct{}) option {
	return withStore(func(s protocol.Store) protocol.Store { return holdPromotion{s, released} })
}

func TestPublishPrecedesActivity(t *testing.T) {
	t.Parallel()
	released, began, appended := make(chan struct{}), make(chan struct{}), make(chan struct{})
	// An eager activity would come with the response, and so only after the promotion.
	r := newRig(t, holding(released), withWorker(worker.Options{DisableEagerActivities: true}))
	r.serve(func(ctx workflow.Context) error {
		must(decisions.Publish(ctx, "cause"))
		return act(ctx).Get(ctx, nil)
	}, func(ctx context.Context) error {
		close(began)
		defer close(appended)
		p, err := tokens.Producer(ctx)
		if err == nil {
			_, err = p.Append(ctx, "effect")
		}
		return err
	})
	run := r.start()

	<-began
	select {
	case <-appended:
		require.Fail(t, "the activity appended while its task was not promoted")
	case <-time.After(time.Second):
	}
	close(released)
	require.NoError(t, run.Get(r.ctx, nil))
	require.Equal(t, []string{"cause", "effect"}, r.all(streambed.Beginning()))
}

func TestResultFollowsItsRecords(t *testing.T) {
	t.Parallel()
	released := make(chan struct{})
	r := newRig(t, holding(released)).serve(func(ctx workflow.Context) error {
		must(workflow.SetUpdateHandler(ctx, "say", tokens.Publish))
		return idle(ctx)
	})
	r.start()
	update, err := r.client.UpdateWorkflow(r.ctx, client.UpdateWorkflowOptions{
		WorkflowID: r.queue, UpdateName: "say", Args: []any{"said"}, WaitForStage: client.WorkflowUpdateStageCompleted,
	})
	require.NoError(t, err)
	require.NoError(t, update.Get(r.ctx, nil))

	time.AfterFunc(500*time.Millisecond, func() { close(released) })
	latest, err := r.stream().Latest(r.ctx)
	require.NoError(t, err)
	require.EqualValues(t, 1, latest.Offset, "a client that has the update's result must find its record")
}

func TestHistoryDoesNotGrowWithRecords(t *testing.T) {
	t.Parallel()
	measure := func(records, size int) (events, bytes int) {
		r := newRig(t, withWorker(worker.Options{DeadlockDetectionTimeout: patience})).serve(func(ctx workflow.Context) error {
			for range 3 {
				for range records {
					must(tokens.Publish(ctx, strings.Repeat("x", size)))
				}
				nextTask(ctx)
			}
			return nil
		})
		require.NoError(t, r.start().Get(r.ctx, nil))
		require.EqualValues(t, 3*records, r.describe().End)
		history := r.history("")
		return len(history.GetEvents()), proto.Size(history)
	}
	plainEvents, _ := measure(0, 0)
	fewEvents, fewBytes := measure(1, 1)
	manyEvents, manyBytes := measure(5000, 1000)
	require.Equal(t, plainEvents, fewEvents)
	require.Equal(t, plainEvents, manyEvents)
	require.InDelta(t, fewBytes, manyBytes, 64, "only timestamps may differ in size")
}

func TestAddingPublishKeepsReplay(t *testing.T) {
	t.Parallel()
	version := func(publish bool) func(workflow.Context) error {
		return func(ctx workflow.Context) error {
			for _, step := range []string{"first", "second"} {
				if publish {
					must(tokens.Publish(ctx, step))
				}
				nextTask(ctx)
				awaitSignal(ctx, step)
			}
			return nil
		}
	}
	// The run begins before its program has the plugin at all.
	r := newRig(t)
	old := serve(t, dial(t, clientOptions()), r.queue, worker.Options{}, version(false))
	run := r.start()
	r.eventually(func() bool { return r.count(enumspb.EVENT_TYPE_WORKFLOW_TASK_COMPLETED) == 2 }, "the old code waits for its signal")
	old.Stop()

	r.serve(version(true))
	r.signal("first")
	r.signal("second")
	require.NoError(t, run.Get(r.ctx, nil))
	require.Zero(t, r.count(enumspb.EVENT_TYPE_WORKFLOW_TASK_FAILED))
	require.Equal(t, []string{"second"}, r.all(streambed.Beginning()))
	require.NoError(t, r.replay("", version(true)))
	require.NoError(t, r.replay("", version(false)))
}
