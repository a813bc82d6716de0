package commit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/api/serviceerror"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/flow"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/process"
	"github.com/streambed/streambed/provider/internal/temporal"
)

const (
	// fenceAfter is how long a stage may be undecided before its worker is taken
	// for dead. Being wrong is safe, and costs that task a retry.
	fenceAfter = 2 * time.Second
	// ownCommitWait is how long a commit under way in this process gets before History is asked.
	ownCommitWait = 250 * time.Millisecond
)

// Settle promotes or drops the stages that a stream has now, in order.
func (c *Committer) Settle(ctx context.Context, s temporal.Server, id streambed.StreamID) error {
	return c.settleBefore(ctx, s, id, "")
}

// SettleLater settles a stream's stages in the background.
func (c *Committer) SettleLater(id streambed.StreamID) { c.settling.Ensure(id) }

func (c *Committer) settleStream(id streambed.StreamID) error {
	stream, err := c.Store.Describe(c.Context, id)
	if err != nil || len(stream.Stages) == 0 {
		return err
	}
	s, err := c.Clients.ServerIn(stream.Name.Namespace)
	if err != nil {
		return err
	}
	err = c.Settle(c.Context, s, id)
	if errors.As(err, new(*serviceerror.NamespaceNotFound)) {
		return fmt.Errorf("is the client connected to the cluster that this store served? %w", err)
	}
	return err
}

// settleBefore, given the id of a stage, settles only those before it.
func (c *Committer) settleBefore(ctx context.Context, s temporal.Server, id streambed.StreamID, before string) error {
	stream, err := c.Store.Describe(ctx, id)
	if err != nil {
		return err
	}
	stages := stream.Stages
	if before != "" {
		// If it is not there, another process has promoted it. Those that are there came later.
		stages = stages[:max(slices.IndexFunc(stages, func(stage streambed.Task) bool { return stage.ID == before }), 0)]
	}
	for len(stages) > 0 {
		left, err := c.settleOnce(ctx, s, &stream, stages[0])
		if err != nil {
			return fmt.Errorf("streambed: settling a task of %s: %w", stream.Name, err)
		}
		stages = stages[1:]
		// What is left was read after the first stage had gone, and so after these were listed.
		for len(stages) > 0 && !hasStage(left, stages[0]) {
			stages = stages[1:]
		}
	}
	return nil
}

func hasStage(stages []streambed.Task, stage streambed.Task) bool {
	return slices.ContainsFunc(stages, func(t streambed.Task) bool { return t.ID == stage.ID })
}

// settleOnce is settleStage, shared by all in this process who wait for the stage. Each of many parallel sub-agents waits for all before it.
func (c *Committer) settleOnce(ctx context.Context, s temporal.Server, stream *streambed.Info, stage streambed.Task) ([]streambed.Task, error) {
	flight := c.settlings.DoChan(stream.ID.String()+stage.ID, func() (any, error) { return c.settleStage(ctx, s, stream, stage) })
	select {
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case result := <-flight:
		if result.Err != nil && result.Shared {
			// It may have ended with another caller's context.
			return c.settleStage(ctx, s, stream, stage)
		}
		left, _ := result.Val.([]streambed.Task)
		return left, result.Err
	}
}

// promote promotes a stage that the server has accepted, after any that came before it.
func (c *Committer) promote(ctx context.Context, s temporal.Server, id streambed.StreamID, stage streambed.Task) error {
	_, err := c.Store.Promote(ctx, id, stage)
	if !errors.Is(err, protocol.ErrEarlierStage) {
		return err
	}
	if err := c.settleBefore(ctx, s, id, stage.ID); err != nil {
		return err
	}
	_, err = c.Store.Promote(ctx, id, stage)
	return err
}

// ownCommit returns a channel that is closed when this process is done with a stage, or nil if it has no commit of it under way.
func (c *Committer) ownCommit(stage streambed.Task) <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.staged[stage.ID]
}

// settleStage returns the stream's stages once this one is no longer among them.
func (c *Committer) settleStage(ctx context.Context, s temporal.Server, stream *streambed.Info, stage streambed.Task) ([]streambed.Task, error) {
	polls, delays := flow.BackOff(time.Millisecond, ownCommitWait/10), flow.BackOff(25*time.Millisecond, fenceAfter/4)
	for {
		own := c.ownCommit(stage)
		if own != nil {
			if err := flow.Pause(ctx, ownCommitWait, own); err != nil {
				return nil, err
			}
		}
		now, err := c.Store.Describe(ctx, stream.ID)
		if err != nil || !hasStage(now.Stages, stage) {
			return now.Stages, err
		}
		age, pauses := time.Since(stage.Staged).Abs(), delays
		if own == nil && stage.Workflow != "" && age < ownCommitWait {
			// In a tree it is usual to be behind another process's commit, so that gets its time too.
			pauses = polls
		} else if fate, err := c.findFate(ctx, s, runOf(stream, stage), stage, c.ownCommit(stage) == nil && age >= fenceAfter); err != nil {
			return nil, err
		} else if fate != undecided {
			if err := c.applyFate(ctx, s, stream, stage, fate); err != nil {
				return nil, err
			}
			now, err = c.Store.Describe(ctx, stream.ID)
			return now.Stages, err
		}
		if own == nil {
			if err := flow.Pause(ctx, pauses.NextBackOff(), nil); err != nil {
				return nil, err
			}
		}
	}
}

func runOf(stream *streambed.Info, stage streambed.Task) temporal.Run {
	return temporal.Run{Workflow: cmp.Or(stage.Workflow, stream.Name.ID), ID: stage.Run}
}

func (c *Committer) applyFate(ctx context.Context, s temporal.Server, stream *streambed.Info, stage streambed.Task, fate fate) (err error) {
	outcome := "promoted"
	if fate == refused {
		outcome, err = "dropped", c.Store.Drop(ctx, stream.ID, stage)
	} else {
		_, err = c.Store.Promote(ctx, stream.ID, stage)
	}
	if err != nil {
		return err
	}
	if stage.Workflow == "" {
		// The stage's own worker may be dead, so this process takes the turn.
		c.Delivery.Committed(stream.ID)
	}
	process.Count(s.Metrics(), process.StagesSettled, "outcome", outcome)
	c.Logger().Info("streambed: settled a staged task from History", "WorkflowID", runOf(stream, stage).Workflow, "RunID", stage.Run, "Outcome", outcome)
	return nil
}

// findFate finds a stage's fate. With fence, it makes one for a stage that has none.
func (c *Committer) findFate(ctx context.Context, s temporal.Server, run temporal.Run, stage streambed.Task, fence bool) (fate, error) {
	found, err := fateOf(stage, s.HistoryBackward(ctx, run))
	if temporal.IsNotFound(err) {
		err = nil
	}
	if found != undecided || !fence || err != nil {
		return found, err
	}
	// Only NotFound proves the token dead: a server can be set to ignore the failure and answer success.
	// Another cluster answers that it lacks the token's namespace, and so decides nothing.
	cause := errors.New("streambed: the worker stopped before the server took this task's completion")
	if err := s.FailTask(ctx, stage.Token, "streambed", cause); !temporal.IsNotFound(err) {
		return undecided, err
	}
	switch found, err = fateOf(stage, s.HistoryBackward(ctx, run)); {
	case temporal.IsNotFound(err):
		c.Logger().Error("streambed: dropping a staged task whose History was deleted before its fate was read",
			"WorkflowID", run.Workflow, "RunID", run.ID, "StartedEventID", stage.Started)
		return refused, nil
	case found == undecided && err == nil:
		return refused, nil
	}
	return found, err
}
