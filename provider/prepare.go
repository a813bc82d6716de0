package provider

import (
	"context"
	"errors"
	"fmt"

	enumspb "go.temporal.io/api/enums/v1"

	"github.com/streambed/streambed"
)

// prepare finds the chain's home, and stages the task if it has effects.
func (c *commit) prepare(ctx context.Context, s server, req *completion) error {
	if c.failure != nil {
		return c.failure
	}
	e := &c.effects
	p, used := s.p, len(e.Entries) > 0 || e.Watch != nil || e.Listening != nil || e.Truncate > 0 || e.Policy != nil || len(e.Carry) > 0 || e.Import.To > 0
	if err := c.findHome(ctx, s); err != nil || c.home != p.store.ID() {
		// A task that leaves its stream alone may run anywhere.
		if !used {
			return nil
		}
		return errors.Join(err, p.checkHome(c.home, c.name.ID))
	}
	c.noteClose(req)
	id, err := c.findStream(ctx, s, used)
	if err == nil && (used || e.EndsRun || e.Replaces != nil) {
		c.stream = id
		err = p.store.Stage(ctx, id, c.task, *e)
	}
	if err != nil && (used || !errors.Is(err, streambed.ErrNotFound)) {
		return fmt.Errorf("streambed: staging the task: %w", err)
	}
	return nil
}

func (c *commit) findHome(ctx context.Context, s server) (err error) {
	found, run := c.Chain, &execution{WorkflowId: c.name.ID, RunId: c.task.Run}
	switch {
	case found.Home != "":
	case c.Whole:
		found, err = s.inherit(ctx, run, found)
	default:
		found, err = s.locate(ctx, run, false)
	}
	if c.home = found.Home; c.home == "" && err == nil {
		c.home = s.p.store.ID()
	}
	return err
}

// noteClose closes the stream with the task, where the task surely ends the chain.
func (c *commit) noteClose(req *completion) {
	for _, command := range req.GetCommands() {
		var outcome streambed.Outcome
		var mayGoOn bool
		switch command.GetCommandType() {
		case enumspb.COMMAND_TYPE_COMPLETE_WORKFLOW_EXECUTION:
			outcome, mayGoOn = streambed.Completed, c.cron
		case enumspb.COMMAND_TYPE_FAIL_WORKFLOW_EXECUTION:
			outcome, mayGoOn = streambed.Failed, c.cron || c.retries
		case enumspb.COMMAND_TYPE_CANCEL_WORKFLOW_EXECUTION:
			outcome = streambed.Canceled
		case enumspb.COMMAND_TYPE_CONTINUE_AS_NEW_WORKFLOW_EXECUTION:
			mayGoOn = true
		default:
			continue
		}
		if c.effects.EndsRun = true; !mayGoOn {
			c.effects.Close = outcome
		}
	}
}

// findStream returns the stream, making it only if the task used it. Otherwise
// it matters to a chain's first task, which adopts one that awaited it, and to the
// tasks that end or replace a run.
func (c *commit) findStream(ctx context.Context, s server, used bool) (streambed.StreamID, error) {
	store, replacing := s.p.store, c.reset || (c.retryOf != "" && c.First)
	if !used && c.First && c.task.Run == c.name.Run {
		_, err := store.Lookup(ctx, workflowStream(c.name.Namespace, c.name.ID, ""))
		if used = err == nil; err != nil && !errors.Is(err, streambed.ErrNotFound) {
			return streambed.StreamID{}, err
		}
	}
	if !used && !replacing && !c.effects.EndsRun {
		return streambed.StreamID{}, nil
	}
	info, err := store.Lookup(ctx, c.name)
	switch {
	case errors.Is(err, streambed.ErrNotFound) && used:
		info, err = s.create(ctx, c.name)
	case err != nil || !replacing || info.Run == c.task.Run:
	case c.reset:
		c.effects.Replaces, err = s.readReset(ctx, &execution{WorkflowId: c.name.ID, RunId: c.task.Run})
	default:
		c.effects.Replaces, err = c.findRetried(ctx, s)
	}
	return info.ID, err
}

// findRetried returns the last attempt that completed a task. Those since left no notice, so it is still to be replaced.
func (c *commit) findRetried(ctx context.Context, s server) (*streambed.Replacement, error) {
	run := c.retryOf
	for attempt := c.runAttempt - 1; attempt > 1; attempt-- {
		found, err := s.readChain(ctx, &execution{WorkflowId: c.name.ID, RunId: run}, false)
		if err != nil && !isNotFound(err) {
			return nil, err
		} else if found.Worked || found.Previous == "" {
			break
		}
		run = found.Previous
	}
	return &streambed.Replacement{Run: run}, nil
}

// readReset returns what a reset run replaces, or nil if a task has completed since the reset.
func (s server) readReset(ctx context.Context, run *execution) (replaces *streambed.Replacement, err error) {
	for event, err := range s.historyBackward(ctx, run) {
		if err != nil {
			return nil, err
		}
		completed, failed := event.GetWorkflowTaskCompletedEventAttributes(), event.GetWorkflowTaskFailedEventAttributes()
		if replaces == nil && completed != nil {
			return nil, nil
		} else if replaces == nil && failed.GetNewRunId() == run.GetRunId() {
			replaces = &streambed.Replacement{Run: failed.GetBaseRunId(), Reset: true}
		} else if task := stampOf(completed.GetIdentity()).task; task != "" {
			replaces.Kept = streambed.Task{ID: task, Started: completed.GetStartedEventId()}
			break
		}
	}
	if replaces == nil {
		return nil, nil
	}
	next, _, err := s.endOf(ctx, &execution{WorkflowId: run.GetWorkflowId(), RunId: replaces.Run}, false)
	if replaces.Continued = next != ""; isNotFound(err) {
		err = nil
	}
	return replaces, err
}
