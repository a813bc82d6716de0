package commit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/flow"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/fault"
	"github.com/streambed/streambed/provider/internal/lifecycle"
	"github.com/streambed/streambed/provider/internal/process"
	"github.com/streambed/streambed/provider/internal/runstate"
	"github.com/streambed/streambed/provider/internal/sdkhooks"
	"github.com/streambed/streambed/provider/internal/temporal"
)

const (
	// promoteTimeout bounds how long an accepted task's worker waits for the store.
	promoteTimeout = 5 * time.Second
	// optionalCallTimeout bounds how long a task waits for a call to Temporal that it can do without.
	optionalCallTimeout = time.Second
	// maxFailureDelay paces the failures of a task that keeps failing, which the server would retry at once.
	maxFailureDelay = 5 * time.Second
	// maxSignalAttempt is the last attempt at a closing task that gives way to a pending signal.
	maxSignalAttempt = 2
)

var errNeedsReplay = errors.New("streambed: the store has lost some of this run's tasks, so the run replays to check what it has read")

type sendFunc func(*sdkhooks.Completion) (*sdkhooks.Completed, error)

// A commit is one attempt at a task, from the moment its code has run until this process is done with it.
type commit struct {
	*Committer
	host   *host
	task   *task
	stage  streambed.Task
	result runstate.Result
	// firstOfInstance says that the task built its instance. The first task after a reset always does.
	firstOfInstance bool

	// prepared says that an earlier try at sending has set the fields below.
	prepared bool
	ending   ending
	stamp    temporal.Stamp
	// hasVerdicts says that the task has seen, or caused, an end of an activity that its stream may have to show.
	hasVerdicts bool
	// closedChildren may have verdicts for it too.
	closedChildren []string
	// stream is zero if nothing is staged.
	stream streambed.StreamID
	// staging is how long that took.
	staging time.Duration
}

// complete sends a task's completion, with its commit around it. The SDK calls it again after an error that it retries.
func (c *Committer) complete(ctx context.Context, s temporal.Server, req *sdkhooks.Completion, send sendFunc) error {
	req, unanswered := sdkhooks.WithoutCommitAnswer(req)
	t := c.task(req.GetTaskToken())
	if t == nil {
		if errors.Is(unanswered, sdkhooks.ErrNoInstance) {
			_, err := send(req)
			return err
		}
		return c.refuse(ctx, s, req, 2, fmt.Errorf("%w: %w", fault.ErrNotDrained, cmp.Or(unanswered, errors.New("the task took too long to complete"))))
	}
	req.Messages = slices.Concat(req.GetMessages(), t.rejections)
	var err error
	switch {
	case t.commit != nil:
		err = t.commit.complete(ctx, s, req, send)
	case t.history.used.Load() && !errors.Is(unanswered, sdkhooks.ErrNoInstance):
		err = c.refuse(ctx, s, req, t.attempt, fmt.Errorf("%w: %w", fault.ErrNotDrained, unanswered))
	default:
		// There was nothing to collect.
		_, err = send(req)
	}
	if err == nil {
		c.forget(t)
	} else {
		// The SDK ends ctx once it stops trying.
		context.AfterFunc(ctx, func() { c.forget(t) })
	}
	return err
}

func (c *commit) complete(ctx context.Context, s temporal.Server, req *sdkhooks.Completion, send sendFunc) error {
	if !c.prepared {
		if err := c.prepare(ctx, s, req); err != nil {
			c.abandon()
			return c.refuse(ctx, s, req, c.task.attempt, err)
		}
		c.prepared = true
	}
	if c.stamp.Store != "" {
		req.Identity = c.stamp.Onto(req.GetIdentity())
	}
	asks := c.isStaged() && followOn{
		endsRun: c.ending.endsRun, discardable: c.task.speculative && sdkhooks.OnlyRejects(req),
		needed: c.result.NeedsTask, wanted: c.result.WantsTask, followedOn: c.host.followsOn,
	}.asks()
	req.ForceCreateNewWorkflowTask = req.GetForceCreateNewWorkflowTask() || asks

	resp, err := send(req)
	if err != nil {
		// No error proves that the task was refused: a retry after a lost response gets NotFound. So History decides.
		context.AfterFunc(ctx, func() {
			c.abandon()
			c.hint(s, nil)
		})
		return err
	}
	c.host.followsOn = asks
	if discarded := resp.GetResetHistoryEventId() != 0; discarded && c.isStaged() {
		c.abandon()
		return sdkhooks.Evict(errors.New("streambed: the server discarded a task that used its stream; its code will run again"))
	} else if !discarded {
		c.accepted(s)
	}
	return nil
}

