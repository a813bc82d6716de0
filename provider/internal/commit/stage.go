package commit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/sdkhooks"
	"github.com/streambed/streambed/provider/internal/temporal"
)

const (
	// optionalCallTimeout bounds how long a task waits for a call to Temporal that it can do without.
	optionalCallTimeout = time.Second
	// maxSignalAttempt is the last attempt at a closing task that gives way to a pending signal.
	maxSignalAttempt = 2
)

var errNeedsReplay = errors.New("streambed: the store has lost some of this run's tasks, so the run replays to check what it has read")

// prepare makes the task's stamp, and stages the task if it has effects.
func (c *commit) prepare(ctx context.Context, s temporal.Server, req *sdkhooks.Completion) error {
	_, unreadable := c.task.history.facts()
	if err := cmp.Or(c.result.Failure, unreadable); err != nil {
		return err
	}
	if c.task.needsReplay && !c.firstOfInstance {
		return errNeedsReplay
	}
	c.learnCommands(req)
	closesOutbox := c.ending.endsRun && c.result.Receives
	localWrote := c.task.history.localWrote.Swap(false)
	// A run is replayed after Temporal has gone back in time, and only a promotion finds the tasks of a sub-agent's that it lost.
	replayed := c.firstOfInstance && !c.task.first
	needsShared := c.host.isSubAgent() && (len(c.result.Shared) > 0 || c.result.StartsWriter || c.result.Anchors || replayed)
	needsOwn := c.result.HasEffects() || closesOutbox || localWrote || (c.result.StartsWriter && !needsShared)
	// Whoever gets a sub-agent's result looks only at that one, so it must have seen to its own children.
	resolves := c.host.isSubAgent() && c.ending.endsRun && len(c.host.activities.children) > 0
	if !needsOwn && !needsShared && !resolves && c.result.Refusal == "" {
		// A task that leaves its stream alone may run anywhere, and goes without a stamp rather than fail.
		ctx, cancel := context.WithTimeout(ctx, optionalCallTimeout)
		defer cancel()
		if c.host.findChain(ctx, s) == nil {
			c.stamp = c.host.idleStamp(c.result.Selects)
		}
		return nil
	}
	began := time.Now()
	if err := c.writeStages(ctx, s, needsOwn, needsShared); err != nil {
		return fmt.Errorf("streambed: staging the task: %w", err)
	}
	c.staging = time.Since(began)
	c.stamp = c.stampOfStages()
	if closesOutbox && c.task.attempt <= maxSignalAttempt {
		return c.checkOutbox(ctx, s)
	}
	// The signal waits for this task, so it overtakes no later one that closes the run. If it fails, the next stage sends it.
	if c.host.unmarked && !c.ending.endsRun {
		ctx, cancel := context.WithTimeout(ctx, optionalCallTimeout)
		defer cancel()
		c.host.unmarked = s.MarkUpgraded(ctx, c.host.run(), c.stamp.Store) != nil
	}
	return nil
}

// learnCommands works out what the task does to its run and its activities.
func (c *commit) learnCommands(req *sdkhooks.Completion) {
	info, activities := c.host.info, &c.host.activities
	c.ending = endingOf(req.GetCommands(), info.CronSchedule != "", info.RetryPolicy != nil)
	activities.ledger.LearnCommands(req.GetCommands(), c.ending.endsRun)
	activities.add(c.result.LocalVerdicts)
	activities.take(c.stage.Run)
	c.hasVerdicts, activities.news = activities.news, false
	if c.hasVerdicts {
		c.closedChildren = slices.Clone(activities.children)
	}
}

func (c *commit) writeStages(ctx context.Context, s temporal.Server, own, shared bool) error {
	h := c.host
	if err := h.enter(ctx, s); err != nil {
		return err
	}
	cutsOff := own && c.ending.outcome != "" && c.mayHaveSubAgents()
	err := h.resolveChildren(ctx, s, cutsOff || (c.ending.endsRun && h.activities.anyChild))
	if err != nil || (!own && !shared) {
		return err
	}
	var ended []protocol.Verdict
	if cutsOff {
		if ended, err = c.Owners.EndSubAgents(ctx, h.stream); err != nil {
			return err
		}
	}
	if shared {
		if err := h.resolveElsewhere(ctx, s); err != nil {
			return err
		}
	}
	done := make(chan struct{})
	c.mu.Lock()
	c.staged[c.stage.ID] = done
	c.mu.Unlock()
	h.lastCommit = done
	verdicts := h.drainVerdicts()
	if own {
		if err := c.stageOwn(ctx, s, newest(slices.Concat(ended, verdicts), protocol.MaxVerdicts)); err != nil || !shared {
			return err
		}
	}
	return c.stageShared(ctx, s, verdicts)
}

// mayHaveSubAgents reports whether this run, or an earlier one, may have shared the chain's stream.
func (c *commit) mayHaveSubAgents() bool {
	return !c.host.isSubAgent() && (c.result.HasShared || c.host.info.ContinuedExecutionRunID != "")
}

func (c *commit) stageOwn(ctx context.Context, s temporal.Server, verdicts []protocol.Verdict) error {
	if chain := c.host.chain; c.ending.outcome != "" && chain.Store != "" && !chain.Unused {
		ctx, cancel := context.WithTimeout(ctx, optionalCallTimeout)
		defer cancel()
		// If this fails, the notice comes after the close, from the stream's review.
		_ = c.Owners.TellOfLoss(ctx, s, c.host.stream, c.host.run())
	}
	c.stream = c.host.stream
	effects := c.result.Effects
	effects.Verdicts, effects.EndsRun, effects.Close = verdicts, c.ending.endsRun, c.ending.outcome
	return c.Store.Stage(ctx, c.stream, c.stage, effects)
}

func (c *commit) stampOfStages() temporal.Stamp {
	stamp := temporal.Stamp{Store: c.Store.ID()}.WithReads(c.result.Looks, c.result.Selects)
	for _, id := range c.stagedIn() {
		if id == c.stream {
			stamp.Task = c.stage.ID
		} else {
			stamp = stamp.WithShared(c.stage.ID)
		}
	}
	if c.result.Writes() {
		stamp = stamp.WithWrites()
	}
	if c.result.Refusal != "" {
		stamp = stamp.WithRefusal(c.result.Refusal)
	}
	return stamp
}

// checkOutbox refuses a closing task that one of the provider's own signals could overtake.
//
// The server would fail that task, and abort the updates in it. When a worker fails a task, the server
// sends them again. No batch can enter the outbox while the task is staged, so one look there is enough.
func (c *commit) checkOutbox(ctx context.Context, s temporal.Server) error {
	subs, err := c.Store.Subscriptions(ctx, protocol.SubscriptionsRequest{Stream: c.stream})
	if err != nil || subs.Run != c.stage.Run || subs.Outbox.Number <= c.result.Acked {
		return err
	}
	// Sending it here puts it in the next attempt, whatever became of its sender. If the server refuses it, it overtakes nothing.
	if s.SendBatch(ctx, c.host.run(), c.Store.ID(), subs.Outbox) != nil {
		return nil //nolint:nilerr // As above.
	}
	// This completion is never sent, so its stages need not wait for History.
	err = temporal.ErrSignalPending
	for _, id := range c.stagedIn() {
		err = errors.Join(err, c.Store.Drop(ctx, id, c.stage))
	}
	return err
}
