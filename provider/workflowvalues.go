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
func encoderOf(ctx workflow.Context, r *runstate.Run) *codec {
	v := valuesOf(r)
	if v.encoder == nil || v.encoder.workflow.ctx != ctx {
		v.encoder = newWorkflowCodec(ctx, r, r.Name())
	}
	return v.encoder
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

// encode makes the entry of a workflow's Publish.
func (c *codec) encode(topic string, value any) (streambed.Entry, error) {
	w := c.workflow
	entry, rest, err := c.encodeAfter(topic, w.held[topic], value)
	if err == nil {
		// A value that the task has no room for may be published again, and must then find the same bytes held.
		if rest != w.held[topic] && w.run.Fits(&entry) {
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
