package provider

import (
	"bytes"
	"cmp"
	"fmt"

	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
)

// Publish adds a value to the workflow's stream and returns at once. What one
// Workflow Task publishes, on all topics, appears together if the server accepts
// that task, and never otherwise. It is not a command and adds nothing to History.
//
// It returns only errors that a replay would return too: a value that does not
// encode, a limit, [ErrFinished] and [ErrReadOnly]. Anything else fails the task, which is retried.
func (t Topic[T]) Publish(ctx workflow.Context, value T) error {
	r, err := t.writable(ctx)
	if err != nil {
		return err
	}
	if r.outbox.finished[t.Name()] {
		return fmt.Errorf("%w: this run has finished %q", ErrFinished, t.Name())
	}
	// A replay encodes too, to meet the same errors.
	entry, err := r.outbox.encoder(ctx, r).encode(t.Name(), value)
	if err != nil && !isBadValue(err) {
		r.fail(err)
	} else if err != nil {
		return err
	}
	return r.outbox.add(ctx, r, entry)
}

// Finish publishes the run's one [streambed.Finish] record on the topic, however often it is called.
func (t Topic[T]) Finish(ctx workflow.Context) error {
	r, err := t.writable(ctx)
	if err != nil || r.outbox.finished[t.Name()] {
		return err
	}
	if err := r.outbox.add(ctx, r, streambed.Entry{Kind: streambed.Finish, Topic: t.Name()}); err != nil {
		return err
	}
	if r.outbox.finished == nil {
		r.outbox.finished = map[string]bool{}
	}
	r.outbox.finished[t.Name()] = true
	values := r.values(ctx)
	if err := unfinishedText(t.Name(), values.held[t.Name()]); err != nil && values.refuses() {
		return err
	}
	return nil
}

func (t Topic[T]) writable(ctx workflow.Context) (*run, error) {
	r, err := writable(ctx)
	return r, cmp.Or(err, t.err)
}

func writable(ctx workflow.Context) (*run, error) {
	r := runOf(ctx)
	if workflow.IsReadOnly(ctx) {
		return r, ErrReadOnly
	}
	return r, nil
}

// An outbox holds what the current task has written.
type outbox struct {
	entries []streambed.Entry
	// budget belongs to the task that started at this event. It is kept in replay too.
	budget     streambed.Budget
	budgetTask int
	finished   map[string]bool
	truncate   int64
	policy     *streambed.Policy
	imports    streambed.Range
	// importer, during an import, is the one context that may publish.
	importer workflow.Context

	codec    *codec
	codecCtx workflow.Context
}

// encoder makes a codec for each new context, from which a converter may take values.
func (o *outbox) encoder(ctx workflow.Context, r *run) *codec {
	if o.codecCtx != ctx {
		o.codec, o.codecCtx = r.codec(ctx, r.name()), ctx
	}
	return o.codec
}

func (o *outbox) add(ctx workflow.Context, r *run, entry streambed.Entry) error {
	if o.importer != nil && o.importer != ctx {
		r.fail(errAheadOfImport)
	}
	if task := r.info.GetCurrentHistoryLength(); task != o.budgetTask {
		o.budget, o.budgetTask = streambed.Budget{}, task
	}
	if err := o.budget.Add(&entry); err != nil || workflow.IsReplaying(ctx) {
		return err
	}
	// The body can be the caller's own slice, which it may change before the task ends.
	entry.Body = bytes.Clone(entry.Body)
	o.entries = append(o.entries, entry)
	r.effected()
	return nil
}

func (o *outbox) drain(into *streambed.Effects) {
	into.Entries, into.Truncate, into.Policy = o.entries, o.truncate, o.policy
	o.entries, o.truncate, o.policy = nil, 0, nil
	into.Import, o.imports = o.imports, streambed.Range{}
}

// SetPolicy makes the workflow's stream truncate itself from this task on, and
// through continue-as-new. It commits with the task, and costs no wake.
func SetPolicy(ctx workflow.Context, policy streambed.Policy) error {
	r, err := writable(ctx)
	if err = cmp.Or(err, policy.Validate()); err == nil && !workflow.IsReplaying(ctx) {
		r.outbox.policy = &policy
		r.effected()
	}
	return err
}
