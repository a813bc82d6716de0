package workflowstreams_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/testsuite"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
	"github.com/streambed/streambed/provider/providertest"
	"github.com/streambed/streambed/provider/workflowstreams"
)

func TestEveryWriterAndReaderSharesTheOffsets(t *testing.T) {
	r := newRig(t, host)
	r.start(input{})
	r.publish("p", 1, "a:secret", ":unnamed")
	require.Equal(t, []string{"0=a:secret", "1=output:unnamed"}, r.subscribe(0, 2))
	r.do(command{Publish: []string{"b:own"}, Finish: "b"})
	require.Equal(t, []string{"2=b:own"}, r.subscribe(2, 4), "a Finish record has an offset and no item")
	for attempt, value := range []string{"first", "second"} {
		p, err := Status.ProducerOn(r.ctx, r.streams.Workflow(r.id), streambed.ProducerOptions{ID: "model", Attempt: int64(attempt + 1)})
		require.NoError(t, err)
		_, err = p.Append(r.ctx, value)
		require.NoError(t, err)
	}
	all := r.subscribe(0, 6)
	require.Equal(t, []string{"4=status:first", "5=status:second"}, all[3:], "a notice has neither")
	require.Equal(t, all[1:3], r.subscribe(0, 6, "", "b"))
	require.EqualValues(t, 6, r.offset())

	r.do(command{End: true})
	require.Equal(t, all, r.stored(r.id))
	r.replays("")
	info, err := r.streams.Workflow(r.id).Describe(r.ctx)
	require.NoError(t, err)
	raw, err := r.store.Read(r.ctx, streambed.ReadRequest{Stream: info.ID})
	require.NoError(t, err)
	require.Contains(t, string(raw.Records[0].Metadata), "binary/encrypted")
	require.NotContains(t, string(raw.Records[0].Body), "secret")
}

func TestDuplicatesAreDroppedAcrossRuns(t *testing.T) {
	r := newRig(t, host)
	r.start(input{})
	r.publish("p", 2, "t:a")
	r.publish("p", 2, "t:again")
	r.publish("", 0, "t:b")
	r.publish("", 0, "t:b")
	require.Len(t, r.subscribe(0, 3), 3)
	first, second := r.continueAsNew(), r.continueAsNew()
	require.EqualValues(t, 3, r.offset())
	r.publish("p", 1, "t:older")
	r.publish("p", 2, "t:again")
	r.publish("q", 1, "t:c")
	r.publish("p", 3, "t:d")
	require.Equal(t, []string{"3=t:c", "4=t:d"}, r.subscribe(3, 5))
	r.do(command{End: true})
	r.replays(first, second, "")
}

func TestASignalInTheRunsLastTaskIsPublishedOnce(t *testing.T) {
	r := newRig(t, func(ctx workflow.Context, in input) error {
		_ = workflow.Await(ctx, func() bool { return workflow.GetSignalChannel(ctx, prefix+"publish").Len() > 0 })
		_, err := workflowstreams.Serve(ctx, nil)
		if err == nil && workflow.GetInfo(ctx).ContinuedExecutionRunID == "" {
			err = workflow.NewContinueAsNewError(ctx, "host", in)
		}
		return err
	})
	first := r.start(input{}).GetRunID()
	r.publish("p", 1, "t:a")
	r.replays(first)
	r.publish("p", 1, "t:again")
	require.Equal(t, []string{"0=t:a"}, r.stored(r.id))
}

func TestBadInputNeverStopsTheWorkflow(t *testing.T) {
	r := newRig(t, host)
	r.start(input{})
	for _, junk := range []any{nil, "text", object{"items": 7}, object{"items": []any{nil}, "sequence": "x"}} {
		r.signal(prefix+"publish", junk)
	}
	list := items("t:a", "bad\ntopic:x", strings.Repeat("t", 257)+":x", "t:b")
	r.signal(prefix+"publish", object{"items": append([]workflowstreams.Item{{Data: "not base64"}, {Data: "/w=="}}, list...)})
	require.Equal(t, []string{"0=t:a", "1=t:b"}, r.subscribe(0, 2))
	require.ErrorContains(t, r.refusal(r.park(-1)), "negative offset")
	require.ErrorContains(t, r.refusal(r.park(0, "bad\ntopic")), "control character")
	r.do(command{End: true})
	_, failed := r.awaitEvent("", "WORKFLOW_TASK_FAILED_CAUSE_WORKFLOW_WORKER")
	require.False(t, failed)
}

