package provider

import (
	"strings"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/subagent"
)

// A Record is one record, or notice, of a topic.
type Record[T any] struct {
	// Value is set only if Kind is [streambed.Data].
	Value T
	Kind  streambed.Kind
	// Outcome says how the producer's work ended if Kind is [streambed.Aborted], and how the stream before closed if it is [streambed.Reused].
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
	return r.Kind == streambed.Superseded && !earlier.Kind.IsNotice() && earlier.Cursor.Stream == r.Cursor.Stream &&
		earlier.Producer == r.Producer && r.From <= earlier.Offset && earlier.Offset < r.Offset
}

// IsLoss is as [streambed.Record.IsLoss].
func (r Record[T]) IsLoss() bool {
	stored := streambed.Record{Entry: streambed.Entry{Kind: r.Kind, Body: []byte(r.Outcome)}, Offset: r.Offset, From: r.From}
	return stored.IsLoss()
}

// Workflow returns the id of the sub-agent that the record or notice is from, by its own code or by one of
// its activities. It is empty for the stream's own workflow, and for every other producer. See [ShareStream].
func (r Record[T]) Workflow() string {
	_, workflowID := subagent.Split(r.Producer)
	return workflowID
}

// ByActivity reports whether the record or notice is of an activity with this id, writing under
// its own identity. It tells apart activities that run at once.
func (r Record[T]) ByActivity(activityID string) bool {
	producer, _ := subagent.Split(r.Producer)
	_, rest, _ := strings.Cut(producer, "/")
	suffix, ok := strings.CutPrefix(rest, activityID+"/")
	return ok && !strings.Contains(suffix, "/")
}