func (c *commit) isStaged() bool { return c.stream != streambed.StreamID{} }

// prepare makes the task's stamp, and stages the task if it has effects.
func (c *commit) prepare(ctx context.Context, s temporal.Server, req *sdkhooks.Completion) error {
	_, unreadable := c.task.history.facts()
	if err := cmp.Or(c.result.Failure, unreadable); err != nil {
		return err
	}
	if c.task.needsReplay && !c.firstOfInstance {
		return errNeedsReplay
	}
	info := c.host.info
	c.ending = endingOf(req.GetCommands(), info.CronSchedule != "", info.RetryPolicy != nil)
	c.host.activities.ledger.LearnCommands(req.GetCommands(), c.ending.endsRun)
	c.host.activities.add(c.result.LocalVerdicts)
	c.host.activities.take(c.stage.Run)
	c.hasVerdicts, c.host.activities.news = c.host.activities.news, false
	c.closedChildren = slices.Clone(c.host.activities.children)
	closesOutbox := c.ending.endsRun && c.result.Receives
	localWrote := c.task.history.localWrote.Swap(false)
	if !c.result.HasEffects() && !closesOutbox && !localWrote {
		// A task that leaves its stream alone may run anywhere, and goes without a stamp rather than fail.
		ctx, cancel := context.WithTimeout(ctx, optionalCallTimeout)
		defer cancel()
		if c.host.findChain(ctx, s) == nil {
			c.stamp = c.host.idleStamp(c.result.Selects)
		}
		return nil
	}
	began := time.Now()
	if err := c.writeStage(ctx, s); err != nil {
		return fmt.Errorf("streambed: staging the task: %w", err)
	}
	c.staging = time.Since(began)
	c.stamp = temporal.Stamp{Store: c.Store.ID(), Task: c.stage.ID}.WithReads(c.result.Looks, c.result.Selects)
	if c.result.Writes() {
		c.stamp = c.stamp.WithWrites()
	}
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

func (c *commit) writeStage(ctx context.Context, s temporal.Server) error {
	if err := c.host.enter(ctx, s); err != nil {
		return err
	}
	if err := c.host.resolveChildren(ctx, s, c.ending.endsRun); err != nil {
		return err
	}
	if chain := c.host.chain; c.ending.outcome != "" && chain.Store != "" && !chain.Unused {
		ctx, cancel := context.WithTimeout(ctx, optionalCallTimeout)
		defer cancel()
		// If this fails, the notice comes after the close, from the stream's review.
		_ = c.Owners.TellOfLoss(ctx, s, c.host.stream, c.host.run())
	}
	done := make(chan struct{})
	c.mu.Lock()
	c.staged[c.stage.ID] = done
	c.mu.Unlock()
	c.stream, c.host.lastCommit = c.host.stream, done
	effects := c.result.Effects
	effects.Verdicts, effects.EndsRun, effects.Close = c.host.activities.drain(), c.ending.endsRun, c.ending.outcome
	return c.Store.Stage(ctx, c.stream, c.stage, effects)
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
	// This completion is never sent, so its stage need not wait for History.
	return errors.Join(temporal.ErrSignalPending, c.Store.Drop(ctx, c.stream, c.stage))
}

// accepted promotes in the background. The run's next task need not wait for that, unless it reads.
func (c *commit) accepted(s temporal.Server) {
	if store := c.stamp.Store; store != "" {
		c.host.chain.Store, c.host.chain.Unused = store, c.stamp.IsUnused()
		s.Remember(c.stage.Run, temporal.Chain{First: c.host.info.FirstRunID, Store: store, Unused: c.stamp.IsUnused(), Final: c.ending.endsRun, Worked: true})
	}
	if !c.isStaged() {
		c.hint(s, newest(c.result.LocalVerdicts, maxDecisions))
		return
	}
	c.host.lastStaged = c.stage.Started
	c.Go(func() {
		if c.promote(s) != nil {
			c.abandon()
		}
		c.done()
		c.hint(s, newest(c.result.LocalVerdicts, maxDecisions))
	})
}

// hint leaves to the reconciler what the task did to its chain, unless the stage said it all.
func (c *commit) hint(s temporal.Server, verdicts []protocol.Verdict) {
	info := c.host.info
	mayRestart := info.RetryPolicy != nil || info.CronSchedule != ""
	changed := c.ending.endsRun && c.ending.outcome == "" && mayRestart
	if !c.isStaged() {
		beginsChain := c.task.first && c.stage.Run == info.FirstRunID
		changed = beginsChain || c.ending.endsRun || (c.firstOfInstance && c.host.replaces())
	}
	// A task with a stage has checked for a rollback already.
	replayed := c.firstOfInstance && !c.task.first && !c.isStaged()
	// Even a stage has no verdicts for the other streams that the run's activities wrote to.
	if changed || c.hasVerdicts || c.ending.endsRun || replayed {
		c.Owners.Hint(lifecycle.Hint{Server: s, Name: c.host.Name(), OnlyWork: !changed, Children: c.closedChildren, Replayed: replayed, Verdicts: verdicts})
	}
}

func (c *commit) promote(s temporal.Server) error {
	began := time.Now()
	// A provider that is closing still finishes this.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(c.Context), promoteTimeout)
	defer cancel()
	_, err := c.Store.Promote(ctx, c.stream, c.stage)
	if errors.Is(err, protocol.ErrEarlierStage) {
		if err = c.settleBefore(ctx, s, c.stream, c.stage.ID); err == nil {
			_, err = c.Store.Promote(ctx, c.stream, c.stage)
		}
	}
	if effects := &c.result.Effects; err == nil && !c.ending.endsRun && (effects.Watch != nil || effects.Listening != nil) {
		c.Delivery.Committed(c.stream)
	}
	s.Metrics().Timer(process.CommitLatency).Record(c.staging + time.Since(began))
	return err
}

// done tells whoever waits for this process's commit to look for themselves.
func (c *commit) done() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if done := c.staged[c.stage.ID]; done != nil {
		close(done)
		delete(c.staged, c.stage.ID)
	}
}

