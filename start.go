package streambed

import "fmt"

// Origin is the point from which a [Start] is measured. Its values are stored, so none changes.
type Origin uint8

// The origins.
const (
	// FromBase starts at the oldest retained record.
	FromBase Origin = iota
	// FromCursor starts after Start.Cursor.
	FromCursor
	// FromOffset starts at the offset Start.N.
	FromOffset
	// FromEnd starts Start.N matching records before the end.
	FromEnd
	// FromCarried starts where the chain's earlier runs stopped. Only a workflow's reader can.
	FromCarried
)

// A Start says where a read begins. The zero Start is [Beginning].
type Start struct {
	Origin Origin `json:"origin,omitempty"`
	Cursor Cursor `json:"cursor,omitzero"`
	N      int64  `json:"n,omitempty"`
	// Skip is set by [Start.SkipTruncated].
	Skip bool `json:"skip,omitempty"`
	// Standing is set by [Start.SkipSuperseded]. It is not stored, since a workflow's reader cannot have it.
	Standing bool `json:"-"`
}

// Beginning starts at the oldest retained record.
func Beginning() Start { return Start{} }

// After starts strictly after c. After the zero Cursor is the beginning.
func After(c Cursor) Start {
	if c.IsZero() {
		return Beginning()
	}
	return Start{Origin: FromCursor, Cursor: c}
}

// At starts at an offset, before any notices there. Unlike a cursor, an offset
// cannot tell that it belongs to another stream, or to records that a restore has lost.
func At(offset int64) Start { return Start{Origin: FromOffset, N: offset} }

// End starts after the newest record, to read only what comes next.
func End() Start { return Last(0) }

// Last starts at the newest n retained records of the topics being read.
func Last(n int64) Start { return Start{Origin: FromEnd, N: n} }

// SkipTruncated returns the same start for a reader that, wherever truncation
// overtakes it, gets a [Gap] notice and goes on from the base instead of failing.
func (s Start) SkipTruncated() Start {
	s.Skip = true
	return s
}

// SkipSuperseded returns the same start for a reader that wants only what stands. Each
// page leaves out the records that a [Superseded] notice already in the stream takes
// back, and [Last] does not count them. The reader still gets every notice that may be
// of a record that it has, so it applies notices as any reader does.
//
// A workflow's reader refuses this start, because a replay would find later notices.
func (s Start) SkipSuperseded() Start {
	s.Standing = true
	return s
}

// After returns the start after c that skips what s does. It is for going on from [Page.Next].
func (s Start) After(c Cursor) Start {
	next := After(c)
	next.Skip, next.Standing = s.Skip, s.Standing
	return next
}

// Validate returns an error matching [ErrInvalid] if no stream has such a start.
func (s Start) Validate() error {
	if s.Origin > FromCarried {
		return fmt.Errorf("%w: unknown origin %d", ErrInvalid, s.Origin)
	}
	if least := min(s.N, s.Cursor.Offset, s.Cursor.Notices); least < 0 {
		return fmt.Errorf("%w: a read cannot start at the negative offset or count %d", ErrInvalid, least)
	}
	return nil
}
