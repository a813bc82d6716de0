package provider_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
)

func TestSubscribersSkipSupersededRecordsOnEveryPage(t *testing.T) {
	t.Parallel()
	r := newRig(t).serve(func(ctx workflow.Context) error {
		awaitSignal(ctx, "end")
		return nil
	})
	run := r.start()
	write := func(producer string, attempt int64, values ...string) {
		p := r.producer(streambed.ProducerOptions{ID: producer, Attempt: attempt})
		for batch := range slices.Chunk(values, 1000) {
			_, err := p.Append(r.ctx, batch...)
			require.NoError(t, err)
		}
	}
	long := numbered("a", streambed.MaxPageRecords+10)
	write("long", 1, long...)
	write("short", 1, "draft")
	write("short", 2, "final")
	start := streambed.Beginning().SkipSuperseded()
	require.Equal(t, append(slices.Clone(long), "final"), showAll(t, r.stream().Snapshot(r.ctx, start)))

	// A retry between a snapshot's pages must not leave it with half of the attempt before.
	count := 0
	for _, err := range r.stream().Snapshot(r.ctx, start) {
		require.NoError(t, err)
		if count++; count == 1 {
			write("other", 1, "later")
			write("long", 2, "again")
		}
	}
	require.Equal(t, len(long)+1, count)

	r.signal("end")
	require.NoError(t, run.Get(r.ctx, nil))
	require.Equal(t, []string{"final", "later", "again"}, shown(collect(t, tokens.Subscribe(r.ctx, r.stream(), start))))
}

func TestOneRunSkipsNothingBecauseOfTheNext(t *testing.T) {
	t.Parallel()
	r := newRig(t).serve(func(ctx workflow.Context) error {
		if workflow.GetInfo(ctx).Attempt == 1 {
			return errors.Join(tokens.Publish(ctx, "a"), tokens.Publish(ctx, "b"), errors.New("try again"))
		}
		return tokens.Publish(ctx, "c")
	})
	run := r.startWith(client.StartWorkflowOptions{RetryPolicy: &temporal.RetryPolicy{InitialInterval: time.Millisecond}})
	firstRun := run.GetRunID()
	require.NoError(t, run.Get(r.ctx, nil))
	start := streambed.Beginning().SkipSuperseded()
	require.Equal(t, []string{"c"}, r.all(start))
	require.Equal(t, []string{"a", "b"}, showAll(t, r.stream().OnlyRun(firstRun).Subscribe(r.ctx, start)))
}
