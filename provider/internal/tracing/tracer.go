// Package tracing makes the provider's spans, with the tracer that the SDK's tracing interceptor uses.
//
// A span is made after its work has ended, and is given the time at which that began. So it can have the
// offsets that the store chose, and work that was quick, and that no record needs to find, has no span at all.
package tracing

import (
	"strconv"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"go.temporal.io/sdk/interceptor"
)

// slow is how long work must take to get a span for that reason alone.
const slow = 50 * time.Millisecond

// The tags of spans, named as the SDK names its own. docs/tracing.md says what each means.
const (
	streamTag      = "streambedStreamID"
	producerTag    = "streambedProducer"
	attemptTag     = "streambedAttempt"
	firstOffsetTag = "streambedFirstOffset"
	lastOffsetTag  = "streambedLastOffset"
	stageTag       = "streambedStageDuration"
	promoteTag     = "streambedPromoteDuration"
	workflowTag    = "temporalWorkflowID"
	runTag         = "temporalRunID"
)

// A Tracer makes the spans of one provider.
type Tracer struct {
	tracer interceptor.Tracer
	// spanKey finds the span in a workflow's context.
	spanKey any
	// tasks are those that are being committed, by token. One that is never promoted here is left to be evicted.
	tasks *lru.Cache[string, *task]
}

// New returns a Tracer that makes its spans with tracer.
func New(tracer interceptor.Tracer) *Tracer {
	tasks, _ := lru.New[string, *task](maxTasks) // It fails only on a size below 1.
	return &Tracer{tracer: tracer, spanKey: tracer.Options().SpanContextKey, tasks: tasks}
}

type tags map[string]string

func (t tags) setOffsets(first, last int64) {
	t[firstOffsetTag], t[lastOffsetTag] = strconv.FormatInt(first, 10), strconv.FormatInt(last, 10)
}

// emit makes a span that ends now. A nil parent makes it a trace of its own.
func (t *Tracer) emit(parent interceptor.TracerSpan, name string, began time.Time, tags tags, failure error) {
	span, err := t.tracer.StartSpan(&interceptor.TracerStartSpanOptions{
		Parent: parent, Operation: "Streambed", Name: name, Time: began, DependedOn: true, Tags: tags,
	})
	// A tracer that fails must not fail the work.
	if err == nil {
		span.Finish(&interceptor.TracerFinishSpanOptions{Error: failure})
	}
}
