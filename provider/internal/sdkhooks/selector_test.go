package sdkhooks_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed/provider/internal/sdkhooks"
)

// selectTwice has a case that only code in the second task makes ready, ahead of a signal's case.
func selectTwice(ctx workflow.Context, gated bool, chosen *journal[string]) {
	found, firstTask, looked := workflow.NewBufferedChannel(ctx, 1), taskID(ctx), false
	look := func() {
		if !looked && taskID(ctx) != firstTask {
			looked = found.SendAsync(true)
		}
	}
	choose := func(name string) func(workflow.ReceiveChannel, bool) {
		return func(c workflow.ReceiveChannel, _ bool) {
			c.ReceiveAsync(nil)
			chosen.add(name)
		}
	}
	selector := workflow.NewSelector(ctx).AddReceive(found, choose("found")).AddReceive(workflow.GetSignalChannel(ctx, "step"), choose("signal"))
	gate := sdkhooks.NewSelectGate(ctx)
	if gated {
		gate.AddTo(ctx, selector, look)
	}
	always, _ := workflow.NewDisconnectedContext(ctx)
	workflow.Go(always, func(ctx workflow.Context) {
		_ = workflow.Await(ctx, func() bool {
			look()
			gate.Hold()
			return false
		})
	})
	selector.Select(ctx)
	selector.Select(ctx)
}

func TestSelectGateChoosesAfterTheTasksCodeHasLooked(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		gated, canceled bool
		want            []string
	}{
		"without a gate the event wins": {want: []string{"signal", "found"}},
		"with a gate":                   {gated: true, want: []string{"found", "signal"}},
		"with a cancelled context":      {gated: true, canceled: true, want: []string{"found", "signal"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var chosen journal[string]
			r := (&rig{workflow: func(ctx workflow.Context) error {
				ctx, cancel := workflow.WithCancel(ctx)
				if c.canceled {
					cancel()
				}
				selectTwice(ctx, c.gated, &chosen)
				return nil
			}}).begin(t)
			r.stepAfter(1)
			r.finish()
			require.Equal(t, c.want, chosen.all())
			require.Len(t, r.completedTasks(), 2)
			r.replay(r.history())
			require.Equal(t, c.want, chosen.all()[2:])
		})
	}
}
