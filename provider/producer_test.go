package provider_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider"
)

// hookedAppends calls before ahead of every append, which fails if it does.
type hookedAppends struct {
	protocol.Store
	before func(streambed.AppendRequest) error
}

func (h hookedAppends) Append(ctx context.Context, req streambed.AppendRequest) (streambed.Cursor, error) {
	if err := h.before(req); err != nil {
		return streambed.Cursor{}, err
	}
	return h.Store.Append(ctx, req)
}

func beforeAppend(f func(streambed.AppendRequest) error) option {
	return withStore(func(s protocol.Store) protocol.Store { return hookedAppends{s, f} })
}

func TestSendsAreFlushedBeforeTheResult(t *testing.T) {
	t.Parallel()
	var appends atomic.Int32
	r := newRig(t, beforeAppend(func(streambed.AppendRequest) error {
		appends.Add(1)
		time.Sleep(200 * time.Millisecond)
		return nil
	}))
	sent := numbered("t", 1000)
	r.serve(func(ctx workflow.Context) error {
		must(act(ctx, sent).Get(ctx, nil))
		return decisions.Publish(ctx, "after the result")
	}, sendAll).start()
	require.Equal(t, append(sent, "after the result"), r.all(streambed.Beginning()))
	require.Less(t, appends.Load(), int32(100), "sends that queue up behind a slow write share the next")
}

func TestFailedFlushFailsTheActivity(t *testing.T) {
	t.Parallel()
	returned := make(chan struct{})
	r := newRig(t, beforeAppend(func(streambed.AppendRequest) error {
		<-returned
		return errors.New("the disk is away")
	}))
	r.serve(func(ctx workflow.Context) error {
		return act(workflow.WithRetryPolicy(ctx, temporal.RetryPolicy{MaximumAttempts: 1})).Get(ctx, nil)
	}, func(ctx context.Context) error {
		defer close(returned)
		return sendAll(ctx, []string{"lost"})
	})
	err := r.start().Get(r.ctx, nil)
	require.ErrorAs(t, err, new(*temporal.ActivityError))
	require.ErrorContains(t, err, "flushing the activity's records")
	require.ErrorContains(t, err, "the disk is away")
}

func TestHandlesOfOneAttemptShareASequence(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.serve(func(ctx workflow.Context) error { return act(ctx).Get(ctx, nil) }, func(ctx context.Context) error {
		one, err := tokens.Producer(ctx)
		must(err)
		two, err := tokens.ProducerOn(ctx, r.stream(), streambed.ProducerOptions{})
		must(err)
		other, err := decisions.Producer(ctx)
		must(err)
		must(errors.Join(one.Send(ctx, "same"), two.Send(ctx, "same"), one.Finish(ctx), two.Finish(ctx), other.Send(ctx, "same")))
		if _, err := two.Append(ctx, "late"); !errors.Is(err, provider.ErrFinished) {
			panic(err)
		}
		return nil
	}).start()
	require.Equal(t, []string{"same", "same", "<finish>", "same"}, r.all(streambed.Beginning()))
	records := collect(t, r.stream().Subscribe(r.ctx, streambed.Beginning()))
	for i, record := range records {
		require.Equal(t, records[0].Producer, record.Producer)
		require.EqualValues(t, i, record.Sequence)
		require.EqualValues(t, 1, record.Attempt)
	}
}

func TestOnlyARetryIsARepeat(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	r.append("same")
	r.append("same")
	// One activity id, twice in each of two runs.
	r.serve(func(ctx workflow.Context, last bool) error {
		for range 2 {
			must(act(workflow.WithActivityOptions(ctx, workflow.ActivityOptions{ActivityID: "reused"}), []string{"same"}).Get(ctx, nil))
		}
		if last {
			return nil
		}
		return workflow.NewContinueAsNewError(ctx, "wf", true)
	}, sendAll).start(false)
	require.Equal(t, strings.Fields("same same same same same same"), r.all(streambed.Beginning()))
}

