package tracing

import (
	"context"
	"maps"
	"strconv"
	"sync"
	"time"

	"go.temporal.io/sdk/interceptor"

	"github.com/streambed/streambed"
)

// An Append is a write that has just ended.
type Append struct {
	Stream   streambed.StreamID
	Producer string
	Attempt  int64
	Records  int
	Began    time.Time
	// End is the offset after its last record, unless it failed with Err.
	End int64
	Err error
}

// A Writer remembers the span under which a producer has last written. The zero Writer has written under none.
type Writer struct {
	mu     sync.Mutex
	parent interceptor.TracerSpan
	// identity tells parent from other spans. The tracer wraps a span anew each time that it is asked for it.
	identity map[string]string
}

// Appended makes a span for an append that was slow or failed, and for the first under each span.
// Live tokens are appended one by one, so a span for every append would be one for every record.
//
// With oneTrace the writer is an activity's or a Nexus handler's. It stays in the trace in which it began, and is not asked again.
func (t *Tracer) Appended(ctx context.Context, w *Writer, oneTrace bool, a Append) {
	w.mu.Lock()
	defer w.mu.Unlock()
	parent, first := w.parent, false
	if parent == nil || !oneTrace {
		parent = t.tracer.SpanFromContext(ctx)
		first = parent != nil && a.Err == nil && t.enter(w, parent)
	}
	if !first && a.Err == nil && time.Since(a.Began) < slow {
		return
	}
	tags := producerTags(a.Stream, a.Producer, a.Attempt)
	if a.Err == nil {
		tags.setOffsets(a.End-int64(a.Records), a.End-1)
	}
	t.emit(parent, "Append", a.Began, tags, a.Err)
}

// enter reports whether the span is another than the writer's last.
func (t *Tracer) enter(w *Writer, span interceptor.TracerSpan) bool {
	identity, _ := t.tracer.MarshalSpan(span) // Spans that have none count as one.
	changed := w.parent == nil || !maps.Equal(identity, w.identity)
	w.parent, w.identity = span, identity
	return changed
}

// Opened makes a span for the opening of a producer, if that was slow or failed.
func (t *Tracer) Opened(ctx context.Context, began time.Time, err error) {
	if err != nil || time.Since(began) >= slow {
		t.emit(t.tracer.SpanFromContext(ctx), "OpenProducer", began, nil, err)
	}
}

func producerTags(stream streambed.StreamID, producer string, attempt int64) tags {
	tags := tags{streamTag: stream.String()}
	if producer != "" {
		tags[producerTag], tags[attemptTag] = producer, strconv.FormatInt(attempt, 10)
	}
	return tags
}
