package tracing

import (
	"reflect"
	"time"

	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed/provider/internal/runstate"
)

// maxOrigins bounds the spans that one task's commit is shown under.
const maxOrigins = 64

// An origin is a span under which a task has published, such as an update's. The handlers
// of a workflow are in their callers' traces, so one task's records can be from several.
type origin struct {
	span interceptor.TracerSpan
	// first and last are indexes among the task's entries.
	first, last int
}

// A host notes the origins of a run's tasks, and hands them to the commit.
type host struct {
	runstate.Host
	tracer  *Tracer
	run     *runstate.Run
	info    *workflow.Info
	origins []origin
}

// Hosts returns a function that makes the same hosts as newHost, with their tasks traced.
func (t *Tracer) Hosts(newHost func(workflow.Context, *runstate.Run) runstate.Host) func(workflow.Context, *runstate.Run) runstate.Host {
	return func(ctx workflow.Context, run *runstate.Run) runstate.Host {
		return &host{Host: newHost(ctx, run), tracer: t, run: run, info: workflow.GetInfo(ctx)}
	}
}

// NotePublish is called before a run publishes an entry. It does nothing unless the run is traced.
func NotePublish(ctx workflow.Context, run *runstate.Run) {
	h, traced := run.Host().(*host)
	if !traced || workflow.IsReplaying(ctx) {
		return
	}
	span, index := h.spanOf(ctx), run.Published()
	// Comparing two spans of any other type would panic.
	if span == nil || !reflect.TypeOf(span).Comparable() {
		return
	}
	for i := len(h.origins) - 1; i >= 0; i-- {
		if h.origins[i].span == span {
			h.origins[i].last = index
			return
		}
	}
	if len(h.origins) < maxOrigins {
		h.origins = append(h.origins, origin{span, index, index})
	}
}

func (h *host) spanOf(ctx workflow.Context) interceptor.TracerSpan {
	span, _ := ctx.Value(h.tracer.spanKey).(interceptor.TracerSpan)
	return span
}

func (h *host) Commit(token []byte, result runstate.Result) {
	if result.HasEffects() || len(result.Shared) > 0 || result.StartsWriter {
		h.tracer.tasks.Add(string(token), &task{
			execution: h.info.WorkflowExecution, began: time.Now(), root: h.spanOf(h.run.Root()), origins: h.origins,
		})
	}
	h.origins = nil
	h.Host.Commit(token, result)
}
