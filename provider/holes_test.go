package provider_test

import (
	"errors"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider"
)

// These tests cover Histories whose pinned ranges have reclaimed records between or after them.

// replaysEverywhere checks that the newest run replays to the same result from the store, and from an export.
func replaysEverywhere(r *rig, wf func(workflow.Context) ([]string, error), want []string) {
	r.t.Helper()
	r.stopWorkers()
	require.NoError(r.t, r.store.Tidy(r.ctx))
	history := r.history("")
	exported, err := provider.FromExport(r.export(history))
	require.NoError(r.t, err)
	for _, plugin := range []worker.Plugin{r.streams, exported} {
		var got []string
		require.NoError(r.t, replay(r.t, history, func(ctx workflow.Context) (_ []string, err error) {
			got, err = wf(ctx)
			return got, err
		}, worker.WorkflowReplayerOptions{Plugins: []worker.Plugin{plugin}}))
		require.Equal(r.t, want, got)
	}
}

func next(ctx workflow.Context, reader *provider.Reader[string]) string {
	record, err := reader.Next(ctx)
	if err != nil {
		return errorType(err)
	}
	return fmt.Sprintf("%.5s", show(record))
}

func TestReadingAgainAfterAHole(t *testing.T) {
	t.Parallel()
	wf := func(ctx workflow.Context) ([]string, error) {
		reader := tokens.Reader(ctx, streambed.Beginning())
		got := []string{next(ctx, reader)}
		reader.Close()
		awaitSignal(ctx, "go")
		// This look stands at the base, just after a record that is gone.
		got = append(got, fmt.Sprint(watch(ctx).BaseOffset()))
		return append(got, next(ctx, tokens.Reader(ctx, streambed.Beginning()))), nil
	}
	r := newRig(t)
	r.appendApart("first")
	run := r.serve(wf).start()
	r.awaitEvent(enumspb.EVENT_TYPE_WORKFLOW_TASK_COMPLETED, "")
	r.eventually(func() bool { return r.describe().Watcher == "" }, "the reader closes")
	r.appendApart("gone", "gone")
	require.NoError(t, r.stream().Truncate(r.ctx, 3))
	require.Equal(t, []int64{0}, r.onDisk(r.describe().ID))
	r.signal("go")
	r.awaitReader()
	r.appendApart("later")
	want := []string{"first", "3", "later"}
	require.Equal(t, want, result[[]string](r, run))
	replaysEverywhere(r, wf, want)
}

func TestResetToBeforeAHole(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		open func(workflow.Context) *provider.Reader[string]
		want []string
	}{
		"strict": {func(ctx workflow.Context) *provider.Reader[string] { return tokens.Reader(ctx) }, []string{"first", "TruncatedOffset 3", "TruncatedOffset 3"}},
		"skipping": {func(ctx workflow.Context) *provider.Reader[string] {
			return tokens.Reader(ctx, streambed.Beginning().SkipTruncated())
		}, []string{"first", "<gap>", "kept "}},
		"recorded": {func(ctx workflow.Context) *provider.Reader[string] {
			return tokens.RecordedReader(ctx, streambed.Beginning().SkipTruncated())
		}, []string{"first", "<gap>", "kept "}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var fixed atomic.Bool
			wf := func(ctx workflow.Context) ([]string, error) {
				reader := test.open(ctx)
				got := []string{next(ctx, reader)}
				if nextTask(ctx); !fixed.Load() {
					return nil, nil
				}
				return append(got, next(ctx, reader), next(ctx, reader)), nil
			}
			r := newRig(t)
			r.appendApart("first")
			run := r.serve(wf).start()
			require.NoError(t, run.Get(r.ctx, nil))
			info := r.describe()
			for _, value := range []string{"gone", "gone", "kept"} {
				// The provider may at any moment see that the workflow has closed, and close the stream again.
				for err := streambed.ErrStreamClosed; err != nil; {
					require.True(t, errors.Is(err, streambed.ErrStreamClosed) || errors.Is(err, protocol.ErrMoved), err)
					if info, err = r.store.Describe(r.ctx, info.ID); err == nil {
						err = r.store.Reconcile(r.ctx, info.ID, info.Generation, "")
					}
					if err == nil {
						_, err = streambed.NewProducer(r.store, info.ID, streambed.ProducerOptions{}).Append(r.ctx, streambed.Entry{
							Topic: "tokens", Metadata: streambed.NewMetadata(map[string][]byte{"encoding": []byte("json/plain")}), Body: fmt.Appendf(nil, `"%-10000s"`, value),
						})
					}
				}
			}
			require.NoError(t, r.store.Truncate(r.ctx, info.ID, 3))
			require.Equal(t, []int64{0, 3}, r.onDisk(info.ID))

			fixed.Store(true)
			require.Equal(t, test.want, result[[]string](r, r.client.GetWorkflow(r.ctx, r.queue, r.reset(run.GetRunID(), 2))))
			replaysEverywhere(r, wf, test.want)
		})
	}
}

func TestResetIgnoresWhatLaterRunsRead(t *testing.T) {
	t.Parallel()
	wf := func(ctx workflow.Context, continued bool) ([]string, error) {
		start := streambed.Beginning()
		if continued {
			start = streambed.Last(1)
		}
		reader := tokens.Reader(ctx, start)
		nextTask(ctx)
		if got := take(ctx, reader, 1); continued || workflow.GetInfo(ctx).OriginalRunID != workflow.GetInfo(ctx).WorkflowExecution.RunID {
			return got, nil
		}
		return nil, workflow.NewContinueAsNewError(ctx, "wf", true)
	}
	r := newRig(t)
	r.append("a", "b")
	run := r.serve(wf).start(false)
	original := run.GetRunID()
	require.Equal(t, []string{"b"}, result[[]string](r, run))
	require.Equal(t, []string{"a"}, result[[]string](r, r.client.GetWorkflow(r.ctx, r.queue, r.reset(original, 2))))
	values, notices := r.survivors(r.stream())
	require.Empty(t, values)
	require.Len(t, notices, 1)
}
