package streambed

import (
	"fmt"
	"time"
)

// DefaultTopic is the topic of an entry that names none.
const DefaultTopic = "output"

// Kind says what a record means. Its values are stored, so none changes.
type Kind uint8

// The kinds of record.
const (
	// Data carries a body.
	Data Kind = iota
	// Finish says that its producer is done with its topic. It ends nobody's read.
	Finish
	// Superseded is a notice that Attempt replaces what the earlier attempts of
	// Producer wrote, from the offset From on. With no Producer it says so of the
	// workflow's own records, after a retry or a reset. Like every notice it takes
	// no offset, has no topic and passes every topic filter.
	Superseded
	// Gap is a notice, to a reader that asked to skip ahead, that the records
	// from the offset From up to Offset were truncated before it read them.
	// Every reader gets one with nothing between the two: see [Record.IsLoss].
	Gap
	// Aborted is a notice that the work of Producer ended without success, as
	// [Record.Outcome] says. Its records stay, and it writes no more.
	Aborted
	// Reused is a notice, to a reader that follows a workflow id through its streams, that the next stream
	// begins. Offsets start again there, at the notice's. [Record.Outcome] says how the stream before it closed,
	// and [Record.IsLoss] whether anything between the two is gone. It is never stored.
	Reused
)

// String returns the kind's name in lower case.
func (k Kind) String() string {
	switch k {
	case Data:
		return "data"
	case Finish:
		return "finish"
	case Superseded:
		return "superseded"
	case Gap:
		return "gap"
	case Aborted:
		return "aborted"
	case Reused:
		return "reused"
	}
	return fmt.Sprintf("kind(%d)", uint8(k))
}

// IsNotice reports whether records of this kind stand between offsets instead of taking one.
func (k Kind) IsNotice() bool { return k >= Superseded }

// An Entry is what a writer supplies for one record.
type Entry struct {
	// Kind is Data or Finish.
	Kind Kind
	// Topic is [DefaultTopic] if empty.
	Topic    string
	Metadata Metadata
	Body     []byte
}

// A Record is an entry in its place in a stream, or a notice.
type Record struct {
	Entry
	// Offset is the record's place in the stream. A notice has the offset of the record after it.
	Offset int64
	// From is set on a notice alone: see [Superseded] and [Gap].
	From int64
	// Producer is empty on a workflow's own records, and on those of a [WriteRequest] that names none.
	Producer string
	// Attempt counts from 1.
	Attempt int64
	// Sequence counts from 0 within an attempt. On a notice it counts the notices at its offset.
	Sequence int64
	// Time is when the store took the record, to the millisecond. It never goes back within a stream.
	Time time.Time
	// Epoch goes into the record's [Record.Cursor].
	Epoch Epoch
}

// Outcome returns how the work ended if r is an [Aborted] notice, and how the stream before closed if it is a [Reused] one.
// The Body is that text. It is empty for other kinds, and if the stream before has been deleted.
func (r *Record) Outcome() Outcome {
	if r.Kind != Aborted && r.Kind != Reused {
		return ""
	}
	return Outcome(r.Body)
}

// IsLoss reports whether r is the [Gap] notice that some of the owner's earlier records were lost: with their store, or
// when it was restored from a backup. Their offsets are used again.
//
// It is also true of a [Reused] notice if the reader may have missed records: the stream before
// has been deleted, or the first records of the next have been truncated.
func (r *Record) IsLoss() bool {
	if r.Kind == Reused {
		return r.Outcome() == "" || r.Offset > 0
	}
	return r.Kind == Gap && r.From == r.Offset
}

// Cursor returns the position just after r, which was read from the given stream.
func (r *Record) Cursor(stream StreamID) Cursor {
	switch {
	case r.Kind == Reused, r.Kind == Gap && !r.IsLoss():
		return Cursor{Stream: stream, Offset: r.Offset, Epoch: r.Epoch}
	case r.Kind == Superseded || r.Kind == Aborted || r.Kind == Gap:
		return Cursor{Stream: stream, Offset: r.Offset, Notices: r.Sequence + 1, Epoch: r.Epoch}
	default:
		return Cursor{Stream: stream, Offset: r.Offset + 1, Epoch: r.Epoch}
	}
}
