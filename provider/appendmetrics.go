package provider

import (
	"context"
	"sync"
	"time"

	"go.temporal.io/sdk/client"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/process"
	"github.com/streambed/streambed/provider/internal/temporal"
	"github.com/streambed/streambed/provider/internal/tracing"
)

// An appendObserver measures and traces the appends of one writer.
type appendObserver struct {
	// lookUp finds the instruments once, since a handler may do much work for each name.
	lookUp           sync.Once
	appends, records client.MetricsCounter
	latency          client.MetricsTimer

	trace tracing.Writer
}

// observe is called as an append ends.
func (o *appendObserver) observe(ctx context.Context, p *Provider, c *temporal.Client, a tracing.Append) {
	if a.Records == 0 {
		return
	}
	o.lookUp.Do(func() {
		handler := c.Metrics()
		o.appends, o.records = handler.Counter(process.Appends), handler.Counter(process.RecordsAppended)
		o.latency = handler.Timer(process.AppendLatency)
	})
	o.latency.Record(time.Since(a.Began))
	if a.Err == nil {
		o.appends.Inc(1)
		o.records.Inc(int64(a.Records))
	}
	if p.tracer != nil {
		p.tracer.Appended(ctx, &o.trace, invokerOf(ctx) != nil, a)
	}
}

// observeProducer is observe for a producer's request.
func (o *appendObserver) observeProducer(ctx context.Context, stream *opened, req *streambed.AppendRequest, began time.Time, end streambed.Cursor, err error) {
	o.observe(ctx, stream.p, stream.client, tracing.Append{
		Stream: req.Stream, Producer: req.Producer, Attempt: req.Attempt, Records: len(req.Entries), Began: began, End: end.Offset, Err: err,
	})
}

// A handlerStore observes what is posted to an HTTP handler, which writes with no producer of the provider's.
type handlerStore struct {
	protocol.Store
	p         *Provider
	namespace string
}

func (s handlerStore) Write(ctx context.Context, req streambed.WriteRequest) (streambed.WriteResult, error) {
	began := time.Now()
	result, err := s.Store.Write(ctx, req)
	if c := s.client(); c != nil && !result.Repeat {
		new(appendObserver).observe(ctx, s.p, c, tracing.Append{
			Stream: req.Stream, Producer: req.Producer, Attempt: req.Attempt, Records: len(req.Entries), Began: began, End: result.Latest.Offset, Err: err,
		})
	}
	return result, err
}

// client returns that of the handler's namespace, or else the oldest, or nil if there is none.
func (s handlerStore) client() *temporal.Client {
	all := s.p.process.Clients.All()
	for _, c := range all {
		if c.Namespace == s.namespace {
			return c
		}
	}
	if len(all) == 0 {
		return nil
	}
	return all[0]
}
