package protocol

import (
	"context"
	"time"

	"github.com/streambed/streambed"
)

// An OwnerStore is the part of a [Store] that keeps an owned stream in step with
// what Temporal says of its owner.
type OwnerStore interface {
	// Reconcile closes a stream with its owner's outcome, or reopens it if that is empty.
	//
	// The caller describes the stream, then asks Temporal, then passes the
	// Generation that it saw. If that has moved the answer may be stale, and the
	// error is [ErrMoved]. With a stage unsettled it is [ErrEarlierStage].
	// After a close that only sub-agents' stages have held up, the stream takes no more of those.
	Reconcile(ctx context.Context, stream streambed.StreamID, generation int64, outcome streambed.Outcome) error
	// BeginRun makes a run the live one, as its first promotion would, and ends the one before.
	// If the run retries or resets another, replaces says so; it takes effect at most once for a run.
	//
	// It does nothing if the run is live already. Otherwise it refuses as Reconcile does, though not for a sub-agent's stage.
	BeginRun(ctx context.Context, stream streambed.StreamID, generation int64, run string, replaces *Replacement) error
	// RollBack undoes, in one atomic write, the tasks that Temporal accepted and has since lost. One
	// [streambed.Superseded] notice takes back their records. Their policy goes, and so do their truncations as far as
	// the records are still on disk. If it undoes a task, a run or a close, the run that goes on is live, with no watch and no listening.
	//
	// It refuses as Reconcile does, and also with [ErrMoved] if the stream's progress is no longer the one given.
	RollBack(ctx context.Context, stream streambed.StreamID, rollback Rollback) error
	// Runs returns up to limit, and at most 1,000, of the runs that have ended and
	// are not forgotten, in order of id, starting at from.
	Runs(ctx context.Context, stream streambed.StreamID, from string, limit int) ([]Run, error)
	// DueForReview returns some of the streams that are due and that the caller can
	// review, the earliest first. An owned stream falls due when it is created,
	// adopted, closed or reopened, and otherwise when its last Review said.
	DueForReview(ctx context.Context, req DueRequest) ([]streambed.StreamID, error)
	// Review records what a check of a stream's owner found.
	Review(ctx context.Context, stream streambed.StreamID, review Review) error
}

// A Run is the part of a stream that was written during one workflow run.
type Run struct {
	ID string `json:"id"`
	// From and To bound its offsets, To exclusive.
	From  int64     `json:"from,omitempty"`
	To    int64     `json:"to,omitempty"`
	Ended time.Time `json:"ended,omitzero"`
	// ResetFrom is the run whose History this one's begins with, if any.
	ResetFrom string `json:"resetFrom,omitempty"`
}

// A Rollback takes a stream back to what its workflow's History still has.
type Rollback struct {
	// Generation and From are as the stream was described before History was read.
	Generation int64
	From       streambed.Progress
	// To has the run that goes on, and the last staged task in its History. All later tasks and runs are lost.
	To streambed.Progress
	// Verdicts are applied as by [WorkStore.Resolve].
	Verdicts []Verdict
}

// A DueRequest asks for the streams that are due for review by Now, of those that one namespace can answer for.
//
// Those are the owned streams of that Namespace whose Cluster is this one or none, and all standalone
// streams. An owned stream of format 1 is given to any caller, until it has had a [Review] or another change of its time.
type DueRequest struct {
	Now                time.Time
	Namespace, Cluster string
}

// A Review is the result of a check of a stream's owner.
type Review struct {
	// Generation is the one that was reviewed. If it has moved, Next is not used and the stream stays due.
	Generation int64
	Next       time.Time
	// Cluster is recorded if the stream has none. See [streambed.CreateOptions].
	Cluster string
	// Forget lists ended runs whose History is gone. Their pins, receipts and [Work] go, as
	// does the state of producers whose id is the run's followed by a slash. A run
	// is kept while one that was reset from it is. Any stream takes this, for the runs of other workflows too.
	Forget []string
	// Compared, if it is the Epoch of the stream's [streambed.Restart], clears that.
	Compared streambed.Epoch
	// Lost, if not 0, is when History last recorded a write that the store has lost, in Unix
	// microseconds. Unless an earlier review has told of that one, it adds a notice: see [streambed.Record.IsLoss].
	Lost int64
}
