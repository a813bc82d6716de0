package streambed

import (
	"cmp"
	"context"
	"fmt"
	"time"
)

// A TaskStore is the part of a [Store] that commits Workflow Tasks and wakes
// the runs that read. Package provider drives it; other programs have no need to.
//
// Whatever one process begins here, any other on the same store can finish.
type TaskStore interface {
	// Stage makes a task's effects durable but invisible. It does nothing if the
	// task is already staged, or was promoted.
	Stage(ctx context.Context, stream StreamID, task Task, effects Effects) error
	// Promote applies all of a staged task's effects and records its receipt, in
	// one atomic write. Promoting again returns the same receipt. A task's records
	// land even in a closed stream, since Temporal has accepted them.
	//
	// Stages are promoted in the order staged, or the error is [ErrEarlierStage].
	// A task that was dropped or never staged gives [ErrNoStage].
	Promote(ctx context.Context, stream StreamID, task Task) (Receipt, error)
	// Drop forgets a staged task. It does nothing to a task that is not staged.
	Drop(ctx context.Context, stream StreamID, task Task) error
	// Pending returns, in order of id, streams above after that have a stage, a
	// watcher, a subscription or a callback. An empty result is the end.
	Pending(ctx context.Context, after StreamID) ([]Pending, error)

	// NextWake returns the wake to send to a run, having recorded it durably.
	//
	// If the newest wake is unacknowledged and numbered above req.After, that is
	// the one. Otherwise it waits until the run has acknowledged that wake and
	// some reader of the run has a record, a notice or an error that it has not
	// been shown. It returns [ErrNotWatching] when the run has no readers.
	NextWake(ctx context.Context, req WakeRequest) (Wake, error)
	// EndWatch stops the wakes and the notifications of a run that has closed. What it was shown stays pinned.
	EndWatch(ctx context.Context, stream StreamID, run string) error
	// Digests returns the stream's digest at offset, then at none or more of the
	// offsets that follow. A digest covers every record below its offset. One
	// whose last record is no longer on disk may give a [*TruncatedError].
	Digests(ctx context.Context, stream StreamID, offset int64) ([]uint64, error)
}

// A Task is one attempt at a Workflow Task.
type Task struct {
	// ID is unique to the attempt, and is its stamp in History.
	ID string `json:"id"`
	// Run and Started, the id of its WorkflowTaskStarted event, say where to look for that stamp.
	Run     string `json:"run"`
	Started int64  `json:"started"`
	// Token lets another process fail the attempt, so that its fate is certain.
	Token []byte `json:"token,omitempty"`
	// Staged is when the store took the stage. The store sets it.
	Staged time.Time `json:"staged,omitzero"`
}

// Effects are all that one task does to its stream.
type Effects struct {
	// Entries are appended with an empty producer.
	Entries []Entry `json:"-"`
	// Import, if not zero, gives the offsets that records from elsewhere are to keep: these
	// entries and, if they are too few, those of the next tasks. The stream then starts at
	// From, and refuses appends with [ErrEarlierStage] until it reaches To. Stage refuses
	// with [ErrInvalid] if the stream has records or the run has begun to read it. The same
	// import again, as by a run that is retried or reset, only appends.
	Import Range `json:"import,omitzero"`
	// Replaces is set on the first task of a run that retries or resets another.
	Replaces *Replacement `json:"replaces,omitempty"`
	// Truncate raises the base, but not past the end.
	Truncate int64 `json:"truncate,omitempty"`
	// Policy, if set, replaces the stream's.
	Policy *Policy `json:"policy,omitempty"`
	// Carry says where readers have stopped, for the next run's to start [FromCarried].
	Carry []Carried `json:"carry,omitempty"`
	// Watch, if set, replaces the run's readers. Any task ends another run's watch.
	Watch *Watch `json:"watch,omitempty"`
	// Listening, if set, replaces the channels that the run has open.
	Listening *Listening `json:"listening,omitempty"`
	// EndsRun says that the run closes with this task, which ends its watch and its listening.
	EndsRun bool `json:"endsRun,omitempty"`
	// Close, if set, closes the stream.
	Close Outcome `json:"close,omitempty"`
}

// A Replacement says that a run takes the place of another. It puts a
// [Superseded] notice before the task's records, and reopens a closed stream.
type Replacement struct {
	Run string `json:"run"`
	// Reset says that the new run shares the start of that one's History.
	Reset bool `json:"reset,omitempty"`
	// Kept is the last staged task in the shared part, if any. Its Run is not set.
	Kept Task `json:"kept,omitzero"`
	// Continued says that Run had been followed by another before it was reset.
	Continued bool `json:"continued,omitempty"`
}

// Carried is where a run's reader of one topic stopped.
type Carried struct {
	Topic  string `json:"topic"`
	Reader int    `json:"reader"`
	// At is zero for a reader that was never placed.
	At Cursor `json:"at,omitzero"`
}

// maxImported is the highest integer that every reader of JSON holds exactly.
const maxImported = 1 << 53

// Validate returns an error matching [ErrInvalid], or a [*LimitError], if task cannot be staged with effects.
func (t *Task) Validate(effects *Effects) error {
	if t.ID == "" || t.Run == "" || t.Started < 0 {
		return fmt.Errorf("%w: a task needs an id, a run and a started event", ErrInvalid)
	}
	for _, id := range [...]string{t.ID, t.Run} {
		if err := validateID("task id", id); err != nil {
			return err
		}
	}
	if r := effects.Replaces; r != nil {
		if r.Run == "" || r.Run == t.Run {
			return fmt.Errorf("%w: run %q can only replace another run, not %q", ErrInvalid, t.Run, r.Run)
		}
		if err := cmp.Or(validateID("run id", r.Run), validateID("task id", r.Kept.ID)); err != nil {
			return err
		}
	}
	if r := effects.Import; r.From < 0 || r.To < r.From || r.To > maxImported {
		return fmt.Errorf("%w: cannot import offsets %d to %d", ErrInvalid, r.From, r.To)
	}
	if effects.Policy != nil {
		if err := effects.Policy.Validate(); err != nil {
			return err
		}
	}
	for _, carried := range effects.Carry {
		if err := (&ReadRequest{Start: After(carried.At), Topics: []string{carried.Topic}}).Validate(); err != nil {
			return err
		}
	}
	if err := cmp.Or(effects.Watch.validate(len(effects.Entries)), effects.Listening.validate()); err != nil {
		return err
	}
	return validateEntries(effects.Entries)
}

// A Receipt records that a task was promoted.
type Receipt struct {
	// From and To bound the offsets of its records, To exclusive.
	From int64 `json:"from"`
	To   int64 `json:"to"`
}

// Pending says what a stream needs from a process that can reach Temporal.
type Pending struct {
	Stream          StreamID
	Staged, Watched bool
	// Subscribed says that its run has channels open, and Callbacks that it is a channel with callbacks.
	Subscribed, Callbacks bool
}
