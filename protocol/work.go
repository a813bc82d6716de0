package protocol

import (
	"cmp"
	"context"
	"fmt"

	"github.com/streambed/streambed"
)

// MaxVerdicts bounds the verdicts of one call or one task.
const MaxVerdicts = 4096

// A WorkStore is the part of a [Store] that applies what Temporal decided about
// an activity to the records that it wrote. Every call is safe to repeat.
type WorkStore interface {
	// BeginAttempt makes an attempt its producer's newest, and returns the number
	// under which it appends, from sequence 0. If records of the producer still stand
	// at or above req.Keep, one [streambed.Superseded] notice takes those back.
	//
	// Attempts are ordered by start time, since Temporal can lower an activity's attempt
	// number. The newest attempt's own time returns its number again, and an earlier time
	// is a [*streambed.StaleAttemptError]. A later time, or any if the newest has none,
	// begins req.Attempt or the number after the newest, whichever is higher.
	//
	// A producer that has ended gives a [*streambed.AbortedError], and a new
	// attempt on a closed stream [streambed.ErrStreamClosed].
	BeginAttempt(ctx context.Context, req AttemptRequest) (attempt int64, err error)
	// AddWork lists an entry as open, even on a closed stream. It does nothing if the entry is
	// listed already, except that one with a Home, or that Reads, is replaced if it is no longer open.
	// An entry stays until it is voided, or a [Review] forgets its Run.
	AddWork(ctx context.Context, stream streambed.StreamID, work Work) error
	// ListWork returns up to 1,000 entries, and sees all that was acknowledged. An empty result is the end.
	ListWork(ctx context.Context, req WorkRequest) ([]Work, error)
	// Resolve applies verdicts in order, in one atomic write, even to a closed stream.
	//
	// A verdict closes the entry with its Producer and Target, or deletes it if it is Void.
	// If the Target is this stream, and the producer has begun an attempt or is listed
	// as writing here, the verdict also acts on the producer, as [Verdict] says.
	Resolve(ctx context.Context, stream streambed.StreamID, verdicts []Verdict) error
}

// A Work is one activity's writing to one stream. It is listed on the stream of the activity's
// own workflow, so that its outcome can be applied. Producer and Target identify an entry.
type Work struct {
	Producer string `json:"producer"`
	Workflow string `json:"workflow,omitempty"`
	Run      string `json:"run,omitempty"`
	// Scheduled is in Unix microseconds, by Temporal's clock.
	Scheduled int64 `json:"scheduled,omitempty"`
	// Local says that it is a local activity.
	Local bool `json:"local,omitempty"`
	// Tasks says that it is no activity, but a sub-agent's run publishing to Target. Scheduled is then the time of
	// an event in the run's History. With a Home, it says that the other stream is a sub-agent's.
	Tasks bool `json:"tasks,omitempty"`
	// Reads says that it is no activity, but a run reading Target, where it has a pin.
	Reads bool `json:"reads,omitempty"`
	// Target is the stream that it writes to. The stream that lists it is listed as zero.
	Target streambed.StreamID `json:"target,omitzero"`
	// Home, if set, says that the entry only points to another stream, which lists work that writes here.
	Home streambed.StreamID `json:"home,omitzero"`
	// Event is, for such an entry, the time of some event in the History of Run as it stood then, if known.
	// It is not kept, but goes into the stream's [streambed.Progress], as the Scheduled of another entry does.
	Event int64 `json:"-"`
	// Open is set by the store, and says that there is no verdict yet.
	Open bool `json:"open,omitempty"`
}

// An AttemptRequest begins an attempt of a producer.
type AttemptRequest struct {
	Stream   streambed.StreamID
	Producer string
	// Attempt is at least 1.
	Attempt int64
	// Started is when Temporal started the attempt, in Unix microseconds. With 0, attempts are ordered by number.
	Started int64
	// Keep is the offset below which the producer's earlier records stay. 0 keeps none.
	// After a Keep that is not just past one of its records, a later notice may take back nothing.
	Keep int64
	// Work, if set, is added as by [WorkStore.AddWork], in the same write.
	Work *Work
}

