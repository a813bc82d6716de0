package provider_test

import (
	"runtime/pprof"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
	"go.uber.org/goleak"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
)

func TestTerminatedReadersLeaveNoGoroutine(t *testing.T) {
	if len(role()) == 0 {
		t.Parallel()
		mustPass(t, child(t, t.Name(), "alone"))
		return
	}
	r := newRig(t).serve(echoing(""))
	newRig(t, onStore(r.store))
	ids := r.startMany(scaled(30, 600))
	r.eventually(func() bool { return goroutinesIn("delivery.(*loop).followStatus") == 2*len(ids) }, "both providers deliver to each workflow")
	r.eventually(func() bool { return goroutinesIn("delivery.(*loop).run")+goroutinesIn("startWatch") == 0 }, "an idle workflow has no other goroutine")
	for _, id := range ids {
		require.NoError(t, r.client.TerminateWorkflow(r.ctx, id, "", "test"))
	}
	r.eventually(func() bool { return goroutinesIn("internal/delivery.")+goroutinesIn("startWatch") == 0 }, "their goroutines end")
}

func goroutinesIn(function string) (n int) {
	var stacks strings.Builder
	must(pprof.Lookup("goroutine").WriteTo(&stacks, 2))
	for stack := range strings.SplitSeq(stacks.String(), "\n\n") {
		if strings.Contains(stack, function) {
			n++
		}
	}
	return n
}

// The workflow is left open with a reader, a producer and a subscriber, so that every kind of background work is under way.
func TestCloseLeavesNoGoroutine(t *testing.T) {
	// Only a process of its own has no other test's goroutines.
	if len(role()) == 0 {
		t.Parallel()
		mustPass(t, child(t, t.Name(), "alone"))
		return
	}
	before := goleak.IgnoreCurrent()
	t.Cleanup(func() {
		worker.PurgeStickyWorkflowCache()
		goleak.VerifyNone(t, before)
	})
	hook := newHook(t)
	r := newRig(t, hook.allowed()).serve(func(ctx workflow.Context) error {
		must(failure(provider.SubscribeChannel(ctx, "c")))
		must(failure(provider.LinkedChannel(ctx, "stream/tokens")))
		act(ctx, []string{"a"})
		for value, err := range tokens.Reader(ctx).Values(ctx) {
			must(err)
			must(decisions.Publish(ctx, value))
		}
		return nil
	}, sendAll)
	r.start()
	r.register(r.ref("c"), hook.URL)
	r.notify("c", 1)
	hook.answer(r, 200)
	r.append("b")
	seen := 0
	for _, err := range decisions.Subscribe(r.ctx, r.stream()) {
		if seen == 2 {
			require.ErrorIs(t, err, streambed.ErrStoreClosed)
			return
		}
		require.NoError(t, err)
		if seen++; seen == 2 {
			r.close()
		}
	}
	require.Fail(t, "the subscription ended without an error")
}
