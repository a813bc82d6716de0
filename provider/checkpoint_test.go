package provider_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
)

// importRows writes rows 0 to 5, with a checkpoint before row 3. It calls step with the name of each thing that it has done.
func importRows(step func(ctx context.Context, done string) error) func(context.Context) error {
	return func(ctx context.Context) error {
		var row int
		if activity.HasHeartbeatDetails(ctx) {
			must(activity.GetHeartbeatDetails(ctx, &row))
		}
		p, err := tokens.Producer(ctx)
		for ; row < 6 && err == nil; row++ {
			_, err = p.Append(ctx, strconv.Itoa(row))
			must(err)
			if err = step(ctx, fmt.Sprint("row ", row)); row == 2 && err == nil {
				must(provider.Checkpoint(ctx, row+1))
				err = step(ctx, "checkpoint")
			}
		}
		return err
	}
}

func importing(ctx workflow.Context) error {
	return act(workflow.WithHeartbeatTimeout(ctx, 4*time.Second)).Get(ctx, nil)
}

func TestOutcomeOfACheckpoint(t *testing.T) {
	t.Parallel()
	r := newRig(t, encrypted()).serve(importing, importRows(func(ctx context.Context, done string) error {
		// The second attempt makes no checkpoint of its own.
		if failsAt := map[int32]string{1: "row 4", 2: "row 3"}; done == failsAt[activity.GetInfo(ctx).Attempt] {
			return errBroke
		}
		return nil
	}))
	require.NoError(t, r.start().Get(r.ctx, nil))
	require.Equal(t, []string{"0", "1", "2", "3", "4", "<superseded>", "3", "<superseded>", "3", "4", "5"}, r.told())
	r.stands(numbered("", 6)...)
}

func TestOutcomeOfACheckpointWhenTheWorkerDies(t *testing.T) {
	t.Parallel()
	if args := role(); len(args) > 0 {
		r := newRig(t, inDir(args[0]), onQueue(args[1]), withNetwork(func(_ *workflowservice.RecordActivityTaskHeartbeatRequest, send func() error) error {
			if args[2] == "heartbeat" {
				die()
			}
			return send()
		}))
		r.serve(importing, importRows(func(_ context.Context, done string) error {
			if done == args[2] {
				die()
			}
			return nil
		}))
		require.NoError(t, r.start().Get(r.ctx, nil))
		return
	}
	// Each point has the rows that the heir writes.
	for point, rewritten := range map[string]int{"row 1": 6, "heartbeat": 6, "checkpoint": 3, "row 4": 3, "row 5": 3} {
		t.Run(point, func(t *testing.T) {
			t.Parallel()
			dir, queue := crash(t, "TestOutcomeOfACheckpointWhenTheWorkerDies", point, "unused")
			rows := make(chan string, 7)
			r := newRig(t, inDir(dir), onQueue(queue)).serve(importing, importRows(func(_ context.Context, done string) error {
				if done != "checkpoint" {
					rows <- done
				}
				return nil
			}))
			r.stands(numbered("", 6)...)
			require.Len(t, rows, rewritten)
		})
	}
}

func TestOutcomeOfACheckpointThatLeavesNothingToDo(t *testing.T) {
	t.Parallel()
	r := newRig(t).serve(importing, func(ctx context.Context) error {
		if activity.HasHeartbeatDetails(ctx) {
			return nil
		}
		must(sendAll(ctx, []string{"kept"}))
		must(provider.Checkpoint(ctx, "done"))
		must(sendAll(ctx, []string{"draft"}))
		return errBroke
	})
	require.NoError(t, r.start().Get(r.ctx, nil))
	r.stands("kept")
}

func TestOutcomeOfACheckpointInsideACharacter(t *testing.T) {
	t.Parallel()
	const text = "né"
	r := newRig(t, withWorker(worker.Options{MaxHeartbeatThrottleInterval: time.Millisecond})).serve(importing, func(ctx context.Context) error {
		if activity.HasHeartbeatDetails(ctx) {
			return sendAll(ctx, []string{text[2:]})
		}
		must(sendAll(ctx, []string{text[:2]}))
		must(provider.Checkpoint(ctx, 2))
		return errBroke
	})
	require.NoError(t, r.start().Get(r.ctx, nil))
	r.stands("n", "é")
}

func TestCheckpointErrors(t *testing.T) {
	t.Parallel()
	require.ErrorIs(t, provider.Checkpoint(t.Context(), 1), provider.ErrNoProvider)
	errs := make(chan error, 3)
	r := newRig(t).serve(func(ctx workflow.Context) error {
		local := workflow.WithLocalActivityOptions(ctx, workflow.LocalActivityOptions{StartToCloseTimeout: patience})
		must(workflow.ExecuteLocalActivity(local, func(ctx context.Context) error {
			errs <- provider.Checkpoint(ctx, 1)
			return nil
		}).Get(ctx, nil))
		return act(ctx).Get(ctx, nil)
	}, func(ctx context.Context) error {
		errs <- provider.Checkpoint(ctx)
		errs <- provider.Checkpoint(ctx, slices.Repeat([]any{1}, 16)...)
		return nil
	})
	require.NoError(t, r.start().Get(r.ctx, nil))
	for _, cause := range []string{"local activity", "1 to 15 details", "1 to 15 details"} {
		err := <-errs
		require.ErrorIs(t, err, streambed.ErrInvalid)
		require.ErrorContains(t, err, cause)
	}
}
