package lifecycle

import (
	"context"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/loss"
	"github.com/streambed/streambed/provider/internal/process"
	"github.com/streambed/streambed/provider/internal/temporal"
)

const (
	// runsOfNewStream is how many runs are compared with a stream that has just been made, and so has no task to stop at.
	runsOfNewStream = 2
	// replayRetry is the wait before a run that has not replayed is asked again.
	replayRetry = 30 * time.Second
)

// reviewRestart is the part of a review that follows a restart of the store.
func (r *Reconciler) reviewRestart(ctx context.Context, s temporal.Server, stream *streambed.Info, review *protocol.Review) error {
	if stream.Restart.Epoch == 0 || stream.Name.Run == "" {
		return nil
	}
	return r.compare(ctx, s, stream, review)
}

// compare finds out whether a store that has started again has lost tasks of a workflow, and notes that in a review.
//
// Readers are told of lost records by a notice. A run whose tasks are lost is made to replay. That states
// its readers again or, if it has read records that are lost, fails its task by name.
func (r *Reconciler) compare(ctx context.Context, s temporal.Server, stream *streambed.Info, review *protocol.Review) error {
	restart := stream.Restart
	owner, err := statusOf(ctx, s, stream.Name, stream.Run)
	if isGone(err) || (err == nil && owner.gone) {
		review.Compared = restart.Epoch
		return nil
	} else if err != nil {
		return err
	}
	run := temporal.Run{Workflow: stream.Name.ID, ID: owner.Run}
	lost, err := r.findLoss(ctx, s, run, restart, review)
	if err != nil {
		return err
	}
	if lost.ResetEvent != 0 {
		s.Metrics().Counter(process.WorkflowsAffected).Inc(1)
		r.Logger().Error("streambed: the store has gone back in time and lost records of this workflow; `streambed affected` lists all such",
			"Namespace", s.Namespace, "WorkflowID", run.Workflow, "RunID", lost.ResetRun, "ResetToEventID", lost.ResetEvent, "CanReplay", !lost.Read)
	}
	if lost.Tasks && owner.Outcome == "" {
		replayed, err := s.AskForReplay(ctx, run)
		// A run that cannot replay is retried by the server, until it is reset.
		if !replayed && !lost.Read {
			review.Next = time.Now().Add(replayRetry)
			return err
		}
	}
	review.Compared = restart.Epoch
	return nil
}

// findLoss asks in a review for the notice of any records that are lost.
func (r *Reconciler) findLoss(ctx context.Context, s temporal.Server, newest temporal.Run, restart streambed.Restart, review *protocol.Review) (loss.Loss, error) {
	bounds := loss.Bounds{Run: restart.Run, Started: restart.Started}
	if restart.Run == "" {
		bounds.Runs = runsOfNewStream
	}
	lost, err := loss.Find(ctx, r.Store, s, newest, bounds)
	if err != nil || lost.Written.IsZero() {
		return lost, err
	}
	review.Lost = lost.Written.UnixMicro()
	return lost, r.tellSharedOfLoss(ctx, s, newest, review.Lost)
}

// compareBeforeClosing puts the notice of any lost records ahead of a close, after which no reader waits for more.
func (r *Reconciler) compareBeforeClosing(ctx context.Context, s temporal.Server, closing *streambed.Info) error {
	if closing.Name.Owner != streambed.OwnerWorkflow || closing.Closed != "" {
		return nil
	}
	stream, suspect, err := r.describeBeforeClosing(ctx, closing.ID)
	if !suspect {
		return err
	}
	review := protocol.Review{Generation: stream.Generation, Next: time.Now()}
	if err := r.compare(ctx, s, &stream, &review); err != nil {
		return err
	}
	return r.Store.Review(ctx, stream.ID, review)
}

// TellOfLoss is compareBeforeClosing for a task that is about to close its stream. It leaves all but the notice to the review.
func (r *Reconciler) TellOfLoss(ctx context.Context, s temporal.Server, closing streambed.StreamID, run temporal.Run) error {
	stream, suspect, err := r.describeBeforeClosing(ctx, closing)
	if !suspect {
		return err
	}
	review := protocol.Review{Generation: stream.Generation, Next: time.Now()}
	if _, err := r.findLoss(ctx, s, run, stream.Restart, &review); err != nil || review.Lost == 0 {
		return err
	}
	return r.Store.Review(ctx, stream.ID, review)
}

// describeBeforeClosing also reports whether the stream has yet to be compared with its History.
func (r *Reconciler) describeBeforeClosing(ctx context.Context, id streambed.StreamID) (_ streambed.Info, suspect bool, _ error) {
	// The close could be the stream's first use since the restart.
	if err := r.Store.Touch(ctx, id); err != nil {
		return streambed.Info{}, false, err
	}
	stream, err := r.Store.Describe(ctx, id)
	return stream, err == nil && stream.Restart.Epoch != 0, err
}
