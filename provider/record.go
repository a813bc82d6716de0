package provider

import (
	"strings"
	"time"

	"github.com/streambed/streambed"
)

// A Record is one record, or notice, of a topic.
type Record[T any] struct {
	// Value is set only if Kind is [streambed.Data].
	Value T
	Kind  streambed.Kind
	// Outcome is set only if Kind is [streambed.Aborted]. It says how the producer's activity ended.
	Outcome streambed.Outcome
	// Cursor resumes a read just after this record.
	Cursor streambed.Cursor

	// These are as in [streambed.Record].
	Offset, From      int64
	Topic, Producer   string
	Attempt, Sequence int64
	Time              time.Time
}

// Supersedes reports whether r is a [streambed.Superseded] notice that replaces an earlier record of the
// same stream. A notice reaches readers of every topic, and may be of a producer that wrote none of theirs:
//
//	kept = slices.DeleteFunc(kept, notice.Supersedes)
func (r Record[T]) Supersedes(earlier Record[T]) bool {
	return r.Kind == streambed.Superseded && !earlier.Kind.IsNotice() &&
		earlier.Producer == r.Producer && r.From <= earlier.Offset && earlier.Offset < r.Offset
}

// IsLoss is as [streambed.Record.IsLoss].
func (r Record[T]) IsLoss() bool { return r.Kind == streambed.Gap && r.From == r.Offset }

// ByActivity reports whether the record or notice is of an activity with this id, writing under
// its own identity. It tells apart activities that run at once.
func (r Record[T]) ByActivity(activityID string) bool {
	_, rest, _ := strings.Cut(r.Producer, "/")
	suffix, ok := strings.CutPrefix(rest, activityID+"/")
	return ok && !strings.Contains(suffix, "/")
}
