package runstate

import (
	"context"
	"errors"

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
	// Admit returns why the stream that a sub-agent shares takes none of its records, if it does not.
	Admit(ctx context.Context) (temporal.Refusal, error)
	// Find readies another stream than the run's own to be looked at. If there is
	// none, the error matches [streambed.ErrNotFound], and if the run may not read it, [ErrForbidden].
	Find(ctx context.Context, req FindRequest) (Found, error)
	// Look says where a stream stands. A request with no stream is for the run's own. Its run is the host's to fill in.
	Look(ctx context.Context, req protocol.LookRequest) (protocol.View, error)
	// Changed is called after each effect.
	Changed() error
	// Returned is called with the workflow function's error.
	Returned(err error)
	// Commit takes the result of the task with this token, whose code has run.
	Commit(token []byte, result Result)
}

// A FindRequest names another stream. Known is its id, if the run has looked at it before.
type FindRequest struct {
	Name  streambed.Name
	Known streambed.StreamID
}

// Found is another stream, and the cursors in it that the chain's earlier runs have handed on.
type Found struct {
	ID      streambed.StreamID
	Name    streambed.Name
	Carried []protocol.Carried
}

// ErrForbidden refuses a read in another namespace.
var ErrForbidden = errors.New("the stream is in another namespace; let this provider read there with provider.AllowReadsFrom")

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
	// Shared are the entries of a sub-agent, which has none in Effects. Admitted says that its code
	// was told whether the shared stream takes them, and Refusal is what it was told.
	Shared   []streambed.Entry
	Admitted bool
	Refusal  temporal.Refusal
	// StartsWriter says that the task has started a sub-agent, or a Nexus operation that may have the stream's
	// name. Neither asks Temporal about the stream, so the store must have it, and this task, before they write.
	StartsWriter bool
	// HasShared says that the run has started a sub-agent, in this task or an earlier one.
	HasShared bool
	// Anchors says that a sub-agent has opened a reader whose place depends on where the task lands in the shared stream.
	Anchors bool
	// Stopped are the other streams in which the run has closed its last reader.
	Stopped []streambed.StreamID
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
	return len(r.Effects.Entries)+len(r.Shared)+len(r.Effects.Carry) > 0
}

// MayBeWoken reports whether the task states what the run waits for.
func (r *Result) MayBeWoken() bool {
	return r.Effects.Watch != nil || r.Effects.OtherWatch != nil || r.Effects.Listening != nil
}

// HasEffects reports whether the task has anything for the run's own stream.
func (r *Result) HasEffects() bool {
	e := &r.Effects
	writes := len(e.Entries) > 0 || e.Truncate > 0 || e.Policy != nil || e.Import.To > 0
	return writes || r.MayBeWoken() || len(e.Carry) > 0
}
