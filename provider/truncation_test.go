package provider_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
)

// appendApart writes each value as a segment of its own, too large to be merged.
func (r *rig) appendApart(values ...string) {
	for _, value := range values {
		r.append(value + strings.Repeat(" ", 10<<10))
	}
}

// onDisk returns the offsets that reclaim has left, below the base or not.
func (r *rig) onDisk(id streambed.StreamID) (offsets []int64) {
	require.NoError(r.t, r.store.Tidy(r.ctx))
	info, err := r.store.Describe(r.ctx, id)
	require.NoError(r.t, err)
	for offset := range info.End {
		_, err := r.store.Read(r.ctx, streambed.ReadRequest{Stream: id, Start: streambed.At(offset), Pinned: true, Limit: 1})
		if !errors.As(err, new(*streambed.TruncatedError)) {
			require.NoError(r.t, err)
			offsets = append(offsets, offset)
		}
	}
	return offsets
}

func TestReplayAfterTruncation(t *testing.T) {
	t.Parallel()
	var replayed []string
	wf := func(ctx workflow.Context) error {
		reader := tokens.Reader(ctx, streambed.Last(2))
		replayed = strings.Fields(strings.Join(take(ctx, reader, 2), ""))
		reader.Close()
		must(workflow.SetQueryHandler(ctx, "read", func() ([]string, error) { return replayed, nil }))
		return idle(ctx)
	}
	r := newRig(t)
	r.appendApart("before", "before", "read", "too")
	run := r.serve(wf).start()
	r.awaitRead(2)
	r.eventually(func() bool { return r.describe().Watcher == "" }, "the reader closes")
	r.appendApart("after", "after", "retained")
	require.NoError(t, r.stream().Truncate(r.ctx, 6))

	id := r.describe().ID
	require.Len(t, showAll(t, r.stream().Snapshot(r.ctx, streambed.Beginning())), 1, "readers lose the records at once")
	require.Equal(t, []int64{2, 3, 6}, r.onDisk(id), "the disk keeps what History read, and no more")

	r.close()
	r = newRig(t, inDir(r.dir), onQueue(r.queue)).serve(wf)
	r.signal("stop")
	require.NoError(t, run.Get(r.ctx, nil))
	r.stopWorkers()
	require.Equal(t, []int64{2, 3, 6}, r.onDisk(id))
	replayed = nil
	require.NoError(t, r.replay("", wf))
	require.Equal(t, []string{"read", "too"}, replayed)
}

func TestOvertakenOutsideReader(t *testing.T) {
	t.Parallel()
	r := newLiveRig(t)
	r.serve(func(ctx workflow.Context) error {
		must(tokens.Publish(ctx, "seen"))
		awaitSignal(ctx, "go")
		must(provider.SetPolicy(ctx, streambed.Policy{MaxRecords: 1}))
		return errors.Join(tokens.Publish(ctx, "missed"), tokens.Publish(ctx, "missed"), tokens.Publish(ctx, "kept"))
	}).start()
	seen, err := first(tokens.Subscribe(r.ctx, r.stream()))
	require.NoError(t, err)
	strict, skipping := r.subscribe(r.stream(), streambed.Beginning()), r.subscribe(r.stream(), streambed.Beginning().SkipTruncated())
	r.signal("go")

	got, err := strict()
	require.Equal(t, []string{"seen"}, got)
	require.Equal(t, &streambed.TruncatedError{Offset: 1, Base: 3}, err, "a reader that was waiting")
	r.ends(skipping, "seen", "<gap>", "kept")

	_, err = first(tokens.Subscribe(r.ctx, r.stream(), streambed.After(seen.Cursor)))
	require.Equal(t, &streambed.TruncatedError{Offset: 1, Base: 3}, err, "a reader that resumes")
	records := collect(t, tokens.Subscribe(r.ctx, r.stream(), streambed.After(seen.Cursor).SkipTruncated()))
	require.Equal(t, []int64{1, 3}, []int64{records[0].From, records[0].Offset})
	require.Equal(t, []string{"kept"}, shown(collect(t, tokens.Subscribe(r.ctx, r.stream(), streambed.After(records[0].Cursor)))))
}

