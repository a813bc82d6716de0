package streambed

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cespare/xxhash/v2"
)

// maxRenumberings bounds how often one write moves to find its place behind appends in doubt.
const maxRenumberings = 4

// A sequence numbers a producer's records, through appends whose outcome is unknown.
type sequence struct {
	// next follows the last append that was acknowledged.
	next int64
	// high follows every append that failed but may have landed.
	high int64
	// doubt is the newest such append, until a later one is acknowledged.
	doubt *doubt
	// sent is the latest [AppendRequest.Sent], or 0 if the producer is not anonymous.
	sent int64
}

type doubt struct {
	sequence    int64
	sent        int64
	fingerprint uint64
}

// first returns the sequence at which to try entries, and their Sent.
//
// Only a true retry reuses the sequence of an append in doubt. Other entries start
// above it, where the store either takes them or says where to go: below, any that
// matched it in part, or whose sequences were truncated, would pass for repeats.
func (s *sequence) first(entries []Entry) (sequence, sent int64) {
	if s.doubt != nil && s.doubt.fingerprint == fingerprint(entries) {
		return s.doubt.sequence, s.doubt.sent
	}
	if s.sent != 0 {
		s.sent = max(s.sent, time.Now().UnixMilli())
	}
	if s.doubt == nil {
		return s.next, s.sent
	}
	return s.high, s.sent
}

// renumber returns where to try again, if appends in doubt explain the refusal of the sequence tried.
func (s *sequence) renumber(tried int64, refusal error) (int64, bool) {
	if gap, ok := errors.AsType[*SequenceError](refusal); ok {
		return gap.Next, gap.Next >= s.next
	}
	_, conflict := errors.AsType[*ConflictError](refusal)
	return s.high, conflict && tried < s.high
}

// write is called with the turn held.
func (p *Producer) write(ctx context.Context, entries []Entry) (Cursor, error) {
	s := &p.sequence
	req := AppendRequest{Stream: p.stream, Producer: p.id, Attempt: p.attempt, Entries: entries, After: p.last}
	req.Sequence, req.Sent = s.first(entries)
	for tries := 0; ; tries++ {
		cursor, err := p.store.Append(ctx, req)
		end := req.Sequence + int64(len(entries))
		switch {
		case err == nil:
			s.next, s.doubt = end, nil
			p.last = cursor
			return cursor, nil
		case !isRefusal(err):
			s.high, s.doubt = max(s.high, end), &doubt{req.Sequence, req.Sent, fingerprint(entries)}
			return Cursor{}, err
		}
		var again bool
		req.Sequence, again = s.renumber(req.Sequence, err)
		if !again || tries == maxRenumberings {
			return Cursor{}, err
		}
	}
}

// isRefusal reports whether err proves that an append wrote nothing.
func isRefusal(err error) bool {
	return errors.Is(err, ErrInvalid) || errors.Is(err, ErrStreamClosed) || errors.Is(err, ErrRolledBack) ||
		errors.As(err, new(*NoSpaceError)) || errors.As(err, new(*LimitError)) || errors.As(err, new(*ConflictError)) ||
		errors.As(err, new(*StaleAttemptError)) || errors.As(err, new(*SequenceError)) || errors.As(err, new(*AbortedError))
}

func fingerprint(entries []Entry) uint64 {
	hash := xxhash.New()
	for _, e := range entries {
		// Writing to a hash cannot fail.
		_, _ = fmt.Fprintf(hash, "%d %q %q %d:", e.Kind, e.Topic, e.Metadata, len(e.Body))
		_, _ = hash.Write(e.Body)
	}
	return hash.Sum64()
}