func TestRepeatsConflictsAndStaleAttempts(t *testing.T) {
	t.Parallel()
	for name, options := range map[string][]option{"plain": nil, "encrypted": {encrypted()}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, options...)
			identity := streambed.ProducerOptions{ID: "importer", Attempt: 2}
			original := r.producer(identity)
			afterB, err := original.Append(r.ctx, "a", "b")
			require.NoError(t, err)
			r.append("between")
			_, err = original.Append(r.ctx, "c")
			require.NoError(t, err)

			restarted := r.producer(identity)
			again, err := restarted.Append(r.ctx, "a", "b")
			require.NoError(t, err)
			require.Equal(t, afterB, again)
			_, err = restarted.Append(r.ctx, "c", "d")
			require.NoError(t, err, "a batch may be part repeat")

			_, err = r.producer(identity).Append(r.ctx, "a", "b", "not c", "d", "e")
			conflict, ok := errors.AsType[*streambed.ConflictError](err)
			require.True(t, ok, "%v", err)
			require.Equal(t, streambed.ConflictError{Producer: "importer", Attempt: 2, Sequence: 2, Offset: 3}, *conflict)

			stale := r.producer(streambed.ProducerOptions{ID: "importer", Attempt: 1})
			require.NoError(t, stale.Send(r.ctx, "old"))
			require.ErrorAs(t, stale.Flush(r.ctx), new(*streambed.StaleAttemptError))
			require.ErrorAs(t, stale.Send(r.ctx, "older"), new(*streambed.StaleAttemptError))

			side, err := decisions.Alongside(restarted)
			require.NoError(t, err)
			_, err = side.Append(r.ctx, "aside")
			require.NoError(t, err)
			require.Equal(t, "importer", side.ID())

			r.serve(func(workflow.Context) error { return nil }).start()
			require.Equal(t, []string{"a", "b", "between", "c", "d", "aside"}, r.all(streambed.Beginning()))
		})
	}
}

func TestSupersededReachesEveryReader(t *testing.T) {
	t.Parallel()
	r := newRig(t).serve(func(ctx workflow.Context) error { return act(ctx).Get(ctx, nil) }, func(ctx context.Context) error {
		if activity.GetInfo(ctx).Attempt == 1 {
			must(sendAll(ctx, []string{"Hel", "lo"}))
			panic("the model hung up")
		}
		return sendAll(ctx, []string{"Hi", "there"})
	})
	r.start()
	records := collect(t, tokens.Subscribe(r.ctx, r.stream()))
	want := []string{"Hel", "lo", "<superseded>", "Hi", "there"}
	require.Equal(t, want, shown(records))
	require.Equal(t, records[0].Producer, records[2].Producer)
	require.EqualValues(t, 2, records[2].Attempt)
	for i, record := range records[:4] {
		cursor, err := streambed.ParseCursor(record.Cursor.String())
		require.NoError(t, err)
		require.Equal(t, want[i+1:], shown(collect(t, tokens.Subscribe(r.ctx, r.stream(), streambed.After(cursor)))))
	}
	require.Equal(t, want[2:], shown(collect(t, tokens.Subscribe(r.ctx, r.stream(), streambed.Last(2)))))
	require.Equal(t, want[2:3], shown(collect(t, decisions.Subscribe(r.ctx, r.stream()))))
}

func TestLocalActivityRerunSupersedes(t *testing.T) {
	t.Parallel()
	var runs atomic.Int32
	r := newRig(t).serve(func(ctx workflow.Context) error {
		ctx = workflow.WithLocalActivityOptions(ctx, workflow.LocalActivityOptions{StartToCloseTimeout: patience})
		run := runs.Add(1)
		must(workflow.ExecuteLocalActivity(ctx, sendAll, numbered("t", int(run))).Get(ctx, nil))
		if run == 1 {
			panic("the task fails after its local activity")
		}
		return nil
	})
	r.start()
	require.Equal(t, []string{"t0", "<superseded>", "t0", "t1"}, r.all(streambed.Beginning()))
}

func TestActivityOfAWorkflowWithoutThePlugin(t *testing.T) {
	t.Parallel()
	r := newRig(t).serve(nil, sendAll)
	serve(t, dial(t, clientOptions()), r.queue, worker.Options{}, func(ctx workflow.Context) error {
		must(act(ctx, []string{"a"}).Get(ctx, nil))
		return idle(ctx)
	})
	r.start()
	record, err := first(tokens.Subscribe(r.ctx, r.stream()))
	require.NoError(t, err)
	require.Equal(t, "a", record.Value)

	other := newRig(t, onQueue(r.queue))
	_, err = tokens.ProducerOn(r.ctx, other.stream(), streambed.ProducerOptions{})
	require.ErrorIs(t, err, provider.ErrWrongStore, "the first writer's store is the run's home")
}

