package provider_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider"
)

func take(ctx workflow.Context, reader *provider.Reader[string], n int) (read []string) {
	for range n {
		record, err := reader.Next(ctx)
		must(err)
		read = append(read, show(record))
	}
	return read
}

// runAndReplay returns the workflow's result, having checked that a replay gets the same.
func runAndReplay[T any](r *rig, wf func(workflow.Context) (T, error), act ...any) T {
	r.t.Helper()
	value := result[T](r, r.serve(wf, act...).start())
	var replayed T
	require.NoError(r.t, r.replay("", func(ctx workflow.Context) (_ T, err error) {
		replayed, err = wf(ctx)
		return replayed, err
	}))
	require.Equal(r.t, value, replayed)
	return value
}

func TestReaderStarts(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	afterA := r.append("a")
	r.append("b", "c")
	got := runAndReplay(r, func(ctx workflow.Context) (map[string][]string, error) {
		got := map[string][]string{}
		read := func(name string, n int, start ...streambed.Start) {
			reader := tokens.Reader(ctx, start...)
			defer reader.Close()
			must(decisions.Publish(ctx, "another topic"))
			must(tokens.Publish(ctx, name))
			got[name] = take(ctx, reader, n)
		}
		read("beginning", 4)
		read("after", 4, streambed.After(afterA))
		must(tokens.Publish(ctx, "before opening"))
		read("end", 1, streambed.End())
		must(tokens.Publish(ctx, "same task"))
		read("last", 4, streambed.Last(3))
		return got, nil
	})
	require.Equal(t, map[string][]string{
		"beginning": {"a", "b", "c", "beginning"},
		"after":     {"b", "c", "beginning", "after"},
		"end":       {"end"},
		"last":      {"before opening", "end", "same task", "last"},
	}, got)
}

func TestReadersShareUntilClosed(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.append("a", "b", "c")
	got := runAndReplay(r, func(ctx workflow.Context) (got []string, _ error) {
		one, two := tokens.Reader(ctx, streambed.Beginning()), tokens.Reader(ctx)
		got = append(take(ctx, one, 1), take(ctx, two, 1)...)
		cursor := one.Cursor()
		two.Close()
		_, err := one.Next(ctx)
		got = append(got, fmt.Sprint(errors.Is(err, provider.ErrReaderClosed)))
		for _, err := range one.Records(ctx) {
			got = append(got, fmt.Sprint("a closed reader yielded ", err))
		}
		fresh := tokens.Reader(ctx, streambed.Beginning())
		one.Close()
		got = append(got, take(ctx, fresh, 1)...)
		fresh.Close()
		return append(got, take(ctx, tokens.Reader(ctx, streambed.After(cursor)), 1)...), nil
	})
	require.Equal(t, []string{"a", "b", "true", "a", "c"}, got)
}

func TestReaderCancellationLosesNothing(t *testing.T) {
	t.Parallel()
	got := runAndReplay(newRig(t), func(ctx workflow.Context) (got []string, _ error) {
		reader := tokens.Reader(ctx)
		waiting, cancel := workflow.WithCancel(ctx)
		workflow.Go(ctx, func(ctx workflow.Context) {
			nextTask(ctx)
			cancel()
		})
		_, err := reader.Next(waiting)
		got = append(got, fmt.Sprint("waiting: ", temporal.IsCanceledError(err)))
		must(errors.Join(tokens.Publish(ctx, "a"), tokens.Publish(ctx, "b"), tokens.Finish(ctx)))
		got = append(got, take(ctx, reader, 1)...)
		_, err = first(reader.Values(waiting))
		got = append(got, fmt.Sprint("ready: ", temporal.IsCanceledError(err)))
		return append(got, take(ctx, reader, 2)...), nil
	})
	require.Equal(t, []string{"waiting: true", "a", "ready: true", "b", "<finish>"}, got)
}

