package provider_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
)

// mixed notes what it sees, and in which task, between local activities, heartbeats, updates and side effects.
func mixed(ctx workflow.Context) (seen []string, _ error) {
	note := func(what ...any) {
		seen = append(seen, fmt.Sprintln(workflow.GetInfo(ctx).GetCurrentHistoryLength(), what))
	}
	log, done := watch(ctx), false
	must(workflow.SetUpdateHandlerWithOptions(ctx, "u", func(workflow.Context, bool) error {
		note("update", log.EndOffset())
		return nil
	}, workflow.UpdateHandlerOptions{Validator: func(_ workflow.Context, ok bool) error {
		if log.EndOffset(); !ok {
			return errors.New("refused")
		}
		return nil
	}}))
	workflow.Go(ctx, func(ctx workflow.Context) {
		selector := workflow.NewSelector(ctx)
		tokens.Reader(ctx).Pace(time.Millisecond).AddToSelector(ctx, selector, func(r provider.Record[string], _ error) { note("token", r.Value) })
		decisions.RecordedReader(ctx).AddToSelector(ctx, selector, func(r provider.Record[string], _ error) { note("decision", r.Value) })
		for !done {
			selector.Select(ctx)
		}
	})
	local := workflow.WithLocalActivityOptions(ctx, workflow.LocalActivityOptions{StartToCloseTimeout: patience})
	for i := range 12 {
		pause := 20 * time.Millisecond
		if i == 5 {
			pause = 4 * time.Second
		}
		work := workflow.ExecuteLocalActivity(local, func(ctx context.Context) error {
			time.Sleep(pause)
			return sendAll(ctx, []string{fmt.Sprint("local", i)})
		})
		other := provider.NewTopic[string]("other").Reader(ctx, streambed.Last(1))
		for record, err := range other.Until(ctx, work) {
			must(err)
			note("other", record.Value)
		}
		other.Close()
		workflow.SideEffect(ctx, func(workflow.Context) any { return log.EndOffset() })
		must(decisions.Publish(ctx, fmt.Sprint(i)))
		must(provider.NewTopic[string]("other").Publish(ctx, fmt.Sprint(i)))
		if note("end", log.EndOffset()); i%3 == 0 {
			must(log.Flush(ctx))
		} else if i%3 == 1 {
			must(workflow.Sleep(ctx, 200*time.Millisecond))
		}
	}
	done = true
	return seen, nil
}

func TestAMixedRunReplays(t *testing.T) {
	r := newRig(t, withWorker(worker.Options{DeadlockDetectionTimeout: patience})).serve(mixed)
	run, p := r.startWith(client.StartWorkflowOptions{WorkflowTaskTimeout: 3 * time.Second}), r.producer(streambed.ProducerOptions{})
	ctx, stop := context.WithCancel(r.ctx)
	var noise sync.WaitGroup
	for _, f := range []func(){
		func() { _, _ = p.Append(ctx, "x") },
		func() {
			_, _ = r.client.UpdateWorkflow(ctx, client.UpdateWorkflowOptions{WorkflowID: r.queue, UpdateName: "u", Args: []any{rand.N(3) == 0}, WaitForStage: client.WorkflowUpdateStageAccepted})
		},
	} {
		noise.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(rand.N(300 * time.Millisecond)) {
				f()
			}
		})
	}
	live := result[[]string](r, run)
	stop()
	noise.Wait()
	var replayed []string
	require.NoError(t, r.replay("", func(ctx workflow.Context) (_ []string, err error) {
		replayed, err = mixed(ctx)
		return replayed, err
	}))
	require.Equal(t, live, replayed)
}

func TestAMixedRunReplaysWithNoCache(t *testing.T) {
	if uncached(t) {
		TestAMixedRunReplays(t)
	}
}
