package provider_test

import (
	"context"
	"errors"
	"iter"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider"
)

func TestSubscribeStartsAndTopics(t *testing.T) {
	t.Parallel()
	r := newRig(t).serve(func(ctx workflow.Context) error {
		return errors.Join(tokens.Publish(ctx, "a"), decisions.Publish(ctx, "x"), provider.NewTopic[int]("numbers").Publish(ctx, 7),
			tokens.Publish(ctx, "b"), tokens.Publish(ctx, "c"), decisions.Publish(ctx, "y"))
	})
	require.NoError(t, r.start().Get(r.ctx, nil))
	read := func(start streambed.Start) []string {
		return shown(collect(t, tokens.Subscribe(r.ctx, r.stream(), start)))
	}
	a, err := first(tokens.Subscribe(r.ctx, r.stream()))
	require.NoError(t, err)
	latest, err := r.stream().Latest(r.ctx)
	require.NoError(t, err)

	require.Equal(t, []string{"a", "b", "c"}, read(streambed.Beginning()))
	require.Equal(t, []string{"b", "c"}, read(streambed.After(a.Cursor)))
	require.Equal(t, []string{"b", "c"}, read(streambed.Last(2)))
	require.Empty(t, read(streambed.End()))
	require.Empty(t, read(streambed.After(latest)))

	several := collect(t, r.stream().Subscribe(r.ctx, streambed.Last(2), "decisions", "numbers"))
	var number int
	require.NoError(t, several[0].Value.Get(&number))
	require.Equal(t, 7, number)
	require.Equal(t, "decisions", several[1].Topic)
	require.ErrorAs(t, several[1].Value.Get(&number), new(*provider.DecodeError))
	require.Len(t, collect(t, r.stream().Subscribe(r.ctx, streambed.Beginning())), 6)
}

// following tells when a read has found its start.
type following struct {
	protocol.Store
	started chan struct{}
}

func (f following) Follow(ctx context.Context, req streambed.ReadRequest) iter.Seq2[streambed.Page, error] {
	return func(yield func(streambed.Page, error) bool) {
		told := false
		for page, err := range f.Store.Follow(ctx, req) {
			if !told {
				told = true
				f.started <- struct{}{}
			}
			if !yield(page, err) {
				return
			}
		}
	}
}

// A liveRig can tell when a subscription is in place.
type liveRig struct {
	*rig
	started chan struct{}
}

func newLiveRig(t *testing.T, options ...option) liveRig {
	started := make(chan struct{}, 1000)
	return liveRig{newRig(t, append(options, withStore(func(s protocol.Store) protocol.Store { return following{s, started} }))...), started}
}

// subscribe follows tokens from now on, and returns a function that waits for the end.
func (r liveRig) subscribe(stream provider.Stream, start streambed.Start) func() ([]string, error) {
	var got []string
	var failure error
	done := make(chan struct{})
	for len(r.started) > 0 {
		<-r.started
	}
	go func() {
		defer close(done)
		for record, err := range tokens.Subscribe(r.ctx, stream, start) {
			if failure = err; err == nil {
				got = append(got, show(record))
			}
		}
	}()
	select {
	case <-r.started:
	case <-done:
	}
	return func() ([]string, error) {
		<-done
		return got, failure
	}
}

func (r *rig) ends(wait func() ([]string, error), want ...string) {
	r.t.Helper()
	got, err := wait()
	require.NoError(r.t, err)
	require.Equal(r.t, want, got)
}

func TestReadersAndProducersBeforeTheWorkflow(t *testing.T) {
	t.Parallel()
	r := newLiveRig(t)
	fromBeginning := r.subscribe(r.stream(), streambed.Beginning())
	early := r.producer(streambed.ProducerOptions{})
	cursor, err := early.Append(r.ctx, "early")
	require.NoError(t, err)
	fromEnd := r.subscribe(r.stream(), streambed.End())

	r.serve(func(ctx workflow.Context) error {
		reader := tokens.Reader(ctx)
		must(decisions.Publish(ctx, take(ctx, reader, 2)[0]))
		return tokens.Publish(ctx, "workflow")
	}).start()
	_, err = early.Append(r.ctx, "late")
	require.NoError(t, err)

	r.ends(fromBeginning, "early", "late", "workflow")
	r.ends(fromEnd, "late", "workflow")
	require.Equal(t, []string{"late", "early", "workflow"}, r.all(streambed.After(cursor)))
}

