package streambed

import (
	"errors"
	"fmt"
)

// Errors to match with [errors.Is].
var (
	// ErrInvalid refuses an argument that could never be right.
	ErrInvalid = errors.New("streambed: invalid argument")
	// ErrNotFound says that the store has no such stream: it never had, or the stream was deleted.
	ErrNotFound = errors.New("streambed: stream not found")
	// ErrStreamClosed refuses a write to a closed stream.
	ErrStreamClosed = errors.New("streambed: stream is closed")
	// ErrPolicyDiffers refuses to create a standalone stream that exists with another policy or expiry.
	ErrPolicyDiffers = errors.New("streambed: stream exists with another policy")
	// ErrExists refuses the exclusive creation of a stream that exists.
	ErrExists = errors.New("streambed: stream exists")
	// ErrForeignCursor refuses a cursor of another stream.
	ErrForeignCursor = errors.New("streambed: cursor belongs to another stream")
	// ErrProducerForgotten says that a stream has forgotten an idle anonymous producer, and so cannot
	// tell whether an earlier try of this append landed. This try wrote nothing.
	ErrProducerForgotten = errors.New("streambed: producer is forgotten")
	// ErrRolledBack refuses a cursor, or a producer, that is past records which the store has lost, as it does
	// when it is restored from a backup. Other records may have those offsets now. Start again from the beginning.
	ErrRolledBack = errors.New("streambed: the store has gone back in time and lost records")
	// ErrStoreClosed refuses the use of a store after its Close.
	ErrStoreClosed = errors.New("streambed: store is closed")
	// ErrStoreFailed says that the store stopped after a disk error. What it acknowledged is safe; reopen it.
	ErrStoreFailed = errors.New("streambed: store has failed")
)

// A TruncatedError says that a position is below the stream's base.
type TruncatedError struct{ Offset, Base int64 }

func (e *TruncatedError) Error() string {
	return fmt.Sprintf("streambed: offset %d is truncated; the oldest retained offset is %d", e.Offset, e.Base)
}

// A BeyondEndError says that a position is past the stream's end.
type BeyondEndError struct{ Offset, End int64 }

func (e *BeyondEndError) Error() string {
	return fmt.Sprintf("streambed: offset %d is beyond the stream's end, %d", e.Offset, e.End)
}

// A LimitError refuses input that is too large. Nothing was written.
type LimitError struct {
	// What names the limit and its unit, such as "record bytes".
	What        string
	Size, Limit int
}

func (e *LimitError) Error() string {
	return fmt.Sprintf("streambed: %d is over the limit of %d %s", e.Size, e.Limit, e.What)
}

// A ConflictError refuses an append that reuses a sequence for other content. Nothing was written.
type ConflictError struct {
	Producer          string
	Attempt, Sequence int64
	// Offset is that of the record that has the sequence.
	Offset int64
}

func (e *ConflictError) Error() string {
	return fmt.Sprintf("streambed: producer %q attempt %d already wrote other content as sequence %d (offset %d); to add to it, leave the producer's ID empty or set its Sequence; to replace it, use a newer attempt",
		e.Producer, e.Attempt, e.Sequence, e.Offset)
}

// A StaleAttemptError refuses an append from an attempt that a newer one has superseded.
type StaleAttemptError struct {
	Producer        string
	Attempt, Newest int64
}

func (e *StaleAttemptError) Error() string {
	return fmt.Sprintf("streambed: attempt %d of producer %q is superseded by attempt %d", e.Attempt, e.Producer, e.Newest)
}

// An AbortedError refuses an append from a producer whose work has ended: Temporal has
// failed it, cancelled it or timed it out or, with [Ended], has retried or reset its run.
type AbortedError struct {
	Producer string
	Outcome  Outcome
}

func (e *AbortedError) Error() string {
	return fmt.Sprintf("streambed: the work of producer %q is over (%s), so it can write no more", e.Producer, e.Outcome)
}

// A SequenceError refuses an append that would leave a hole in its producer's sequence.
type SequenceError struct {
	Producer       string
	Sequence, Next int64
}

func (e *SequenceError) Error() string {
	return fmt.Sprintf("streambed: producer %q sent sequence %d, but its next is %d", e.Producer, e.Sequence, e.Next)
}

// A VersionError refuses a write whose version does not sort after the stream's. Nothing was written.
type VersionError struct{ Version, Current string }

func (e *VersionError) Error() string {
	return fmt.Sprintf("streambed: version %q does not sort after the stream's, %q", e.Version, e.Current)
}

// A CorruptError says that stored bytes are damaged or missing. They are never served.
type CorruptError struct {
	Stream StreamID
	// From and To bound the offsets affected, To exclusive. Both are 0 for the stream's own state.
	From, To int64
	Cause    error
}

func (e *CorruptError) Error() string {
	if e.Stream == (StreamID{}) {
		return fmt.Sprintf("streambed: the store is corrupt; restore it from a backup: %v", e.Cause)
	}
	return fmt.Sprintf("streambed: stream %s is corrupt in offsets [%d, %d); restore it from a backup: %v", e.Stream, e.From, e.To, e.Cause)
}

func (e *CorruptError) Unwrap() error { return e.Cause }
