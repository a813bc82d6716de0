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
	// maxFailureDelay paces the failures of a task that keeps failing, which the server would retry at once.
	maxFailureDelay = 5 * time.Second
)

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
	// stream and shared are where the task is staged: the run's own stream, and the one that a sub-agent shares. Either may be zero.
	stream, shared streambed.StreamID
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

// stagedIn returns the streams that have a stage of the task. The shared one is first, since other workflows wait behind it.
func (c *commit) stagedIn() []streambed.StreamID {
	return slices.DeleteFunc([]streambed.StreamID{c.shared, c.stream}, func(id streambed.StreamID) bool { return id == streambed.StreamID{} })
}

func (c *commit) isStaged() bool { return len(c.stagedIn()) > 0 }

// accepted promotes in the background. The run's next task need not wait for that, unless it reads.
func (c *commit) accepted(s temporal.Server) {
	if store := c.stamp.Store; store != "" {
		c.host.chain.Store, c.host.chain.Unused = store, c.stamp.IsUnused()
		s.Remember(c.stage.Run, temporal.Chain{
			First: c.host.info.FirstRunID, Store: store, Unused: c.stamp.IsUnused(), Final: c.ending.endsRun, Worked: true,
			Shared: c.host.shared.name, Parent: c.host.parent(),
		})
	}
	verdicts := append(c.host.labelled(newest(c.result.LocalVerdicts, maxDecisions)), c.host.stopReading(c.result.Stopped, c.ending.endsRun)...)
	if !c.isStaged() {
		c.hint(s, verdicts)
		return
	}
	if c.stamp.Task != "" {
		c.host.lastStaged = c.stage.Started
	}
	if c.stamp.Shared() != "" {
		c.host.shared.lastStaged = c.stage.Started
	}
	c.Go(func() {
		if c.promoteAll(s) != nil {
			c.abandon()
		}
		c.done()
		c.hint(s, verdicts)
	})
}

// hint leaves to the reconciler what the task did to its chain, unless the stage said it all.
func (c *commit) hint(s temporal.Server, verdicts []protocol.Verdict) {
	info, ownStage := c.host.info, c.stream != streambed.StreamID{}
	// The end of a sub-agent is also news for the stream that it shares.
	mayMatter := c.host.isSubAgent() || (c.ending.outcome == "" && (info.RetryPolicy != nil || info.CronSchedule != ""))
	changed := c.ending.endsRun && mayMatter
	if !ownStage {
		// A task that has entered the stream has taken over any that awaited the chain.
		beginsChain := c.task.first && c.stage.Run == info.FirstRunID && c.host.stream == streambed.StreamID{}
		changed = beginsChain || c.ending.endsRun || (c.firstOfInstance && c.host.replaces())
	}
	// A task with a stage has checked for a rollback already.
	replayed := c.firstOfInstance && !c.task.first && !ownStage
	// Even a stage has no verdicts for the other streams that the run's activities wrote to.
	if changed || c.hasVerdicts || c.ending.endsRun || replayed || len(verdicts) > 0 {
		c.Owners.Hint(lifecycle.Hint{Server: s, Name: c.host.Name(), OnlyWork: !changed, Children: c.closedChildren, Replayed: replayed, Verdicts: verdicts})
	}
	if c.host.isSubAgent() && len(c.closedChildren)+len(c.result.LocalVerdicts) > 0 {
		c.Owners.Hint(lifecycle.Hint{Server: s, Name: c.host.shared.name, OnlyWork: true, Children: c.closedChildren, Verdicts: verdicts})
	}
}

func (c *commit) promoteAll(s temporal.Server) (err error) {
	began := time.Now()
	// A provider that is closing still finishes this.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(c.Context), promoteTimeout)
	defer cancel()
	for _, id := range c.stagedIn() {
		err = errors.Join(err, c.promote(ctx, s, id, c.stage))
	}
	if err == nil && !c.ending.endsRun && c.result.MayBeWoken() {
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

// abandon leaves the commit's stages, if any, to be settled from History.
func (c *commit) abandon() {
	c.done()
	for _, id := range c.stagedIn() {
		c.SettleLater(id)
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
