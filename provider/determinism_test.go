package provider_test

import (
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed/provider"
)

// A replay reads further ahead than the run did, since the stream has grown. These tests check that it cannot tell.

func TestReadAheadChangesNoCancellation(t *testing.T) {
	t.Parallel()
	require.True(t, runAndReplay(newRig(t), func(ctx workflow.Context) (bool, error) {
		log, reader := watch(ctx), decisions.Reader(ctx)
		must(decisions.Publish(ctx, "first"))
		take(ctx, reader, 1)
		reading, cancel := workflow.WithCancel(ctx)
		var failure error
		workflow.Go(reading, func(ctx workflow.Context) { _, failure = reader.Next(ctx) })
		must(tokens.Publish(ctx, "another topic"))
		must(workflow.Await(ctx, func() bool { return log.EndOffset() == 2 }))
		cancel()
		must(workflow.Await(ctx, func() bool { return failure != nil }))
		return errors.Is(failure, workflow.ErrCanceled), nil
	}))
}

func TestReadAheadChangesNoScheduling(t *testing.T) {
	t.Parallel()
	var selected atomic.Bool
	wf := func(ctx workflow.Context) error {
		// Which task starts this timer depends on how many rounds the SDK gives the coroutines.
		flag := false
		workflow.Go(ctx, func(ctx workflow.Context) {
			must(workflow.Await(ctx, func() bool { return flag }))
			workflow.NewTimer(ctx, time.Hour)
		})
		rare := decisions.Reader(ctx)
		must(decisions.Publish(ctx, "first"))
		take(ctx, rare, 1)
		workflow.Go(ctx, func(ctx workflow.Context) { _, _ = rare.Next(ctx) })
		workflow.Go(ctx, func(ctx workflow.Context) {
			selector := workflow.NewSelector(ctx)
			tokens.Reader(ctx).AddToSelector(ctx, selector, func(provider.Record[string], error) {
				flag = true
				selected.Store(true)
				awaitSignal(ctx, "never")
			})
			must(tokens.Publish(ctx, "another topic"))
			selector.Select(ctx)
		})
		return idle(ctx)
	}
	r := newRig(t).serve(wf)
	run := r.start()
	r.eventually(func() bool { return selected.Load() && r.count(enumspb.EVENT_TYPE_WORKFLOW_TASK_COMPLETED) == 3 }, "the second wake is handled")
	r.signal("stop")
	require.NoError(t, run.Get(r.ctx, nil))
	require.NoError(t, r.replay("", wf))
}

func TestSelectorThatKeepsUpPassesAYield(t *testing.T) {
	t.Parallel()
	for _, backlog := range []int{1023, 1024, 1025} {
		r := newRig(t)
		r.append(numbered("t", backlog)...)
		require.Equal(t, "last", runAndReplay(r, func(ctx workflow.Context) (last string, _ error) {
			selector := workflow.NewSelector(ctx)
			tokens.Reader(ctx).AddToSelector(ctx, selector, func(record provider.Record[string], _ error) {
				if last = record.Value; last == fmt.Sprint("t", backlog-1) {
					must(tokens.Publish(ctx, "last"))
				}
			})
			for range backlog + 1 {
				selector.Select(ctx)
			}
			return last, nil
		}))
	}
}

// distant takes as long to decode as a call to a service.
type distant struct{ converter.PayloadCodec }

func (d distant) Decode(payloads []*commonpb.Payload) ([]*commonpb.Payload, error) {
	time.Sleep(3 * time.Millisecond)
	return d.PayloadCodec.Decode(payloads)
}

func TestSlowCodecIsNoDeadlock(t *testing.T) {
	t.Parallel()
	r := newRig(t, withCodec(distant{sealing{}}))
	sent := numbered("t", 500)
	r.append(sent...)
	r.serve(func(ctx workflow.Context) ([]string, error) { return take(ctx, tokens.Reader(ctx), len(sent)), nil })
	require.Equal(t, sent, result[[]string](r, r.start()))
}
