package provider

import (
	"errors"
	"fmt"

	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
)

// workflowValues is the part of a codec that only workflow code has.
type workflowValues struct {
	*runValues
	run *run
	ctx workflow.Context
}

// runValues is what all the codecs of a run share. A replay builds it again.
type runValues struct {
	// held has, by topic, the first bytes of a character that the topic's next value must complete.
	held map[string]string
	// excused counts the bad values that History shows were taken, and strict says that one has been refused.
	excused int
	strict  bool
}

// values keeps the shared state with the outbox's codec, which the next one inherits it from.
func (r *run) values(ctx workflow.Context) *workflowValues {
	if r.outbox.codec == nil {
		r.outbox.codec = &codec{workflow: &workflowValues{runValues: &runValues{held: map[string]string{}}}}
	}
	return &workflowValues{r.outbox.codec.workflow.runValues, r, ctx}
}

// refuses reports whether a [badValue] is to be returned. Histories exist in which such values were
// taken, and those must replay. So a run's first refusal is recorded, as a version marker.
func (w *workflowValues) refuses() bool {
	if w == nil || w.strict || workflow.IsReadOnly(w.ctx) {
		return true
	}
	// The SDK remembers its answer for an id, so each value needs its own: the run may go on live after the replay.
	id := fmt.Sprint("streambed-bad-value-", w.excused)
	w.strict = workflow.GetVersion(w.ctx, id, workflow.DefaultVersion, 1) != workflow.DefaultVersion
	if !w.strict {
		w.excused++
	}
	return w.strict
}

// encode makes the entry of a workflow's Publish.
func (c *codec) encode(topic string, value any) (streambed.Entry, error) {
	w := c.workflow
	entry, rest, err := c.encodeAfter(topic, w.held[topic], value)
	if err == nil {
		// A value that the task has no room for may be published again, and must then find the same bytes held.
		if rest != w.held[topic] && w.fits(&entry) {
			w.held[topic] = rest
		}
		return entry, nil
	}
	if errors.Is(err, errUnfinishedText) {
		delete(w.held, topic)
	}
	if errors.As(err, new(badValue)) && !w.refuses() {
		return c.convert(topic, value)
	}
	return entry, err
}

// fits reports whether the outbox will take an entry.
func (w *workflowValues) fits(entry *streambed.Entry) bool {
	var budget streambed.Budget
	if w.run.outbox.budgetTask == w.run.info.GetCurrentHistoryLength() {
		budget = w.run.outbox.budget
	}
	return budget.Add(entry) == nil
}
