package runstate

import (
	"bytes"
	"fmt"

	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/sdkhooks"
)

var errAheadOfImport = fmt.Errorf("%w: the workflow published before its import was done, which would move the imported offsets; "+
	"call workflowstreams.Serve before anything that publishes", streambed.ErrInvalid)

// A buffer holds what the current task has written. A replay leaves it empty.
type buffer struct {
	entries  []streambed.Entry
	truncate int64
	policy   *streambed.Policy
	imports  protocol.Range
	// importer, during an import, is the one context that may publish.
	importer workflow.Context

	// budget is that of the task budgetTask. It is kept in a replay too, to meet the same errors, as is finished.
	budget     streambed.Budget
	budgetTask int64
	finished   map[string]bool
}

func (b *buffer) drain(into *protocol.Effects) {
	into.Entries, into.Truncate, into.Policy, into.Import = b.entries, b.truncate, b.policy, b.imports
	b.entries, b.truncate, b.policy, b.imports = nil, 0, nil, protocol.Range{}
}

func (r *Run) taskBudget() *streambed.Budget {
	b := &r.buffer
	if task := sdkhooks.TaskID(r.info); task != b.budgetTask {
		b.budget, b.budgetTask = streambed.Budget{}, task
	}
	return &b.budget
}

// Fits reports whether [Run.Publish] would take an entry.
func (r *Run) Fits(entry *streambed.Entry) bool {
	budget := *r.taskBudget()
	return budget.Add(entry) == nil
}

// Publish adds an entry to the task.
func (r *Run) Publish(ctx workflow.Context, entry streambed.Entry) error {
	b := &r.buffer
	if b.importer != nil && b.importer != ctx {
		r.Fail(errAheadOfImport)
	}
	if err := r.taskBudget().Add(&entry); err != nil {
		return err
	}
	if entry.Kind == streambed.Finish {
		if b.finished == nil {
			b.finished = map[string]bool{}
		}
		b.finished[entry.Topic] = true
	}
	if !workflow.IsReplaying(ctx) {
		// The body can be the caller's own slice, which it may change before the task ends.
		entry.Body = bytes.Clone(entry.Body)
		b.entries = append(b.entries, entry)
		r.changed()
	}
	return nil
}

// Finished reports whether the run has published a topic's Finish record.
func (r *Run) Finished(topic string) bool { return r.buffer.finished[topic] }

// SetPolicy has the task replace the stream's policy.
func (r *Run) SetPolicy(ctx workflow.Context, policy streambed.Policy) {
	if !workflow.IsReplaying(ctx) {
		r.buffer.policy = &policy
		r.changed()
	}
}

// Import has the records that publish publishes, with this very ctx, take these offsets.
// If they cannot, or publish fails, so does the task.
func (r *Run) Import(ctx workflow.Context, offsets protocol.Range, publish func() error) {
	if len(r.buffer.entries) > 0 {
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
