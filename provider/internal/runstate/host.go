package runstate

import (
	"context"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/temporal"
)

// A Host connects one [Run] to a store, and to whatever runs its tasks.
type Host interface {
	// Name returns the name of the run's stream.
	Name() streambed.Name
	// Task returns a number that changes with each task.
	Task() int64
	// Stamp returns that of the task which is being replayed or, with upcoming, of the one whose events are being applied.
	Stamp(upcoming bool) (temporal.Stamp, error)
	// Look says where the stream stands. The request's stream and run are the host's to fill in.
	Look(ctx context.Context, req protocol.LookRequest) (protocol.View, error)
	// Changed is called after each effect.
	Changed() error
	// Returned is called with the workflow function's error.
	Returned(err error)
	// Commit takes the result of the task with this token, whose code has run.
	Commit(token []byte, result Result)
}

// A Source is the part of a store that workflow code reads. An export is one too.
type Source interface {
	Describe(context.Context, streambed.StreamID) (streambed.Info, error)
	Read(context.Context, streambed.ReadRequest) (streambed.Page, error)
	Digests(context.Context, streambed.StreamID, int64) ([]uint64, error)
}

// A Result is what a run has done in one task.
type Result struct {
	Effects protocol.Effects
	Looks   []temporal.Look
	// LocalVerdicts are on the local activities that have failed. They are no reason to stage.
	LocalVerdicts []protocol.Verdict
	// Selects says that the run has a reader in a selector.
	Selects bool
	// Failure is why the task must not complete.
	Failure error
	// NeedsTask says that code waits for what only another task can give. WantsTask says that another would have records to read.
	NeedsTask, WantsTask bool
	// Receives says that the run may be sent a batch, and Acked is the last that it has handled.
	Receives bool
	Acked    int64
}

// Writes reports whether the task has effects that a later one would not repeat, and whose loss a reader would see.
func (r *Result) Writes() bool {
	return len(r.Effects.Entries) > 0 || len(r.Effects.Carry) > 0
}

// HasEffects reports whether the task has anything for the store.
func (r *Result) HasEffects() bool {
	e := &r.Effects
	writes := len(e.Entries) > 0 || e.Truncate > 0 || e.Policy != nil || e.Import.To > 0
	reads := e.Watch != nil || e.Listening != nil || len(e.Carry) > 0
	return writes || reads
}
