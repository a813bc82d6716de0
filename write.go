package streambed

import (
	"cmp"
	"fmt"
	"math"
)

// A WriteRequest is one atomic change to a standalone stream: entries, a close, or both.
type WriteRequest struct {
	Stream  StreamID
	Entries []Entry
	// Close, if set, closes the stream after the entries.
	Close Outcome

	// Producer, if set, makes the write land once. Each Attempt, which is 1 or more,
	// numbers its writes from 0, and one whose Number it has used is a repeat, whatever
	// it holds. A newer attempt fences the older ones, but does not supersede their records.
	Producer        string
	Attempt, Number int64

	// Version, if set, must sort byte by byte after the stream's, and then becomes
	// it. It is a name, as [ValidateName] checks: pad a counter with zeros.
	Version string
}

// Repeatable reports whether the request lands once, however often it is sent.
func (r *WriteRequest) Repeatable() bool {
	return r.Producer != "" || r.Version != "" || r.Close != ""
}

// Validate returns an error matching [ErrInvalid], or a [*LimitError], if no stream would take the request.
func (r *WriteRequest) Validate() error {
	switch {
	case len(r.Entries) == 0 && r.Close == "":
		return fmt.Errorf("%w: a write needs an entry, or an outcome to close with", ErrInvalid)
	case r.Producer == "" && (r.Attempt != 0 || r.Number != 0):
		return fmt.Errorf("%w: a write with no producer has no attempt or number", ErrInvalid)
	case r.Producer != "" && r.Attempt < 1:
		return fmt.Errorf("%w: attempt %d; attempts count from 1", ErrInvalid, r.Attempt)
	case r.Number < 0 || r.Number == math.MaxInt64:
		return fmt.Errorf("%w: write number %d is out of range", ErrInvalid, r.Number)
	}
	return cmp.Or(validateID("producer", r.Producer), validateOptional("version", r.Version), r.Close.Validate(), validateEntries(r.Entries))
}

// A WriteResult is where a stream stands after a [WriteRequest].
type WriteResult struct {
	Latest Cursor
	Closed Outcome
	// Repeat says that the producer had already made this write, so nothing was written.
	Repeat bool
	// Next is the Number of the producer's next write.
	Next int64
}
