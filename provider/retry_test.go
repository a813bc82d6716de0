package provider_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
)

func TestReaderSeesSuperseded(t *testing.T) {
	t.Parallel()
	got := runAndReplay(newRig(t), func(ctx workflow.Context) ([]string, error) {
		reader := tokens.Reader(ctx)
		must(act(ctx).Get(ctx, nil))
		return take(ctx, reader, 3), nil
	}, func(ctx context.Context) error {
		if activity.GetInfo(ctx).Attempt == 1 {
			return errors.Join(sendAll(ctx, []string{"draft"}), errors.New("try again"))
		}
		return sendAll(ctx, []string{"final"})
	})
	require.Equal(t, []string{"draft", "<superseded>", "final"}, got)
}

func TestRetryThatWritesNothingSupersedes(t *testing.T) {
	t.Parallel()
	kept := runAndReplay(newRig(t), func(ctx workflow.Context) (shown []string, _ error) {
		must(tokens.Publish(ctx, "own"))
		var kept []provider.Record[string]
		for record, err := range tokens.Reader(ctx).Until(ctx, act(ctx)) {
			must(err)
			if kept = slices.DeleteFunc(kept, record.Supersedes); record.Kind == streambed.Data {
				kept, shown = append(kept, record), append(shown, record.Value)
			}
		}
		for _, record := range kept {
			shown = append(shown, "kept "+record.Value)
		}
		return shown, nil
	}, breakOff)
	require.Equal(t, []string{"own", "half", "kept own"}, kept)
}

// breakOff's first attempt writes and fails, and its second succeeds with nothing.
func breakOff(ctx context.Context) error {
	p, err := tokens.Producer(ctx)
	if err == nil && activity.GetInfo(ctx).Attempt == 1 {
		err = errors.Join(p.Send(ctx, "half"), errors.New("broke off"))
	}
	return err
}

func TestBoundedReadsHaveTheNoticeAtTheirEnd(t *testing.T) {
	t.Parallel()
	want := []string{"half", "<superseded>"}
	r := newRig(t)
	require.Equal(t, append(want, "<superseded>"), runAndReplay(r, func(ctx workflow.Context) (read []string, _ error) {
		log, err := provider.Watch(ctx)
		must(errors.Join(err, act(ctx).Get(ctx, nil)))
		for _, from := range []int64{0, log.EndOffset(), log.EndOffset() + 1} {
			for record, err := range tokens.Snapshot(ctx, log, from) {
				must(err)
				read = append(read, show(record))
			}
		}
		return read, nil
	}, breakOff))
	require.Equal(t, want, showAll(t, r.stream().Snapshot(r.ctx, streambed.Beginning())))

	r = newRig(t).serve(func(ctx workflow.Context, second bool) error {
		if second {
			return tokens.Publish(ctx, "second")
		}
		must(act(ctx).Get(ctx, nil))
		return workflow.NewContinueAsNewError(ctx, "wf", true)
	}, breakOff)
	run := r.start(false)
	firstRun := r.stream().OnlyRun(run.GetRunID())
	require.Equal(t, want, showAll(t, firstRun.Subscribe(r.ctx, streambed.Beginning())), "as it runs")
	require.NoError(t, run.Get(r.ctx, nil))
	require.Equal(t, want, showAll(t, firstRun.Subscribe(r.ctx, streambed.Beginning())), "once it has ended")
}

func TestByActivity(t *testing.T) {
	t.Parallel()
	by := runAndReplay(newRig(t), func(ctx workflow.Context) (by []string, _ error) {
		ids := []string{"turn", "turn/1", "1"}
		for _, id := range ids {
			options := workflow.ActivityOptions{ActivityID: id, StartToCloseTimeout: time.Minute}
			must(workflow.ExecuteActivity(workflow.WithActivityOptions(ctx, options), "act", []string{id}).Get(ctx, nil))
		}
		must(tokens.Publish(ctx, "own"))
		for range len(ids) + 1 {
			record, err := tokens.Reader(ctx).Next(ctx)
			must(err)
			by = append(by, fmt.Sprint(record.Value, slices.DeleteFunc(slices.Clone(ids), func(id string) bool { return !record.ByActivity(id) })))
		}
		return by, nil
	}, sendAll)
	require.Equal(t, []string{"turn[turn]", "turn/1[turn/1]", "1[1]", "own[]"}, by)
}