// abandon leaves the commit's stage, if any, to be settled from History.
func (c *commit) abandon() {
	c.done()
	if c.isStaged() {
		c.SettleLater(c.stream)
	}
}

// refuse fails a task in place of completing it. Left unanswered, the run would stall for the task's timeout.
func (c *Committer) refuse(ctx context.Context, s temporal.Server, req *sdkhooks.Completion, attempt int32, cause error) error {
	if errors.Is(cause, streambed.ErrStoreClosed) {
		cause = fmt.Errorf("%w; stop the workers before closing the provider or its store", cause)
	}
	cause = fault.ExplainErased(cause)
	if !errors.Is(cause, temporal.ErrSignalPending) {
		process.Count(s.Metrics(), process.TasksRefused, "reason", process.Reason(cause))
		c.Logger().Warn("streambed: refused to complete a Workflow Task, which will be retried", "Namespace", s.Namespace, "Attempt", attempt, "Error", cause)
	}
	delay := min(time.Duration(attempt-1)*250*time.Millisecond, maxFailureDelay)
	if flow.Pause(ctx, delay, nil) == nil {
		if err := s.FailTask(ctx, req.GetTaskToken(), req.GetIdentity(), cause); err != nil && !temporal.IsNotFound(err) {
			cause = errors.Join(cause, err)
		}
	}
	return sdkhooks.Evict(cause)
}