func TestReaderInSelector(t *testing.T) {
	t.Parallel()
	want := numbered("t", 300)
	got := runAndReplay(newRig(t), func(ctx workflow.Context) (got []string, _ error) {
		selector, done := workflow.NewSelector(ctx), false
		// A case that is ready first must not cost the reader's case a record.
		noise := workflow.NewBufferedChannel(ctx, 1)
		selector.AddReceive(noise, func(c workflow.ReceiveChannel, _ bool) { c.Receive(ctx, nil) })
		tokens.Reader(ctx).AddToSelector(ctx, selector, func(record provider.Record[string], err error) {
			must(err)
			got = append(got, record.Value)
			noise.SendAsync(true)
		})
		selector.AddFuture(act(ctx), func(f workflow.Future) {
			must(f.Get(ctx, nil))
			done = true
		})
		for !done || selector.HasPending() {
			selector.Select(ctx)
		}
		return got, nil
	}, func(ctx context.Context) error {
		for i := 0; i < len(want); i += 100 {
			time.Sleep(50 * time.Millisecond)
			if err := sendAll(ctx, want[i:i+100]); err != nil {
				return err
			}
		}
		return nil
	})
	require.Equal(t, want, got)
}

func TestReaderErrors(t *testing.T) {
	t.Parallel()
	foreign := newRig(t).append("elsewhere")
	r := newRig(t)
	end := r.append("truncated", "text")
	numbers, err := provider.NewTopic[int]("tokens").ProducerOn(r.ctx, r.stream(), streambed.ProducerOptions{})
	require.NoError(t, err)
	_, err = numbers.Append(r.ctx, 7)
	require.NoError(t, err)
	r.append("more text")
	require.NoError(t, r.store.Truncate(r.ctx, end.Stream, 1))

	got := runAndReplay(r, func(ctx workflow.Context) (got []bool, _ error) {
		failure := func(start ...streambed.Start) error {
			reader := tokens.Reader(ctx, start...)
			defer reader.Close()
			_, err := reader.Next(ctx)
			return err
		}
		got = append(got,
			errors.Is(failure(streambed.After(foreign)), streambed.ErrForeignCursor),
			errors.As(failure(streambed.At(0)), new(*streambed.TruncatedError)),
			errors.As(failure(streambed.At(99)), new(*streambed.BeyondEndError)),
			errors.Is(failure(streambed.Last(-1)), streambed.ErrInvalid),
			errors.Is(failure(streambed.Beginning().SkipSuperseded()), streambed.ErrInvalid),
			errors.Is(failure(streambed.End(), streambed.End()), streambed.ErrInvalid))
		for value, err := range tokens.Reader(ctx).Values(ctx) {
			bad, _ := errors.AsType[*provider.DecodeError](err)
			if got = append(got, err == nil || bad.Offset == 2); value == "more text" {
				break
			}
		}
		return got, nil
	})
	require.Equal(t, []bool{true, true, true, true, true, true, true, true, true}, got)
}

func TestResumeGoesOnWithinARun(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.append("a", "b", "c")
	require.Equal(t, []string{"a", "b", "c"}, runAndReplay(r, func(ctx workflow.Context) (read []string, _ error) {
		for _, n := range []int{0, 1, 0, 2} {
			reader := tokens.Reader(ctx, provider.Resume())
			read = append(read, take(ctx, reader, n)...)
			reader.Close()
		}
		return read, nil
	}))
}

// slowReads fails reads while broken, and otherwise takes longer than the deadlock detector allows.
type slowReads struct {
	protocol.Store
	broken *atomic.Bool
}

func (s slowReads) Read(ctx context.Context, req streambed.ReadRequest) (streambed.Page, error) {
	if s.broken.Swap(false) {
		return streambed.Page{}, errors.New("the disk is away")
	}
	time.Sleep(1500 * time.Millisecond)
	return s.Store.Read(ctx, req)
}

