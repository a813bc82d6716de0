package provider_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
)

// replayWithout replays with an export, or nil, and returns the workflow's result.
func replayWithout(t *testing.T, export []byte, history *historypb.History, wf func(workflow.Context) ([]string, error)) (got []string, err error) {
	plugin, err := provider.FromExport(nil)
	if export != nil {
		plugin, err = provider.FromExport(bytes.NewReader(export))
	}
	if err != nil {
		return nil, err
	}
	err = replay(t, history, func(ctx workflow.Context) (_ []string, err error) {
		got, err = wf(ctx)
		return got, err
	}, worker.WorkflowReplayerOptions{Plugins: []worker.Plugin{plugin}, DataConverter: converter.NewCodecDataConverter(converter.GetDefaultDataConverter(), sealing{})})
	return got, err
}

func (r *rig) export(history *historypb.History) *bytes.Buffer {
	var file bytes.Buffer
	require.NoError(r.t, r.streams.Export(r.ctx, &file, history))
	return &file
}

// anywhere is a codec for tests in which the SDK's own payloads must decode in a replayer too.
type anywhere struct{ converter.PayloadCodec }

func TestReplayWithoutStore(t *testing.T) {
	t.Parallel()
	retried := func(ctx context.Context) error {
		if activity.GetInfo(ctx).Attempt == 1 {
			return errors.Join(sendAll(ctx, []string{"draft"}), errors.New("try again"))
		}
		return sendAll(ctx, numbered("t", 6000))
	}

	t.Run("from an export", func(t *testing.T) {
		t.Parallel()
		wf := func(ctx workflow.Context) ([]string, error) {
			refused := tokens.Reader(ctx, streambed.At(0))
			_, err := refused.Next(ctx)
			refused.Close()
			reader := tokens.Reader(ctx, streambed.Last(1))
			must(decisions.Publish(ctx, "another topic"))
			must(act(ctx).Get(ctx, nil))
			got := append(take(ctx, reader, 6003), errorType(err))
			return append(got, strings.Fields(got[0])...), nil
		}
		r := newRig(t, encrypted())
		r.appendApart("truncated", "secret that it never read", "last")
		require.NoError(t, r.stream().Truncate(r.ctx, 1))
		want := result[[]string](r, r.serve(wf, retried).start())
		require.Equal(t, []string{"draft", "<superseded>", "t0"}, want[1:4])
		require.NoError(t, r.stream().Truncate(r.ctx, r.describe().End))
		require.NoError(t, r.store.Tidy(r.ctx))
		history := r.history("")
		file := r.export(history).Bytes()
		require.NotContains(t, string(file), "draft")
		r.close()
		require.NoError(t, os.RemoveAll(r.dir))

		got, err := replayWithout(t, file, history, wf)
		require.NoError(t, err)
		require.Equal(t, want, got)

		_, err = replayWithout(t, nil, history, wf)
		require.ErrorIs(t, err, provider.ErrReplayMismatch)
		require.ErrorContains(t, err, "Provider.Export")
		middle := len(file) / 2
		for name, bad := range map[string][]byte{
			"empty": {}, "cut short": file[:middle], "another file": []byte(`{"events":[]}`),
			"changed": bytes.Join([][]byte{file[:middle], file[middle+4:]}, []byte("AAAA")),
			"newer":   bytes.Replace(file, []byte(`"streambedExport":2`), []byte(`"streambedExport":3`), 1),
		} {
			_, err = replayWithout(t, bad, history, wf)
			require.ErrorIs(t, err, streambed.ErrInvalid, name)
		}
		_, err = replayWithout(t, append([]byte("\xef\xbb\xbf"), bytes.ReplaceAll(file, []byte("\n"), []byte("\r\n"))...), history, wf)
		require.NoError(t, err, "as an editor on Windows saves it")
		require.ErrorIs(t, newRig(t).streams.Export(t.Context(), new(bytes.Buffer), history), provider.ErrWrongStore)
	})

	t.Run("from History alone", func(t *testing.T) {
		t.Parallel()
		wf := func(ctx workflow.Context) (got []string, failure error) {
			reader, selector := tokens.RecordedReader(ctx), workflow.NewSelector(ctx)
			got = take(ctx, reader, 1)
			must(decisions.Publish(ctx, "another topic"))
			act(ctx)
			reader.AddToSelector(ctx, selector, func(record provider.Record[string], err error) {
				got, failure = append(got, show(record)), errors.Join(failure, err)
			})
			for len(got) < 6003 {
				selector.Select(ctx)
			}
			return append(got, fmt.Sprint(reader.Cursor().Offset)), failure
		}
		r := newRig(t, withCodec(anywhere{sealing{}}), withWorker(worker.Options{DeadlockDetectionTimeout: patience}))
		r.append("first")
		want := result[[]string](r, r.serve(wf, retried).start())
		require.Equal(t, []string{"first", "draft", "<superseded>", "t0"}, want[:4])
		require.Less(t, r.count(enumspb.EVENT_TYPE_MARKER_RECORDED), 100, "a marker holds many records")

		plugin, err := provider.FromExport(nil)
		require.NoError(t, err)
		var got []string
		require.NoError(t, replay(t, r.history(""), func(ctx workflow.Context) (_ []string, err error) {
			got, err = wf(ctx)
			return got, err
		}, worker.WorkflowReplayerOptions{
			Plugins: []worker.Plugin{plugin}, DisableDeadlockDetection: true,
			DataConverter: converter.NewCodecDataConverter(converter.GetDefaultDataConverter(), anywhere{sealing{}}),
		}))
		require.Equal(t, want, got)
		require.ErrorIs(t, worker.New(dial(t, clientOptions()), r.queue, worker.Options{Plugins: []worker.Plugin{plugin}}).Start(), streambed.ErrInvalid)
	})
}