// A Verdict is how Temporal ended an activity. Unless it is Void, it does nothing to a producer that has ended.
type Verdict struct {
	Producer string `json:"producer"`
	// Target is as in [Work].
	Target streambed.StreamID `json:"target,omitzero"`
	// Started is that of the attempt that Temporal ended with, or 0 if it is unknown. If the
	// producer's newest attempt started at another time, then Temporal's last wrote nothing
	// here: all that stands is superseded, and the newest attempt becomes stale.
	Started int64 `json:"started,omitempty"`
	// Outcome is empty if the activity succeeded. Otherwise the producer ends,
	// with a [streambed.Aborted] notice if it has ever written a record, or is a sub-agent's run.
	Outcome streambed.Outcome `json:"outcome,omitempty"`
	// Void says that the activity's run was retried, or reset to before it. All that stands
	// is superseded, and the producer ends as [streambed.Ended], with no Aborted notice.
	Void bool `json:"void,omitempty"`
	// Undo says that Temporal has lost what it decided. The producer may begin another attempt,
	// and its entry is open again. With Void, all that stands is superseded and the entry is deleted.
	Undo bool `json:"-"`
	// Keep, if not 0, makes the verdict only supersede the producer's records at or above this offset. It is for a sub-agent that was reset.
	Keep int64 `json:"keep,omitempty"`
	// Reader, if set, is a run that has stopped reading Target. The verdict stops its pin there from growing, and acts on no producer.
	Reader string `json:"reader,omitempty"`
	// At is the time of the event that decided it, if known, for the stream's [streambed.Progress].
	At int64 `json:"at,omitempty"`
}

// A WorkRequest selects a stream's [Work] entries.
type WorkRequest struct {
	Stream streambed.StreamID
	// All selects every entry that was scheduled at or after Since, in place of the open ones.
	All   bool
	Since int64
	// After, if set, is the last entry of the previous call.
	After *Work
}

// Validate returns an error matching [streambed.ErrInvalid], or a [*streambed.LimitError], if no stream would list the entry.
func (w *Work) Validate() error {
	return cmp.Or(validateProducer(w.Producer), validateID("workflow id", w.Workflow), validateID("run id", w.Run))
}

// Validate returns an error matching [streambed.ErrInvalid], or a [*streambed.LimitError], if no stream would take the request.
func (r *AttemptRequest) Validate() error {
	switch {
	case r.Attempt < 1 || r.Attempt > maxExact:
		return fmt.Errorf("%w: attempt %d is out of range; attempts count from 1", streambed.ErrInvalid, r.Attempt)
	case r.Started < 0 || r.Keep < 0:
		return fmt.Errorf("%w: an attempt cannot have the negative start time or offset %d", streambed.ErrInvalid, min(r.Started, r.Keep))
	case r.Work != nil:
		return cmp.Or(validateProducer(r.Producer), r.Work.Validate())
	}
	return validateProducer(r.Producer)
}

// ValidateVerdicts returns an error matching [streambed.ErrInvalid], or a [*streambed.LimitError], if no stream would take the verdicts.
func ValidateVerdicts(verdicts []Verdict) error {
	if len(verdicts) > MaxVerdicts {
		return &streambed.LimitError{What: "verdicts", Size: len(verdicts), Limit: MaxVerdicts}
	}
	for _, v := range verdicts {
		switch err := cmp.Or(validateProducer(v.Producer), v.Outcome.Validate(), validateID("run id", v.Reader)); {
		case err != nil:
			return err
		case v.Outcome == streambed.Completed:
			return fmt.Errorf("%w: the verdict on producer %q, which succeeded, must have no outcome", streambed.ErrInvalid, v.Producer)
		case v.Started < 0 || v.Keep < 0:
			return fmt.Errorf("%w: the verdict on producer %q has the negative start time or offset %d", streambed.ErrInvalid, v.Producer, min(v.Started, v.Keep))
		}
	}
	return nil
}

func validateProducer(id string) error {
	if id == "" {
		return fmt.Errorf("%w: the producer id is empty", streambed.ErrInvalid)
	}
	return validateID("producer", id)
}