func TestPagesStayWithinTheServersLimits(t *testing.T) {
	r := newRig(t, host)
	r.start(input{})
	var polls []func() (page, error)
	for range 8 {
		polls = append(polls, r.park(0))
	}
	r.do(command{Publish: []string{"t:a", "t:b", "t:c"}, Pad: 350_000})
	served := 0
	for _, wait := range polls {
		p := r.answer(wait)
		require.True(t, p.More)
		require.EqualValues(t, len(p.Items), p.Next)
		served += len(p.Items)
	}
	require.Equal(t, 6, served, "three pages of two fill the task")

	r.do(command{Publish: []string{"t:large"}, Pad: 1_400_000})
	r.do(command{Publish: []string{"t:huge"}, Pad: 3 << 20})
	r.do(command{Publish: []string{"t:d"}})
	require.Equal(t, []string{"2=t:c", "3=t:large"}, r.subscribe(2, 4))
	refusal := r.refusal(r.park(4))
	require.Equal(t, "RecordTooLarge", refusal.Type())
	require.ErrorContains(t, refusal, "offset 4")
	require.Equal(t, []string{"5=t:d"}, r.subscribe(5, 6))
}

func TestTruncation(t *testing.T) {
	r := newRig(t, host)
	r.start(input{})
	r.do(command{Publish: []string{"t:a", "t:b", "t:c"}})
	require.Len(t, r.subscribe(0, 3), 3)
	parked := r.park(3)
	r.do(command{Truncate: 2})
	require.Eventually(t, func() bool {
		var p page
		r.query("poll", &p, object{"from_offset": 1})
		return len(p.Items) == 1 && p.Items[0].Offset == 2
	}, patience, 10*time.Millisecond)
	require.Equal(t, provider.TruncatedOffset, r.refusal(r.park(1)).Type())
	require.Equal(t, []string{"2=t:c"}, r.subscribe(0, 3))
	r.do(command{Publish: []string{"t:d"}})
	require.Equal(t, []string{"3=t:d"}, r.shown(r.answer(parked)))
}

func TestParkedPollsLetGo(t *testing.T) {
	t.Run("at continue-as-new", func(t *testing.T) {
		r := newRig(t, host)
		r.start(input{})
		ahead := r.park(7)
		r.replays(r.continueAsNew())
		p := r.answer(ahead)
		require.Empty(t, r.shown(p))
		require.EqualValues(t, 7, p.Next, "a subscriber is never sent back")
	})
	t.Run("at a drain", func(t *testing.T) {
		r := newRig(t, host)
		r.start(input{})
		parked := r.park(0)
		r.do(command{Drain: true})
		require.Empty(t, r.shown(r.answer(parked)))
		require.Equal(t, "StreamDraining", r.refusal(r.park(0)).Type())
		r.publish("p", 1, "t:a")
		r.continueAsNew()
		require.Equal(t, []string{"0=t:a"}, r.subscribe(0, 1))
	})
	t.Run("at a cancellation, with its last words", func(t *testing.T) {
		r := newRig(t, host)
		r.start(input{})
		parked := r.park(0)
		require.NoError(t, r.client.CancelWorkflow(r.ctx, r.id, ""))
		require.Equal(t, []string{"0=status:canceled"}, r.shown(r.answer(parked)))
		r.replays("")
	})
}

func TestARunStaysForASubscriberThatIsBehind(t *testing.T) {
	r := newRig(t, host)
	r.start(input{})
	staying, leaving := r.park(0), r.park(0)
	r.do(command{Publish: []string{"t:a", "t:b", "t:c"}, Pad: 500_000, End: true})
	require.Equal(t, []string{"0=t:a"}, r.shown(r.answer(staying)))
	require.Equal(t, []string{"1=t:b", "2=t:c"}, r.subscribe(1, 3))
	require.True(t, r.answer(leaving).More)
	r.replays("")
}

func TestInATestEnvironment(t *testing.T) {
	env := new(testsuite.WorkflowTestSuite).NewTestWorkflowEnvironment()
	streams := providertest.New(t, env)
	env.RegisterDelayedCallback(func() { env.SignalWorkflow(prefix+"publish", object{"items": items("status:b")}) }, time.Second)
	env.ExecuteWorkflow(func(ctx workflow.Context) error {
		_, err := workflowstreams.Serve(ctx, &workflowstreams.State{BaseOffset: 3, Log: items("status:a")})
		if err == nil {
			_ = workflow.Sleep(ctx, time.Minute)
			_, err = workflowstreams.Serve(ctx, nil)
		}
		return err
	})
	require.ErrorContains(t, env.GetWorkflowError(), "already called")
	require.Equal(t, []string{"a", "b"}, providertest.Published(streams, Status))
}
