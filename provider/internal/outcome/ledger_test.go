package outcome_test

import (
	"cmp"
	"testing"

	"github.com/stretchr/testify/require"
	commandpb "go.temporal.io/api/command/v1"
	enumspb "go.temporal.io/api/enums/v1"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/outcome"
)

func TestDecisionOnOneActivity(t *testing.T) {
	const completed, failed, timedOut, canceled = streambed.Completed, streambed.Failed, streambed.TimedOut, streambed.Canceled
	for name, c := range map[string]struct {
		// The activity is scheduled by this worker, if not by one with the plugin. Then it is cancelled, closes, and its run ends, or not.
		worker         string
		waits, cancels bool
		attempt        int32
		closes         streambed.Outcome
		runEnds        enumspb.EventType

		// by names the event that decides, if any does.
		by      string
		outcome streambed.Outcome
		routine bool
	}{
		"open":                            {},
		"first attempt succeeds":          {attempt: 1, closes: completed, by: "close", routine: true},
		"retry succeeds":                  {attempt: 3, closes: completed, by: "close"},
		"fails":                           {attempt: 1, closes: failed, by: "close", outcome: failed},
		"times out":                       {attempt: 2, closes: timedOut, by: "close", outcome: timedOut},
		"times out between attempts":      {closes: timedOut, by: "close", outcome: timedOut},
		"abandoned":                       {cancels: true, by: "cancel", outcome: canceled},
		"abandoned, then succeeds":        {cancels: true, attempt: 1, closes: completed, by: "cancel", outcome: canceled},
		"abandoned, then fails":           {cancels: true, attempt: 1, closes: failed, by: "cancel", outcome: canceled},
		"abandoned, then its run ends":    {cancels: true, runEnds: enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_COMPLETED, by: "cancel", outcome: canceled},
		"waited for":                      {waits: true, cancels: true},
		"waited for, and gives up":        {waits: true, cancels: true, attempt: 1, closes: canceled, by: "close", outcome: canceled},
		"waited for, and succeeds":        {waits: true, cancels: true, attempt: 1, closes: completed, by: "close", routine: true},
		"waited for until a termination":  {waits: true, cancels: true, runEnds: enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_TERMINATED, by: "end", outcome: streambed.Ended},
		"cancelled, of no plugin":         {worker: withoutPlugin, cancels: true},
		"cancelled, of the first release": {worker: withVersion1, cancels: true},
		"fails, of no plugin":             {worker: withoutPlugin, attempt: 1, closes: failed, by: "close", outcome: failed},
		"open at a continue-as-new":       {runEnds: enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_CONTINUED_AS_NEW, by: "end", outcome: streambed.Ended},
		"succeeds, then its run fails":    {attempt: 1, closes: completed, runEnds: enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_FAILED, by: "close", routine: true},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHistory(cmp.Or(c.worker, withPlugin))
			a := h.schedule("5", c.waits)
			h.task(withPlugin)
			events := map[string]int64{}
			verdict := protocol.Verdict{Producer: a.producer(run), Outcome: c.outcome}
			if c.cancels {
				h.requestCancel(a)
				events["cancel"] = h.last()
			}
			if c.closes != "" {
				if started := h.close(a, c.attempt, c.closes); c.by == "close" {
					verdict.Started = started
				}
				events["close"] = h.last()
			}
			if c.runEnds != enumspb.EVENT_TYPE_UNSPECIFIED {
				events["end"] = h.add(c.runEnds).GetEventId()
			}
			var want []outcome.Decision
			if c.by != "" {
				verdict.At = h.events[events[c.by]-1].GetEventTime().AsTime().UnixMicro()
				want = append(want, outcome.Decision{Verdict: verdict, Event: events[c.by], Routine: c.routine})
			}
			require.Equal(t, want, learn(new(outcome.Ledger), h.events).Decisions(run))
		})
	}
}

func TestNoDecisionOnAnActivityWhoseSchedulingIsUnseen(t *testing.T) {
	h := newHistory(withPlugin)
	a := h.schedule("5", false)
	h.close(a, 1, streambed.Failed)
	ledger := learn(new(outcome.Ledger), h.events[a.event:])
	taken, _ := ledger.Take(run)
	require.Empty(t, taken)
	require.Zero(t, ledger.Len())
	_, decided := ledger.Decision(run, a.producer(run))
	require.False(t, decided)
}

func TestCommandsDecideAheadOfTheirEvents(t *testing.T) {
	h := newHistory(withPlugin)
	abandoned, awaited, open := h.schedule("a", false), h.schedule("b", true), h.schedule("c", false)
	ledger := learn(new(outcome.Ledger), h.events)
	take := func() (verdicts []protocol.Verdict) {
		decisions, _ := ledger.Take(run)
		for _, d := range decisions {
			verdicts = append(verdicts, d.Verdict)
		}
		return verdicts
	}
	require.Empty(t, take())

	var commands []*commandpb.Command
	for _, a := range []scheduled{abandoned, awaited} {
		commands = append(commands, &commandpb.Command{Attributes: &commandpb.Command_RequestCancelActivityTaskCommandAttributes{
			RequestCancelActivityTaskCommandAttributes: &commandpb.RequestCancelActivityTaskCommandAttributes{ScheduledEventId: a.event},
		}})
	}
	ledger.LearnCommands(commands, false)
	require.Equal(t, []protocol.Verdict{{Producer: abandoned.producer(run), Outcome: streambed.Canceled}}, take())

	seen := h.last()
	h.task(withPlugin)
	h.requestCancel(abandoned)
	h.requestCancel(awaited)
	h.close(abandoned, 1, streambed.Completed)
	learn(ledger, h.events[seen:])
	require.Empty(t, take(), "the events repeat no verdict")

	ledger.LearnCommands(nil, true)
	require.Equal(t, []protocol.Verdict{
		{Producer: awaited.producer(run), Outcome: streambed.Ended}, {Producer: open.producer(run), Outcome: streambed.Ended},
	}, take())
}

func TestTakeGivesEachClosedChildOnce(t *testing.T) {
	h := newHistory(withPlugin)
	h.startChild("open")
	var want []string
	for _, how := range []streambed.Outcome{streambed.Completed, streambed.Failed, streambed.TimedOut, streambed.Canceled, streambed.Terminated} {
		h.closeChild(string(how), how)
		want = append(want, string(how))
	}
	ledger := learn(new(outcome.Ledger), h.events)
	_, children := ledger.Take(run)
	require.Equal(t, want, children)
	_, children = ledger.Take(run)
	require.Empty(t, children)
}
