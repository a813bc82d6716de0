package provider_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed/provider"
)

func sayTwo(ctx context.Context) error { return sendAll(ctx, []string{"a", "b"}) }

// A run that gets an activity's result has been shown its records, so the reader's case is ready.
func TestASelectorIsReadyAfterAnActivitysResult(t *testing.T) {
	require.Equal(t, []string{"a", "b"}, runAndReplay(newRig(t, withoutWakes()), func(ctx workflow.Context) (got []string, _ error) {
		selector := workflow.NewSelector(ctx)
		tokens.Reader(ctx).AddToSelector(ctx, selector, func(record provider.Record[string], _ error) { got = append(got, record.Value) })
		must(act(ctx).Get(ctx, nil))
		for selector.HasPending() {
			selector.Select(ctx)
		}
		return got, nil
	}, sayTwo))
}

// The loop is busy with one record when the rest arrive with the result.
func TestACallbackThatBlocksMissesNoRecord(t *testing.T) {
	r := newRig(t, withoutWakes())
	r.append("first")
	r.serve(func(ctx workflow.Context) (got []string, _ error) {
		selector, done := workflow.NewSelector(ctx), false
		reply := act(ctx)
		tokens.Reader(ctx).AddToSelector(ctx, selector, func(record provider.Record[string], _ error) {
			got = append(got, record.Value)
			// It stands for any work on the record that ends in the task that brings the result.
			must(reply.Get(ctx, nil))
		})
		selector.AddFuture(reply, func(workflow.Future) { done = true })
		for !done {
			selector.Select(ctx)
		}
		return got, nil
	}, sayTwo)
	require.Equal(t, []string{"first", "a", "b"}, result[[]string](r, r.start()))
}

func TestANestedSelectTakesRecordsBeforeTheResult(t *testing.T) {
	require.Equal(t, []string{"a", "b"}, runAndReplay(newRig(t, withoutWakes()), func(ctx workflow.Context) (got []string, _ error) {
		keep := func(record provider.Record[string], _ error) { got = append(got, record.Value) }
		outer := workflow.NewSelector(ctx)
		tokens.Reader(ctx).AddToSelector(ctx, outer, keep)
		outer.AddFuture(workflow.NewTimer(ctx, time.Millisecond), func(workflow.Future) {
			inner, done := workflow.NewSelector(ctx), false
			tokens.Reader(ctx).AddToSelector(ctx, inner, keep)
			inner.AddFuture(act(ctx), func(workflow.Future) { done = true })
			for !done {
				inner.Select(ctx)
			}
		})
		outer.Select(ctx)
		return got, nil
	}, sayTwo))
}

func TestABlockedSelectStillTakesASendAsync(t *testing.T) {
	require.Equal(t, "poked", runAndReplay(newRig(t), func(ctx workflow.Context) (got string, _ error) {
		poke := workflow.NewChannel(ctx)
		workflow.Go(ctx, func(ctx workflow.Context) {
			nextTask(ctx)
			poke.SendAsync(true)
		})
		selector := workflow.NewSelector(ctx)
		tokens.Reader(ctx).AddToSelector(ctx, selector, func(provider.Record[string], error) {})
		selector.AddReceive(poke, func(workflow.ReceiveChannel, bool) { got = "poked" })
		selector.AddFuture(workflow.NewTimer(ctx, 4*time.Second), func(workflow.Future) { got = "never poked" })
		selector.Select(ctx)
		return got, nil
	}))
}

func TestABlockedSelectTakesTheFirstEvent(t *testing.T) {
	wf := func(ctx workflow.Context) (got string, _ error) {
		selector := workflow.NewSelector(ctx)
		tokens.Reader(ctx).AddToSelector(ctx, selector, func(provider.Record[string], error) {})
		selector.AddFuture(workflow.NewTimer(ctx, 4*time.Second), func(workflow.Future) { got = "timed out" })
		selector.AddReceive(workflow.GetSignalChannel(ctx, "approve"), func(workflow.ReceiveChannel, bool) { got = "approved" })
		selector.Select(ctx)
		return got, nil
	}
	r := newRig(t).serve(wf)
	run := r.start()
	r.awaitEvent(enumspb.EVENT_TYPE_TIMER_STARTED, "")
	r.stopWorkers()
	r.signal("approve")
	require.Zero(t, r.count(enumspb.EVENT_TYPE_TIMER_FIRED), "the approval came in time")
	r.awaitEvent(enumspb.EVENT_TYPE_TIMER_FIRED, "")
	require.Equal(t, "approved", result[string](r.serve(wf), run))
}