func TestOvertakenWorkflowReader(t *testing.T) {
	t.Parallel()
	for _, skip := range []bool{false, true} {
		r := newRig(t)
		r.append("a", "b", "c", "d")
		got := runAndReplay(r, func(ctx workflow.Context) (got []string, _ error) {
			read := func(reader *provider.Reader[string], n int) {
				for range n {
					record, err := reader.Next(ctx)
					if err != nil {
						got = append(got, errorType(err))
						return
					}
					got = append(got, fmt.Sprint(show(record), record.From, record.Offset))
				}
			}
			start := streambed.At(0)
			start.Skip = skip
			reader := tokens.Reader(ctx, start)
			read(reader, 1)
			// The run has been shown b and c when a client truncates them.
			must(act(ctx).Get(ctx, nil))
			read(reader, 2)
			if skip {
				reader.Close() // One that has failed makes way by itself.
			}
			read(tokens.Reader(ctx, start), 2)
			return got, nil
		}, func(ctx context.Context) error {
			return errors.Join(r.stream().Truncate(ctx, 3), sendAll(ctx, nil))
		})
		if skip {
			require.Equal(t, []string{"a0 0", "<gap>1 3", "d0 3", "<gap>0 3", "d0 3"}, got)
		} else {
			require.Equal(t, []string{"a0 0", "TruncatedOffset 3", "TruncatedOffset 3"}, got)
		}
	}
}

func TestTruncatingOtherTopicsOvertakesNoWorkflowReader(t *testing.T) {
	t.Parallel()
	got := runAndReplay(newRig(t), func(ctx workflow.Context) ([]string, error) {
		must(provider.SetPolicy(ctx, streambed.Policy{MaxRecords: 5}))
		reader := decisions.Reader(ctx)
		must(act(ctx, numbered("t", 100)).Get(ctx, nil))
		must(decisions.Publish(ctx, "rare"))
		return take(ctx, reader, 1), nil
	}, sendAll)
	require.Equal(t, []string{"rare"}, got)
}

func TestTruncateCommitsWithItsTask(t *testing.T) {
	t.Parallel()
	var attempts atomic.Int32
	r := newRig(t)
	r.append("a", "b", "c")
	r.serve(func(ctx workflow.Context) error {
		log := watch(ctx)
		if attempts.Add(1) == 1 {
			must(errors.Join(log.Truncate(ctx, 3), provider.SetPolicy(ctx, streambed.Policy{MaxRecords: 1})))
			panic("this task fails")
		}
		return log.Truncate(ctx, 1)
	})
	require.NoError(t, r.start().Get(r.ctx, nil))
	require.Equal(t, []string{"b", "c"}, r.all(streambed.Beginning()))
}

func TestPolicyNeedsNoWatching(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		policy streambed.Policy
		base   int64
	}{
		"records": {streambed.Policy{MaxRecords: 3}, 7},
		"bytes":   {streambed.Policy{MaxBytes: 4*28 + 27}, 6},
		"age":     {streambed.Policy{MaxAge: time.Second}, 10},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t).serve(func(ctx workflow.Context) error {
				if provider.SetPolicy(ctx, streambed.Policy{MaxAge: -1}) == nil {
					return errors.New("a negative limit was taken")
				}
				must(provider.SetPolicy(ctx, test.policy))
				for range 10 {
					must(tokens.Publish(ctx, rand.Text()))
				}
				return idle(ctx)
			})
			r.start()
			r.eventually(func() bool { return r.describe().Base == test.base }, "the policy truncates")
			require.Zero(t, r.count(enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_SIGNALED))
		})
	}
}
