package commit

import (
	"context"
	"errors"
	"slices"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/subagent"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/lifecycle"
	"github.com/streambed/streambed/provider/internal/temporal"
)

// A sub-agent's task commits as any other does, but its records are staged in the stream that it shares.
// It still has a stream of its own, which lists its work and has its readers' and channels' state.

// A sharedStream is what a sub-agent's instance knows of that stream.
type sharedStream struct {
	name streambed.Name
	// id is zero until the run is listed as writing there.
	id streambed.StreamID
	// guard has the stream closed soon after its owner is.
	guard func(context.Context) error
	// lastStaged is the event that started the last task in the instance's History with a stage there, or 0.
	lastStaged int64
}

func (h *host) isSubAgent() bool { return h.shared.name.ID != "" }

// parent returns the run that started the chain, if any did.
func (h *host) parent() temporal.Run {
	if parent := h.info.ParentWorkflowExecution; parent != nil {
		return temporal.Run{Workflow: parent.ID, ID: parent.RunID}
	}
	return temporal.Run{}
}

// labelled returns verdicts from History with the producer ids that the run's activities write under.
func (h *host) labelled(verdicts []protocol.Verdict) []protocol.Verdict {
	verdicts = slices.Clone(verdicts)
	for i := 0; h.isSubAgent() && i < len(verdicts); i++ {
		verdicts[i].Producer = subagent.Label(verdicts[i].Producer, h.run().Workflow)
	}
	return verdicts
}

func (h *host) Admit(ctx context.Context) (temporal.Refusal, error) {
	s, err := h.ready(ctx)
	if err == nil {
		err = h.enterShared(ctx, s)
	}
	if refusal := lifecycle.RefusalOf(err); refusal != "" {
		return refusal, nil
	}
	return "", err
}

// enterShared returns why the shared stream would refuse the run's records, if it would.
func (h *host) enterShared(ctx context.Context, s temporal.Server) error {
	c, shared := h.committer, &h.shared
	stream, err := h.findShared(ctx)
	if err != nil {
		return err
	}
	if stream.Closed != "" {
		return streambed.ErrStreamClosed
	}
	if shared.id != stream.ID {
		err := c.Owners.ListPublisher(ctx, s, lifecycle.Publisher{
			Run: h.run(), Began: h.info.WorkflowStartTime, Previous: h.info.ContinuedExecutionRunID, Parent: h.parent(), Home: h.stream, Shared: &stream,
		})
		if err != nil {
			return err
		}
		shared.id, shared.guard = stream.ID, c.Owners.Guard(h.client, stream.ID)
	}
	return shared.guard(ctx)
}

// findShared seldom asks Temporal, since the task that started the sub-agent has made the stream.
func (h *host) findShared(ctx context.Context) (streambed.Info, error) {
	stream, err := h.committer.Store.Lookup(ctx, h.shared.name)
	if errors.Is(err, streambed.ErrNotFound) && !errors.Is(err, streambed.ErrErased) {
		return h.committer.Owners.Open(ctx, h.client, lifecycle.OpenRequest{Name: h.shared.name, Use: lifecycle.ToFollow})
	}
	return stream, err
}

// stageShared stages a sub-agent's records. If the stream has closed since the task's code was
// told that it was open, the task fails, and in its next attempt that code is told otherwise.
func (c *commit) stageShared(ctx context.Context, s temporal.Server, verdicts []protocol.Verdict) (err error) {
	h := c.host
	if c.result.Refusal != "" {
		return c.leaveShared()
	}
	if !c.result.Admitted {
		err = h.enterShared(ctx, s)
	}
	stage := c.stage
	stage.Workflow = h.run().Workflow
	for err == nil {
		c.shared = h.shared.id
		err = c.Store.Stage(ctx, c.shared, stage, protocol.Effects{Entries: c.result.Shared, Verdicts: verdicts, Since: h.shared.lastStaged + 1})
		if !errors.Is(err, protocol.ErrEarlierStage) {
			break
		}
		err = c.Settle(ctx, s, c.shared)
	}
	if lifecycle.RefusalOf(err) != "" && !c.result.Admitted {
		// No code asked, so another attempt would fare the same.
		return c.leaveShared()
	}
	return err
}

// leaveShared has the task go on with no stage in the shared stream.
func (c *commit) leaveShared() error {
	c.shared = streambed.StreamID{}
	if !c.isStaged() {
		c.done()
	}
	return nil
}