func TestReaderEndsThoughTheWorkflowNeverStreams(t *testing.T) {
	t.Parallel()
	t.Run("completed", func(t *testing.T) {
		t.Parallel()
		r := newLiveRig(t)
		wait := r.subscribe(r.stream(), streambed.Beginning())
		r.serve(func(workflow.Context) error { return nil }).start()
		r.ends(wait)
	})
	t.Run("terminated before its first task", func(t *testing.T) {
		t.Parallel()
		r := newLiveRig(t)
		r.append("early")
		wait := r.subscribe(r.stream(), streambed.Beginning())
		r.start()
		require.NoError(t, r.client.TerminateWorkflow(r.ctx, r.queue, "", "test"))
		r.ends(wait, "early")
		require.Equal(t, streambed.Terminated, r.describe().Closed)
	})
}

func TestSubscribeErrors(t *testing.T) {
	t.Parallel()
	foreign := newRig(t).append("elsewhere")
	r := newLiveRig(t)
	r.serve(idle).start()
	r.awaitEvent(enumspb.EVENT_TYPE_WORKFLOW_TASK_COMPLETED, "")
	end := r.append("a", "b", "c")
	require.NoError(t, r.store.Truncate(r.ctx, end.Stream, 1))

	_, err := first(tokens.Subscribe(r.ctx, r.stream(), streambed.After(foreign)))
	require.ErrorIs(t, err, streambed.ErrForeignCursor)
	_, err = first(tokens.Subscribe(r.ctx, r.stream(), streambed.At(0)))
	require.ErrorAs(t, err, new(*streambed.TruncatedError))
	_, err = first(provider.NewTopic[string]("").Subscribe(r.ctx, r.stream()))
	require.ErrorIs(t, err, streambed.ErrInvalid)

	var undecoded []int64
	ctx, cancel := context.WithCancel(r.ctx)
	defer cancel()
	for record, failure := range provider.NewTopic[int]("tokens").Subscribe(ctx, r.stream()) {
		if err = failure; errors.As(err, new(*provider.DecodeError)) {
			if undecoded = append(undecoded, record.Offset); len(undecoded) == 2 {
				cancel()
			}
		}
	}
	require.Equal(t, []int64{1, 2}, undecoded, "a read goes on past a record that does not decode")
	require.ErrorIs(t, err, context.Canceled)

	wait := r.subscribe(r.stream(), streambed.End())
	r.close()
	_, err = wait()
	require.ErrorIs(t, err, streambed.ErrStoreClosed, "a read ends cleanly only when the stream does")
	_, err = r.stream().Latest(r.ctx)
	require.ErrorIs(t, err, streambed.ErrStoreClosed)
}

// A touchedStore counts the calls that put off an expiry.
type touchedStore struct {
	protocol.Store
	touches *atomic.Int64
}

func (s touchedStore) Touch(ctx context.Context, id streambed.StreamID) error {
	s.touches.Add(1)
	return s.Store.Touch(ctx, id)
}

func TestAwaitingStreamExpiresUnlessUsed(t *testing.T) {
	t.Parallel()
	var touches atomic.Int64
	r := newRig(t, withStore(func(s protocol.Store) protocol.Store { return touchedStore{s, &touches} })).serve(idle)
	ended := make(chan error, 1)
	go func() {
		_, err := first(r.stream().Subscribe(r.ctx, streambed.Beginning()))
		ended <- err
	}()
	r.eventually(func() bool { return touches.Load() >= 3 }, "a subscriber that waits keeps the stream")
	require.Equal(t, 24*time.Hour, r.describe().Expiry.Idle)

	r.start()
	require.Zero(t, r.describe().Expiry)
	r.append("a")
	require.NoError(t, <-ended)
}

func TestTimeoutSaysThatTheWorkflowHadNotStarted(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	// The deadline can also pass while the stream is being opened.
	wait := 100 * time.Millisecond
	r.eventually(func() bool {
		wait *= 2
		ctx, cancel := context.WithTimeout(r.ctx, wait)
		defer cancel()
		_, err := first(tokens.Subscribe(ctx, r.streams.Workflow("mistyped")))
		return errors.Is(err, context.DeadlineExceeded) && strings.Contains(err.Error(), "had not started")
	}, "the error gives the cause")
}

func TestLookingLeavesNoStream(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	latest, err := r.stream().Latest(r.ctx)
	require.NoError(t, err)
	require.Empty(t, showAll(t, r.stream().Snapshot(r.ctx, streambed.After(latest))))
	require.ErrorIs(t, r.stream().Truncate(r.ctx, 1), streambed.ErrNotFound)
	r.requireEmpty()
	r.serve(careless).start()
	require.Equal(t, []string{"kept"}, r.all(streambed.After(latest)))
}
