package streambed

import (
	"fmt"
	"time"
)

// Outcome says why a stream closed, or why a producer was [Aborted].
type Outcome string

// The outcomes. A workflow's stream closes with the outcome of its last run.
const (
	Completed  Outcome = "completed"
	Failed     Outcome = "failed"
	Canceled   Outcome = "canceled"
	Terminated Outcome = "terminated"
	TimedOut   Outcome = "timed-out"
	// Ended says that Temporal no longer knows how the owner closed, or that an activity's run closed before it did.
	Ended Outcome = "ended"
)

// Validate returns an error matching [ErrInvalid] unless o is one of the outcomes, or empty.
func (o Outcome) Validate() error {
	switch o {
	case "", Completed, Failed, Canceled, Terminated, TimedOut, Ended:
		return nil
	}
	return fmt.Errorf("%w: %.40q is not an outcome, such as streambed.Completed", ErrInvalid, o)
}

// Info is where a stream stands.
type Info struct {
	ID      StreamID
	Name    Name
	Created time.Time
	// Base is the oldest retained offset, and End is one past the newest.
	Base, End int64
	// Latest is the cursor after everything in the stream.
	Latest Cursor
	// Closed is empty while the stream is open.
	Closed   Outcome
	ClosedAt time.Time
	Policy   Policy

	// ContentType and Expiry are as in [CreateOptions], with the time in UTC, and Version is the last of a [WriteRequest].
	ContentType string
	Expiry      Expiry
	Version     string

	// Listeners counts those of a channel.
	Listeners int
	// OpenWork counts the listed activities whose outcome is not applied yet: see package protocol.
	OpenWork int
	// OtherPins counts the [Pin]s of runs that have read the stream and are not its owner's.
	OtherPins int

	// The rest is set on owned streams alone.

	// Cluster is as in [CreateOptions].
	Cluster string
	// Generation counts the adoption, closes, reopenings and new runs.
	Generation int64
	// Run is the run that has begun and not ended, if any. Its records, or
	// those of the next run if there is none, start at RunFrom.
	Run     string
	RunFrom int64
	// Stages are the tasks that are staged and not yet settled, oldest first.
	Stages []Task
	// Watcher is the run that has readers open, if any.
	Watcher string
	// Progress is how far the stream has followed its workflow's History.
	Progress Progress
	// Restart is set until a provider has compared the stream with that History, after the store has started again.
	Restart Restart
	// NextDeleted says that the stream which followed this one, when its owner's id was reused, has been deleted.
	NextDeleted bool
}

// A Restart says that a stream may lack tasks which its workflow's History has, since its store may have been restored.
type Restart struct {
	// Epoch is the one that the store started with. It is never 0 while a comparison is due.
	Epoch Epoch `json:"epoch,string"`
	// Run and Started are the stream's [Progress] at that time. No task up to there is lost.
	Run     string `json:"run,omitempty"`
	Started int64  `json:"started,omitempty"`
	// New says that the stream was made in that epoch. It may take the place of one that is lost.
	New bool `json:"new,omitempty"`
}

// Progress is the newest part of a workflow's History that its stream rests on.
// If History no longer has that, then Temporal has gone back in time.
type Progress struct {
	// Run is the newest run that the stream has heard of. The rest is of that run.
	Run string `json:"run,omitempty"`
	// Task is the id of the last task that was promoted, if any, and Started that of the event which started it.
	Task    string `json:"task,omitempty"`
	Started int64  `json:"started,omitempty"`
	// Event is the time of the newest event that scheduled or decided an activity which has written, if any.
	Event int64 `json:"event,omitempty"`
	// Changed is when the store last noted progress, by its own clock. Both times are Unix microseconds.
	Changed int64 `json:"changed,omitempty"`
}

// ProducerInfo is where a producer stands in one stream.
type ProducerInfo struct {
	// Attempt is the newest that has written.
	Attempt int64
	// Next is the sequence after the last that it wrote.
	Next int64
	// Ended is the outcome of its work if that has ended without success, as in an [AbortedError].
	Ended Outcome
}
