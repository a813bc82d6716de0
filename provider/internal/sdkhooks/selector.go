package sdkhooks

import "go.temporal.io/sdk/workflow"

// A SelectGate makes a blocked Select choose its case only once the next task's code is running.
//
// A blocked Select takes the case of the first event that the SDK applies, before any workflow
// code has run. An activity's result would then win over the records that the activity wrote,
// since only code can look for those. So the gate adds a case of its own, and gives that to
// the Select as soon as it blocks. That case waits for the others, and then selects among them.
type SelectGate struct {
	// entry is unbuffered, so a send succeeds only while a Select is blocked on it.
	entry workflow.Channel
	// choosing counts the gate's own calls of Select, which it must not hold again.
	choosing int
}

// NewSelectGate returns a gate for any number of selectors.
func NewSelectGate(ctx workflow.Context) *SelectGate {
	return &SelectGate{entry: workflow.NewNamedChannel(ctx, "streambed")}
}

// AddTo puts the gate on a selector. A Select that is held calls prepare before each look at its cases.
// The context is that of the coroutine that calls Select.
func (g *SelectGate) AddTo(ctx workflow.Context, selector workflow.Selector, prepare func()) {
	selector.AddReceive(g.entry, func(entry workflow.ReceiveChannel, _ bool) {
		entry.ReceiveAsync(nil)
		// Select ignores cancellation, so this wait must too. It then cannot fail.
		ctx, _ := workflow.NewDisconnectedContext(ctx)
		_ = workflow.Await(ctx, func() bool {
			prepare()
			return selector.HasPending()
		})
		g.choosing++
		selector.Select(ctx)
		g.choosing--
	})
}

// Hold takes hold of every Select that is blocked. Another coroutine calls it, in every round of the SDK's dispatcher.
func (g *SelectGate) Hold() {
	for g.choosing == 0 && g.entry.SendAsync(true) {
	}
}
