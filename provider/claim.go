package provider

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider/internal/outcome"
	"github.com/streambed/streambed/provider/internal/temporal"
	"github.com/streambed/streambed/web"
)

// claimSlack allows for the ways in which SDKs round a time to milliseconds.
const claimSlack = 1

// A claim is a request's word that it comes from an attempt of an activity. Temporal is asked whether that attempt is running.
//
// The activity's task token would prove no more. It is unsigned, its format is private, and the
// server checks one only in calls that change the activity, such as a heartbeat.
type claim struct {
	web.Attempt
	server temporal.Server
	run    temporal.Run
}

// verify returns the attempt and its activity if it is running, or else why it may not write.
func (c *claim) verify(ctx context.Context) (*temporal.PendingActivity, *temporal.ScheduledActivity, error) {
	pending, err := c.pending(ctx)
	if err != nil {
		return nil, nil, err
	}
	// The claim's time says which activity it means, if several have had its id.
	by := time.UnixMilli(c.Time + claimSlack + 1)
	running := c.matches(pending)
	if running {
		by = pending.Scheduled
	} else if pending != nil && !pending.Started.IsZero() && c.Time > pending.Started.UnixMilli()+claimSlack {
		return nil, nil, fmt.Errorf("%w: no attempt of activity %q was scheduled as late as %d; send the time that Temporal gave the attempt, in Unix milliseconds", streambed.ErrInvalid, c.Activity, c.Time)
	}
	activity, err := c.server.ScheduledActivity(ctx, c.run, c.Activity, by)
	switch {
	case err != nil:
		return nil, nil, err
	case activity == nil:
		return nil, nil, fmt.Errorf("%w: run %q of workflow %q had scheduled no activity %q by the Unix millisecond %d; a local activity cannot write over HTTP",
			streambed.ErrNotFound, c.run.ID, c.run.Workflow, c.Activity, c.Time)
	case running && activity.Outcome == "":
		return pending, activity, nil
	}
	producer := outcome.Producer(c.run.ID, c.Activity, activity.Time)
	if pending == nil || activity.Outcome != "" {
		return nil, nil, &streambed.AbortedError{Producer: producer, Outcome: cmp.Or(activity.Outcome, streambed.Ended)}
	}
	return nil, nil, &streambed.StaleAttemptError{Producer: producer, Attempt: int64(c.Number), Newest: int64(pending.Attempt)}
}

// isOver reports whether Temporal says that the attempt is no longer running. With no answer it is not.
func (c *claim) isOver(ctx context.Context) bool {
	pending, err := c.pending(ctx)
	return err == nil && !c.matches(pending)
}

func (c *claim) pending(ctx context.Context) (*temporal.PendingActivity, error) {
	pending, err := c.server.PendingActivity(ctx, c.run, c.Activity)
	if temporal.IsNotFound(err) {
		return nil, fmt.Errorf("%w: workflow %q has no run %q in namespace %q", streambed.ErrNotFound, c.run.Workflow, c.run.ID, c.server.Namespace)
	}
	return pending, err
}

// matches reports whether the claim is of the attempt that a worker has now.
// An id can be used again in a run, and an operator can lower a number, so the time must match too.
func (c *claim) matches(pending *temporal.PendingActivity) bool {
	if pending == nil || pending.Started.IsZero() || pending.Attempt != c.Number {
		return false
	}
	return pending.Scheduled.UnixMilli()-claimSlack <= c.Time && c.Time <= pending.Started.UnixMilli()+claimSlack
}
