package fuzz

import (
	"context"
	"encoding/json"
	"slices"

	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/client"

	"github.com/streambed/streambed"
)

// This file reads what Temporal kept of a conversation from its Histories alone. It shares no code with the provider.

// A chaosChain is one conversation's runs.
type chaosChain struct {
	client    client.Client
	id, first string
	// kept are the runs that no retry or reset has replaced, oldest first.
	kept []*chaosHistory
	// retries and resets count those that led to the kept runs.
	retries, resets int
}

type chaosHistory struct {
	id     string
	events []*historypb.HistoryEvent
	// base is the run that this one was reset from, which had the events below the id fork.
	base *chaosHistory
	fork int64
}

// load walks back from the newest run. A reset run has the start of its base, and so the same runs before it.
func (c *chaosChain) load(ctx context.Context) error {
	newest, err := c.client.DescribeWorkflow(ctx, c.id, "")
	if err != nil {
		return err
	}
	c.kept, c.retries, c.resets = nil, 0, 0
	for run, retried := newest.WorkflowExecution.RunID, false; run != ""; {
		history, err := c.history(ctx, run)
		if err != nil {
			return err
		}
		if retried {
			c.retries++
		} else {
			c.kept = slices.Insert(c.kept, 0, history)
		}
		run, retried = history.start().GetContinuedExecutionRunId(), history.start().GetAttempt() > 1
	}
	return nil
}

func (c *chaosChain) history(ctx context.Context, run string) (_ *chaosHistory, err error) {
	h, base := &chaosHistory{id: run}, ""
	for events := c.client.GetWorkflowHistory(ctx, c.id, run, false, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
		event, err := events.Next()
		if err != nil {
			return nil, err
		}
		h.events = append(h.events, event)
		if failed := event.GetWorkflowTaskFailedEventAttributes(); failed.GetNewRunId() == run {
			base, h.fork = failed.GetBaseRunId(), event.GetEventId()
		}
	}
	if base != "" {
		c.resets++
		h.base, err = c.history(ctx, base)
	}
	return h, err
}

func (h *chaosHistory) start() *historypb.WorkflowExecutionStartedEventAttributes {
	return h.events[0].GetWorkflowExecutionStartedEventAttributes()
}

func (h *chaosHistory) isToFail() bool {
	return h.start().GetAttempt() == 1 && decodeFirst[chaosScript](h.start().GetInput()).Fails
}

// runOf returns the run in which an event happened.
func (h *chaosHistory) runOf(event int64) string {
	if event < h.fork {
		return h.base.runOf(event)
	}
	return h.id
}

// decodeFirst returns nil if there is no such payload.
func decodeFirst[T any](payloads *commonpb.Payloads) *T {
	value := new(T)
	if len(payloads.GetPayloads()) == 0 || json.Unmarshal(payloads.GetPayloads()[0].GetData(), value) != nil {
		return nil
	}
	return value
}

// A keptTurn is what History says of a turn.
type keptTurn struct {
	chaosTurn
	// outcome is how the workflow moved on from the activity, and run is where. It is empty if there was no activity.
	outcome streambed.Outcome
	run     string
	// started is the time of the activity's last attempt, if the workflow waited for one.
	started int64
	// rows is how many that attempt reported, if it did.
	rows *int
}

// turns returns those of a run that has closed.
func (h *chaosHistory) turns() (turns []*keptTurn) {
	byEvent := map[int64]*keptTurn{}
	for _, event := range h.events {
		moveOn := func(turn *keptTurn, outcome streambed.Outcome, report *commonpb.Payloads) {
			if turn.outcome == "" {
				turn.outcome, turn.run, turn.rows = outcome, h.runOf(event.GetEventId()), decodeFirst[int](report)
			}
		}
		if e := event.GetMarkerRecordedEventAttributes(); e.GetMarkerName() == "SideEffect" {
			turns = append(turns, &keptTurn{chaosTurn: *decodeFirst[chaosTurn](e.GetDetails()["data"])})
		} else if event.GetActivityTaskScheduledEventAttributes() != nil {
			byEvent[event.GetEventId()] = turns[len(turns)-1]
		} else if e := event.GetActivityTaskStartedEventAttributes(); e != nil && byEvent[e.GetScheduledEventId()].outcome == "" {
			byEvent[e.GetScheduledEventId()].started = event.GetEventTime().AsTime().UnixMicro()
		} else if e := event.GetActivityTaskCompletedEventAttributes(); e != nil {
			moveOn(byEvent[e.GetScheduledEventId()], streambed.Completed, e.GetResult())
		} else if e := event.GetActivityTaskFailedEventAttributes(); e != nil {
			moveOn(byEvent[e.GetScheduledEventId()], streambed.Failed, e.GetFailure().GetApplicationFailureInfo().GetDetails())
		} else if e := event.GetActivityTaskTimedOutEventAttributes(); e != nil {
			moveOn(byEvent[e.GetScheduledEventId()], streambed.TimedOut, nil)
		} else if e := event.GetActivityTaskCanceledEventAttributes(); e != nil {
			moveOn(byEvent[e.GetScheduledEventId()], streambed.Canceled, e.GetDetails())
		} else if e := event.GetActivityTaskCancelRequestedEventAttributes(); e != nil && byEvent[e.GetScheduledEventId()].Fate == fateCanceled {
			moveOn(byEvent[e.GetScheduledEventId()], streambed.Canceled, nil)
		} else if event == h.events[len(h.events)-1] {
			for _, turn := range byEvent {
				moveOn(turn, streambed.Ended, nil)
			}
		}
	}
	return turns
}
