package provider

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider/internal/runstate"
)

// workflowValues is the part of a codec that only workflow code has.
type workflowValues struct {
	*runValues
	run *runstate.Run
	ctx workflow.Context
}

// runValues is what all the codecs of a run share. A replay builds it again.
type runValues struct {
	// held has, by topic, the first bytes of a character that the topic's next value must complete.
	held map[string]string
	// excused counts the bad values that History shows were taken, and strict says that one has been refused.
	excused int
	strict  bool
	// encoder is the codec of the last Publish.
	encoder *codec
}

func valuesOf(r *runstate.Run) *runValues {
	if r.Values == nil {
		r.Values = &runValues{held: map[string]string{}}
	}
	return r.Values.(*runValues)
}

// encoderOf makes a codec for each new context, from which a converter may take values.
// If it takes none the last codec is kept, so that all of a task's coroutines share a batch.
func encoderOf(ctx workflow.Context, r *runstate.Run) *codec {
	v := valuesOf(r)
	if v.encoder != nil && v.encoder.workflow.ctx == ctx {
		return v.encoder
	}
	c := newWorkflowCodec(ctx, r, r.StreamName())
	if v.encoder != nil && v.encoder.standsIn(c) {
		v.encoder.workflow.ctx = ctx
	} else {
		v.encoder = c
	}
	return v.encoder
}

// standsIn reports whether a codec does just what a newer one of the same stream would.
func (c *codec) standsIn(newer *codec) bool {
	return c.workflow.ctx == newer.workflow.ctx || (c.contextFree && newer.contextFree)
}

// Returned reports text that the run will now never complete. Its result is decided, so only the log is left.
func (v *runValues) Returned(ctx workflow.Context) {
	for _, topic := range slices.Sorted(maps.Keys(v.held)) {
		if err := unfinishedText(topic, v.held[topic]); err != nil {
			workflow.GetLogger(ctx).Error("streambed: the workflow returned with part of a character unpublished", "Error", err)
		}
	}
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

// publish adds a value to the task.
func (c *codec) publish(topic string, value any) error {
	w, stage := c.workflow, c.stageFor(value)
	held := w.held[topic]
	entry, rest, err := stage.encodeAfter(topic, held, value)
	if errors.Is(err, errUnfinishedText) {
		delete(w.held, topic)
	}
	if err != nil && errors.As(err, new(badValue)) && !w.refuses() {
		entry, err = stage.convert(topic, value)
		rest = held
	}
	if err != nil {
		return w.failUnlessBadValue(err)
	}
	entry = stage.owned(entry, value)
	if stage == c {
		err = w.run.Publish(w.ctx, entry)
	} else {
		err = c.publishConverted(entry)
	}
	// A value that the task has no room for may be published again, and must then find the same bytes held.
	if err == nil && rest != held {
		w.held[topic] = rest
	}
	return err
}

// publishConverted adds an entry that has yet to pass the codec.
func (c *codec) publishConverted(entry streambed.Entry) error {
	w := c.workflow
	if w.run.Defer(w.ctx, entry, c) {
		return nil
	}
	entries := []streambed.Entry{entry}
	if err := c.Encode(entries); err != nil {
		return w.failUnlessBadValue(err)
	}
	return w.run.Publish(w.ctx, entries[0])
}

// Encode implements [runstate.Encoder].
func (c *codec) Encode(entries []streambed.Entry) error {
	_, err := c.encodeEntries(entries)
	return err
}

// failUnlessBadValue returns an error that a replay would meet too, and fails the task with any other.
func (w *workflowValues) failUnlessBadValue(err error) error {
	if !isBadValue(err) {
		w.run.Fail(err)
	}
	return err
}