func TestProducerRefusesBadInput(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	_, err := tokens.Producer(r.ctx)
	require.ErrorIs(t, err, provider.ErrNoProvider)
	_, err = tokens.ProducerOn(r.ctx, provider.Stream{}, streambed.ProducerOptions{})
	require.ErrorIs(t, err, streambed.ErrInvalid)
	_, err = tokens.ProducerOn(r.ctx, r.streams.Workflow(""), streambed.ProducerOptions{})
	require.ErrorIs(t, err, streambed.ErrInvalid)
	_, err = tokens.ProducerOn(r.ctx, r.stream(), streambed.ProducerOptions{ID: strings.Repeat("p", 257)})
	require.ErrorAs(t, err, new(*streambed.LimitError))

	p := r.producer(streambed.ProducerOptions{})
	huge := strings.Repeat("x", streambed.MaxRecordBytes)
	require.ErrorAs(t, p.Send(r.ctx, huge), new(*streambed.LimitError))
	_, err = p.Append(r.ctx, "small", huge)
	require.ErrorAs(t, err, new(*streambed.LimitError))
	cursor, err := p.Append(r.ctx, "fine")
	require.NoError(t, err)
	require.EqualValues(t, 1, cursor.Offset, "the refusals wrote nothing, and the producer goes on")
}

// unanswered loses the answer to the first append.
type unanswered struct {
	protocol.Store
	once *atomic.Bool
}

func (u unanswered) Append(ctx context.Context, req streambed.AppendRequest) (streambed.Cursor, error) {
	cursor, err := u.Store.Append(ctx, req)
	if !u.once.Swap(true) {
		return streambed.Cursor{}, context.DeadlineExceeded
	}
	return cursor, err
}

func TestRetryAfterLostAnswerLandsOnceThoughEncrypted(t *testing.T) {
	t.Parallel()
	r := newRig(t, encrypted(), withStore(func(s protocol.Store) protocol.Store { return unanswered{s, new(atomic.Bool)} }))
	p := r.producer(streambed.ProducerOptions{})
	_, err := p.Append(r.ctx, "a", "b")
	require.ErrorIs(t, err, context.DeadlineExceeded)
	for _, end := range []int64{2, 4} {
		cursor, err := p.Append(r.ctx, "a", "b")
		require.NoError(t, err)
		require.Equal(t, end, cursor.Offset, "the first is a retry, and the second is not")
	}
}

func TestAnEmptyAppendReturnsTheLastPosition(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	other := r.append("another's")
	stream, own := other.Stream, streambed.Cursor{Stream: other.Stream, Offset: 2, Epoch: other.Epoch}
	p := r.producer(streambed.ProducerOptions{})
	position := func() streambed.Cursor {
		cursor, err := p.Append(r.ctx)
		require.NoError(t, err)
		return cursor
	}
	require.Equal(t, streambed.Cursor{Stream: stream, Epoch: streambed.FirstEpoch}, position())
	require.NoError(t, p.Send(r.ctx, "a"))
	require.Equal(t, own, position())
	r.append("another's")
	require.Equal(t, own, position())
	require.EqualValues(t, 3, r.describe().End)
}

func TestOnlyRunBindsOnlyItsOwnProducer(t *testing.T) {
	t.Parallel()
	for pinned := range 2 {
		r := newRig(t)
		r.serve(func(ctx workflow.Context, before string) error {
			if before == "" {
				return workflow.NewContinueAsNewError(ctx, "wf", workflow.GetInfo(ctx).WorkflowExecution.RunID)
			}
			return act(workflow.WithRetryPolicy(ctx, temporal.RetryPolicy{MaximumAttempts: 1}), before).Get(ctx, nil)
		}, func(ctx context.Context, before string) error {
			streams := []provider.Stream{r.stream(), r.stream()}
			streams[pinned] = r.stream().OnlyRun(before)
			for i, stream := range streams {
				p, err := tokens.ProducerOn(ctx, stream, streambed.ProducerOptions{})
				must(err)
				if _, err := p.Append(ctx, "a"); (err != nil) != (i == pinned) {
					panic(err)
				}
			}
			return nil
		})
		require.NoError(t, r.start("").Get(r.ctx, nil))
	}
}
