package catalog

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// ErrCaughtUp says that a reader of a [Succession] has nothing to read until the id has another stream.
var ErrCaughtUp = errors.New("the id has no further stream yet")

// A Succession is the streams that one workflow id has had, in the order in which they were made.
//
// It needs only the store. A chain that has written anything has a stream, and one that has not has nothing to skip.
// A reader's whole state is its cursor, so any process can take it up. One reader uses a Succession at a time.
type Succession struct {
	store protocol.Store
	name  streambed.Name
	// listed is the last list of the streams. It spares a reader that passes many of them a list for each.
	listed []streambed.StreamID
}

// NewSuccession returns that of a name's id. If the name has a run, a reader with no cursor begins at that run's stream.
func NewSuccession(store protocol.Store, name streambed.Name) *Succession {
	return &Succession{store: store, name: name}
}

// A Step is where a reader goes on.
type Step struct {
	Stream streambed.Info
	// Notice is set if the reader's cursor is of an earlier stream. It is given this, and reads on from its cursor.
	Notice *streambed.Record
}

// Locate returns where a reader that stands at start goes on, or [ErrCaughtUp].
// It leaves a stream only when that has closed and been read to its end, or has been deleted.
func (s *Succession) Locate(ctx context.Context, start streambed.Start) (Step, error) {
	if start.Origin != streambed.FromCursor {
		first, err := s.first(ctx, start)
		return Step{Stream: first}, err
	}
	current, unread, err := s.describe(ctx, start.Cursor)
	if err != nil || unread {
		return Step{Stream: current}, err
	}
	next, err := s.after(ctx, &current)
	if err != nil {
		return Step{}, err
	}
	// A stream is marked before the one after it is deleted. So this second look shows any that the list has missed.
	if current, unread, err = s.describe(ctx, start.Cursor); err != nil || unread {
		return Step{Stream: current}, err
	}
	return Step{Stream: next, Notice: noticeBetween(&current, &next)}, nil
}

// first returns the oldest stream for a read from the beginning. Any other start is within the newest.
func (s *Succession) first(ctx context.Context, start streambed.Start) (streambed.Info, error) {
	if s.name.Run != "" {
		found, _, err := Find(ctx, s.store, s.name)
		return found, err
	}
	streams, err := s.List(ctx)
	switch {
	case err != nil:
		return streambed.Info{}, err
	case len(streams) == 0:
		return streambed.Info{}, ErrCaughtUp
	}
	if used := slices.DeleteFunc(slices.Clone(streams), isUnused); len(used) > 0 {
		streams = used
	}
	if start.Origin == streambed.FromBase {
		return streams[0], nil
	}
	return streams[len(streams)-1], nil
}

// describe returns a cursor's stream, which has only its ID if it has been deleted, and whether it may have more for the reader.
func (s *Succession) describe(ctx context.Context, at streambed.Cursor) (_ streambed.Info, unread bool, _ error) {
	info, err := s.store.Describe(ctx, at.Stream)
	if errors.Is(err, streambed.ErrNotFound) {
		return streambed.Info{ID: at.Stream}, false, nil
	} else if err != nil {
		return streambed.Info{}, false, err
	}
	owner := info.Name
	owner.Run = s.name.Run
	if owner != s.name {
		return streambed.Info{}, false, fmt.Errorf("%w: it is of no stream of %s", streambed.ErrForeignCursor, s.name)
	}
	if info.Closed == "" || at.Compare(info.Latest) != 0 {
		return info, true, nil
	}
	if at.Epoch != info.Latest.Epoch {
		// The store says whether the cursor is from a future that it has lost.
		_, err = s.store.Read(ctx, streambed.ReadRequest{Stream: at.Stream, Start: streambed.After(at)})
	}
	return info, false, err
}

// after returns the oldest of the streams that are newer than this one, or [ErrCaughtUp].
func (s *Succession) after(ctx context.Context, current *streambed.Info) (streambed.Info, error) {
	if i := slices.Index(s.listed, current.ID); i >= 0 && i+1 < len(s.listed) {
		s.listed = s.listed[i+1:]
		if next, err := s.store.Describe(ctx, s.listed[0]); err == nil && !isAwaiting(next) {
			return next, nil
		}
	}
	streams, err := s.List(ctx)
	if err != nil {
		return streambed.Info{}, err
	}
	for _, next := range streams {
		if compareAge(next, *current) > 0 && !isAwaiting(next) {
			return next, nil
		}
	}
	return streambed.Info{}, ErrCaughtUp
}

// List returns the streams, oldest first. It fails on a damaged one, whose place among them is not known.
func (s *Succession) List(ctx context.Context) (streams []streambed.Info, _ error) {
	for info, err := range namesakes(ctx, s.store, s.name) {
		if err == nil && IsDamaged(&info) {
			info, err = s.store.Describe(ctx, info.ID)
		}
		if err != nil {
			return nil, err
		}
		streams = append(streams, info)
	}
	slices.SortFunc(streams, compareAge)
	s.listed = s.listed[:0]
	for i := range streams {
		s.listed = append(s.listed, streams[i].ID)
	}
	return streams, nil
}

// compareAge puts the older stream first. Of a deleted one only the id is known, which has the time of the process that made it.
func compareAge(a, b streambed.Info) int {
	byID := bytes.Compare(a.ID[:], b.ID[:])
	if a.Created.IsZero() || b.Created.IsZero() {
		return byID
	}
	return cmp.Or(a.Created.Compare(b.Created), byID)
}

// isAwaiting reports whether a stream is empty and awaits a workflow, which may never start. An id has one such at most.
func isAwaiting(info streambed.Info) bool { return info.Name.Run == "" && info.End == 0 }

// isUnused reports whether a stream is empty and has no running workflow to write to it. Its age may
// not be its workflow's, since a look at an old workflow that has no stream makes one.
func isUnused(info streambed.Info) bool {
	return isAwaiting(info) || (info.Closed != "" && info.End == 0)
}

func noticeBetween(left, next *streambed.Info) *streambed.Record {
	notice := &streambed.Record{Entry: streambed.Entry{Kind: streambed.Reused}, Offset: next.Base, Time: next.Created}
	if !left.NextDeleted {
		notice.Body = []byte(left.Closed)
	}
	// After truncation the epoch is not known, and a cursor can do without.
	if next.Base == 0 {
		notice.Epoch = streambed.FirstEpoch
	}
	return notice
}
