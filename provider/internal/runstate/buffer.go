package runstate

import (
	"fmt"

	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/sdkhooks"
)

var errAheadOfImport = fmt.Errorf("%w: the workflow published before its import was done, which would move the imported offsets; "+
	"call workflowstreams.Serve before anything that publishes", streambed.ErrInvalid)

// A buffer holds what the current task has written. A replay leaves it empty, but for deferred.
type buffer struct {
	entries []streambed.Entry
	// deferred come after entries, once they have passed the codec.
	deferred deferred
	truncate int64
	policy   *streambed.Policy
	imports  protocol.Range
	// importer, during an import, is the one context that may publish.
	importer workflow.Context

	// used is what the task usedTask has published. It is kept in a replay too, to meet the same errors, as is finished.
	used     usage
	usedTask int64
	finished map[string]bool
}

// usage counts a task's entries against the limits. A Budget does not tell its counts, so they are also kept here.
type usage struct {
	budget         streambed.Budget
	records, bytes int
}

// count returns how many entries the task has to commit.
func (b *buffer) count() int {
	if b.deferred.replaying {
		return len(b.entries)
	}
	return len(b.entries) + len(b.deferred.entries)
}

func (b *buffer) drain(into *protocol.Effects) error {
	var err error
	if !b.deferred.replaying {
		err = b.encodeDeferred()
	}
	into.Entries, into.Truncate, into.Policy, into.Import = b.entries, b.truncate, b.policy, b.imports
	b.entries, b.deferred, b.truncate, b.policy, b.imports = nil, deferred{}, 0, nil, protocol.Range{}
	return err
}

// add takes an entry whose body is the buffer's own.
func (b *buffer) add(entry streambed.Entry, replaying bool) error {
	if err := b.used.budget.Add(&entry); err != nil {
		return err
	}
	b.used.records++
	b.used.bytes += len(entry.Body) + len(entry.Metadata)
	if !replaying {
		b.entries = append(b.entries, entry)
	}
	return nil
}

// beginPublish readies the buffer for one more entry.
func (r *Run) beginPublish(ctx workflow.Context) {
	b := &r.buffer
	if b.importer != nil && b.importer != ctx {
		r.Fail(errAheadOfImport)
	}
	if task := sdkhooks.TaskID(r.info); task != b.usedTask {
		b.used, b.usedTask = usage{}, task
		if b.deferred.replaying {
			b.deferred = deferred{}
		}
	}
}

// published counts the task's entries so far, in a replay too.
func (r *Run) published() int {
	if b := &r.buffer; b.usedTask == sdkhooks.TaskID(r.info) {
		return b.used.records + len(b.deferred.entries)
	}
	return 0
}

// Publish adds an entry to the task, and keeps its body.
func (r *Run) Publish(ctx workflow.Context, entry streambed.Entry) error {
	r.beginPublish(ctx)
	r.encodeDeferred()
	b, replaying := &r.buffer, workflow.IsReplaying(ctx)
	if err := b.add(entry, replaying); err != nil {
		return err
	}
	if entry.Kind == streambed.Finish {
		if b.finished == nil {
			b.finished = map[string]bool{}
		}
		b.finished[entry.Topic] = true
	}
	if !replaying {
		r.changed()
	}
	return nil
}

// Finished reports whether the run has published a topic's Finish record.
func (r *Run) Finished(topic string) bool { return r.buffer.finished[topic] }

// SetPolicy has the task replace the stream's policy, which only its owner may.
func (r *Run) SetPolicy(ctx workflow.Context, policy streambed.Policy) {
	if !workflow.IsReplaying(ctx) && !r.isSubAgent() {
		r.buffer.policy = &policy
		r.changed()
	}
}

// Import has the records that publish publishes, with this very ctx, take these offsets.
// If they cannot, or publish fails, so does the task.
func (r *Run) Import(ctx workflow.Context, offsets protocol.Range, publish func() error) {
	if r.isSubAgent() {
		r.Fail(fmt.Errorf("%w: a sub-agent cannot import records into the stream that it shares", streambed.ErrInvalid))
	}
	if r.buffer.count() > 0 {
		r.Fail(errAheadOfImport)
	}
	if !workflow.IsReplaying(ctx) {
		r.buffer.imports = offsets
		r.changed()
	}
	r.buffer.importer = ctx
	if err := publish(); err != nil {
		r.Fail(err)
	}
	r.buffer.importer = nil
}
