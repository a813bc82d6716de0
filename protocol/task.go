package protocol

import (
	"context"

	"github.com/streambed/streambed"
)

// A TaskStore is the part of a [Store] that commits Workflow Tasks and serves the runs that read.
type TaskStore interface {
	// Stage makes a task's effects durable but invisible. It does nothing if the
	// task is already staged, or was promoted.
	//
	// A sub-agent's task has only entries and verdicts. It is refused as an append is, if the stream has closed or a
	// verdict has ended its run's producer, and with [ErrEarlierStage] behind a stage that would close the stream.
	Stage(ctx context.Context, stream streambed.StreamID, task streambed.Task, effects Effects) error
	// Promote applies all of a staged task's effects and records its receipt, in
	// one atomic write. Promoting again returns the same receipt. A task's records
	// land even in a closed stream, since Temporal has accepted them.
	//
	// Stages are promoted in the order staged, or the error is [ErrEarlierStage].
	// A task that was dropped or never staged gives [ErrNoStage].
	Promote(ctx context.Context, stream streambed.StreamID, task streambed.Task) (Receipt, error)
	// Drop forgets a staged task. It does nothing to a task that is not staged.
	Drop(ctx context.Context, stream streambed.StreamID, task streambed.Task) error
	// Pending returns, in order of id, streams above after that have a stage, a
	// watcher, a subscription or a callback. An empty result is the end.
	Pending(ctx context.Context, after streambed.StreamID) ([]Pending, error)

	// Look returns where a stream stands, with all that was acknowledged before the call.
	// While the stream has a stage, the error is [ErrEarlierStage].
	//
	// Before it returns, all that the view lets the run read is durably safe from reclaim:
	// by the run's watch or, until the stream's next promotion, by a hold. So the task that
	// records the view must state a [Watch]. Only a look that needs a new hold writes.
	//
	// A look with a Home makes a pin in place of a hold. That grows with the stream until a [Verdict] ends it, and goes when a [Review] forgets the run.
	Look(ctx context.Context, req LookRequest) (View, error)
	// AwaitRun returns what the live run is waiting for, once that differs from the request.
	AwaitRun(ctx context.Context, req RunRequest) (RunStatus, error)
	// ListCarried returns, in order of topic, the cursors in another stream that the chain's runs have handed on.
	ListCarried(ctx context.Context, req CarriedRequest) ([]Carried, error)
	// Digests returns the stream's digest at offset, then at none or more of the
	// offsets that follow. A digest covers every record below its offset. One
	// whose last record is no longer on disk may give a [*streambed.TruncatedError].
	Digests(ctx context.Context, stream streambed.StreamID, offset int64) ([]uint64, error)
}

// Effects are all that one task does to its stream.
type Effects struct {
	// Since, unless it is 0, says that the task's History has no staged task which started at or after this event.
	// Stage refuses with [ErrMoved] if the stream has promoted one, has begun a later run, or has closed during this one.
	//
	// A sub-agent's task is not refused. Its promotion proves that Temporal has lost such tasks, and supersedes their records.
	Since int64 `json:"-"`
	// Verdicts are applied as by [WorkStore.Resolve], before the entries and the close.
	Verdicts []Verdict `json:"verdicts,omitempty"`
	// Entries are appended with an empty producer or, for a sub-agent, with its run's.
	Entries []streambed.Entry `json:"-"`
	// Import, if not zero, gives the offsets that records from elsewhere are to keep: these
	// entries and, if they are too few, those of the next tasks. The stream then starts at
	// From, and refuses appends with [ErrEarlierStage] until it reaches To. Stage refuses
	// with [streambed.ErrInvalid] if the stream has records or the run has begun to read it. The same
	// import again, as by a run that is retried or reset, only appends.
	Import Range `json:"import,omitzero"`
	// Truncate raises the base, but not past the end.
	Truncate int64 `json:"truncate,omitempty"`
	// Policy, if set, replaces the stream's.
	Policy *streambed.Policy `json:"policy,omitempty"`
	// Carry says where readers have stopped, for the next run's to start [streambed.FromCarried].
	Carry []Carried `json:"carry,omitempty"`
	// Watch, if set, replaces the run's readers. Any task ends another run's watch.
	Watch *Watch `json:"watch,omitempty"`
	// OtherWatch, if set, replaces what the run reads in other streams.
	OtherWatch *OtherWatch `json:"otherWatch,omitempty"`
	// Listening, if set, replaces the channels that the run has open.
	Listening *Listening `json:"listening,omitempty"`
	// EndsRun says that the run closes with this task, which ends its watches and its listening.
	EndsRun bool `json:"endsRun,omitempty"`
	// Close, if set, closes the stream.
	Close streambed.Outcome `json:"close,omitempty"`
}

// A Replacement says that a run takes the place of another. It puts a
// [streambed.Superseded] notice before the run's records, and reopens a closed stream.
type Replacement struct {
	Run string `json:"run"`
	// Reset says that the new run shares the start of that one's History.
	Reset bool `json:"reset,omitempty"`
	// Kept is the last staged task in the shared part, if any. Its Run is not set.
	Kept streambed.Task `json:"kept,omitzero"`
	// Continued says that Run had been followed by another before it was reset.
	Continued bool `json:"continued,omitempty"`
}

// Carried is where a run's reader of one topic stopped.
type Carried struct {
	Topic  string `json:"topic"`
	Reader int    `json:"reader"`
	// At is zero for a reader that was never placed.
	At streambed.Cursor `json:"at,omitzero"`
	// Other says that At is in another stream than the run's own.
	Other bool `json:"other,omitempty"`
}

// A Receipt records that a task was promoted.
type Receipt struct {
	// From and To bound the offsets of its records, To exclusive.
	From int64 `json:"from"`
	To   int64 `json:"to"`
}

// Pending says what a stream needs from a process that can reach Temporal.
type Pending struct {
	Stream          streambed.StreamID
	Staged, Watched bool
	// Subscribed says that its run has channels open, and Callbacks that it is a channel with callbacks.
	Subscribed, Callbacks bool
}
