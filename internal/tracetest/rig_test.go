package tracetest

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/opentelemetry"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/engine"
	"github.com/streambed/streambed/internal/devserver"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider"
)

const (
	patience = time.Minute
	// slow is the time from which docs/tracing.md promises a span, and delay is what a slow store adds to a write.
	slow  = 50 * time.Millisecond
	delay = 2 * slow
)

var (
	server *devserver.Server
	tokens = provider.NewTopic[string]("tokens")
	silent = log.NewStructuredLogger(slog.New(slog.DiscardHandler))
)

func TestMain(m *testing.M) {
	var err error
	if server, err = devserver.Start(context.Background(), os.Stderr); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	code := m.Run()
	_ = server.Stop()
	os.Exit(code)
}

// An ailing store can be made slow, or full for one write.
type ailing struct {
	protocol.Store
	slow, full atomic.Bool
}

func (a *ailing) ail() error {
	if a.slow.Load() {
		time.Sleep(delay)
	}
	if a.full.Swap(false) {
		return &streambed.NoSpaceError{FloorBytes: 1}
	}
	return nil
}

func (a *ailing) Append(ctx context.Context, req streambed.AppendRequest) (streambed.Cursor, error) {
	if err := a.ail(); err != nil {
		return streambed.Cursor{}, err
	}
	return a.Store.Append(ctx, req)
}

func (a *ailing) Stage(ctx context.Context, id streambed.StreamID, task streambed.Task, effects protocol.Effects) error {
	if err := a.ail(); err != nil {
		return err
	}
	return a.Store.Stage(ctx, id, task, effects)
}

// A rig is a traced worker, wired as docs/tracing.md says. Its id is that of its task queue and its workflow.
type rig struct {
	t        *testing.T
	ctx      context.Context
	id       string
	store    *ailing
	streams  *provider.Provider
	client   client.Client
	otel     trace.Tracer
	tracer   interceptor.Tracer
	exporter *tracetest.InMemoryExporter
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	store, err := engine.Open(t.TempDir(), engine.Options{})
	require.NoError(t, err)
	r := &rig{t: t, ctx: ctx, id: rand.Text(), store: &ailing{Store: store}, exporter: tracetest.NewInMemoryExporter()}
	r.otel = sdktrace.NewTracerProvider(sdktrace.WithSyncer(r.exporter)).Tracer("test")
	r.tracer, err = opentelemetry.NewTracer(opentelemetry.TracerOptions{Tracer: r.otel})
	require.NoError(t, err)
	r.streams = provider.New(r.store, provider.WithTracer(r.tracer))
	options := server.ClientOptions(r.streams)
	options.Logger, options.Interceptors = silent, []interceptor.ClientInterceptor{interceptor.NewTracingInterceptor(r.tracer)}
	r.client, err = client.Dial(options)
	require.NoError(t, err)
	t.Cleanup(func() {
		require.NoError(t, r.streams.Close())
		r.client.Close()
		require.NoError(t, store.Close())
	})
	return r
}

// request returns a context in a new trace.
func (r *rig) request() (context.Context, trace.TraceID) {
	ctx, span := r.otel.Start(r.ctx, "request")
	span.End()
	return ctx, span.SpanContext().TraceID()
}

// start runs the first of the workflows in a new trace.
func (r *rig) start(activity any, workflows ...any) (client.WorkflowRun, trace.TraceID) {
	w := worker.New(r.client, r.id, worker.Options{})
	for _, wf := range workflows {
		w.RegisterWorkflow(wf)
	}
	if activity != nil {
		w.RegisterActivity(activity)
	}
	require.NoError(r.t, w.Start())
	r.t.Cleanup(w.Stop)
	ctx, traceID := r.request()
	run, err := r.client.ExecuteWorkflow(ctx, client.StartWorkflowOptions{ID: r.id, TaskQueue: r.id}, workflows[0])
	require.NoError(r.t, err)
	return run, traceID
}

type record = provider.Record[converter.EncodedValue]

// records returns the data of a stream, once that has closed.
func (r *rig) records(stream provider.Stream) (all []record) {
	for record, err := range stream.Subscribe(r.ctx, streambed.Beginning()) {
		require.NoError(r.t, err)
		if record.Kind == streambed.Data {
			all = append(all, record)
		}
	}
	return all
}

type span struct{ tracetest.SpanStub }

func (s span) tag(key string) string {
	for _, attribute := range s.Attributes {
		if string(attribute.Key) == key {
			return attribute.Value.AsString()
		}
	}
	return ""
}

// offset returns -1 if the span has none.
func (s span) offset(key string) int64 {
	offset, err := strconv.ParseInt(s.tag(key), 10, 64)
	if err != nil {
		return -1
	}
	return offset
}

func (s span) took() time.Duration { return s.EndTime.Sub(s.StartTime) }

func (r *rig) spans(name string) (found []span) {
	for _, stub := range r.exporter.GetSpans() {
		if stub.Name == name {
			found = append(found, span{stub})
		}
	}
	return found
}

// await returns the first span that matches. A commit's span ends just after its records can be read.
func (r *rig) await(matches func(span) bool) (found span) {
	r.t.Helper()
	require.Eventually(r.t, func() bool {
		for _, stub := range r.exporter.GetSpans() {
			if found = (span{stub}); matches(found) {
				return true
			}
		}
		return false
	}, patience/3, 5*time.Millisecond)
	return found
}

func (r *rig) parentOf(child span) span {
	r.t.Helper()
	return r.await(func(s span) bool { return s.SpanContext.SpanID() == child.Parent.SpanID() })
}

// commitOf finds the span of a record that workflow code has published, from the record's own fields.
func (r *rig) commitOf(record record) span {
	r.t.Helper()
	return r.await(func(s span) bool {
		isOfProducer := s.tag("streambedStreamID") == record.Cursor.Stream.String() && s.tag("streambedProducer") == record.Producer
		return isOfProducer && s.offset("streambedFirstOffset") <= record.Offset && record.Offset <= s.offset("streambedLastOffset")
	})
}