func TestStoreTroubleFailsOnlyTheTask(t *testing.T) {
	t.Parallel()
	var broken atomic.Bool
	broken.Store(true)
	r := newRig(t, withWorker(worker.Options{WorkflowPanicPolicy: worker.FailWorkflow}),
		withStore(func(s protocol.Store) protocol.Store { return slowReads{s, &broken} }))
	r.append("a")
	r.serve(func(ctx workflow.Context) (read []string, _ error) {
		// Not even workflow code that swallows panics can turn the failure into a result.
		defer func() { _ = recover() }()
		return take(ctx, tokens.Reader(ctx), 1), nil
	})
	require.Equal(t, []string{"a"}, result[[]string](r, r.start()))
	r.awaitFailedTask("the disk is away")
	require.Equal(t, 1, r.count(enumspb.EVENT_TYPE_WORKFLOW_TASK_FAILED))
}

func TestBacklogOutlastsTheDeadlockDetector(t *testing.T) {
	t.Parallel()
	const count = 20_000
	for name, read := range map[string]func(workflow.Context, func(provider.Record[string], error)){
		"next": func(ctx workflow.Context, f func(provider.Record[string], error)) {
			for range count {
				f(tokens.Reader(ctx).Next(ctx))
			}
		},
		"selector": func(ctx workflow.Context, f func(provider.Record[string], error)) {
			selector := workflow.NewSelector(ctx)
			tokens.Reader(ctx).AddToSelector(ctx, selector, f)
			for range count {
				selector.Select(ctx)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t)
			r.append(numbered("t", count)...)
			require.Equal(t, count, runAndReplay(r, func(ctx workflow.Context) (n int, _ error) {
				read(ctx, func(record provider.Record[string], err error) {
					if must(err); record.Value == fmt.Sprint("t", n) {
						n++
					}
					// Two seconds in all, which is twice what the detector allows at a stretch.
					if n%1000 == 0 {
						time.Sleep(100 * time.Millisecond)
					}
				})
				return n, nil
			}))
			require.Equal(t, 1, r.count(enumspb.EVENT_TYPE_WORKFLOW_TASK_COMPLETED), "a backlog is read in the task that opens its reader")
		})
	}
}

func TestStraySignalIsNotAWake(t *testing.T) {
	t.Parallel()
	r := newRig(t).serve(func(ctx workflow.Context) ([]string, error) { return take(ctx, tokens.Reader(ctx), 1), nil })
	run := r.start()
	require.NoError(t, r.client.SignalWorkflow(r.ctx, r.queue, "", "streambed.wake", "nonsense"))
	r.append("real")
	require.Equal(t, []string{"real"}, result[[]string](r, run))
}

func TestUntilEndsAfterTheLastRecord(t *testing.T) {
	t.Parallel()
	got := runAndReplay(newRig(t), func(ctx workflow.Context) (got []string, _ error) {
		read := func(running workflow.Future) {
			for record, err := range tokens.Reader(ctx).Until(ctx, running) {
				must(err)
				got = append(got, show(record))
			}
			got = append(got, fmt.Sprint("failed: ", running.Get(ctx, nil) != nil))
		}
		over := act(ctx, []string{"before the reader opened"})
		must(over.Get(ctx, nil))
		read(over)
		read(act(ctx, []string{}))
		read(act(ctx, []string{"a", "b", "fail"}))
		read(workflow.ExecuteLocalActivity(workflow.WithLocalActivityOptions(ctx, workflow.LocalActivityOptions{StartToCloseTimeout: patience}), sendAll, []string{"local"}))
		return got, nil
	}, func(ctx context.Context, values []string) error {
		if must(sendAll(ctx, values)); slices.Contains(values, "fail") {
			return temporal.NewNonRetryableApplicationError("gave up", "", nil)
		}
		return nil
	})
	require.Equal(t, []string{"before the reader opened", "failed: false", "failed: false", "a", "b", "fail", "<aborted>", "failed: true", "local", "failed: false"}, got)
}
