package provider

import (
	"fmt"
	"time"

	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/channel"
)

// An Option adjusts a [Provider].
type Option func(*options)

type options struct {
	hooks          Hooks
	keep           bool
	callsPerSecond int
	// archiveRetention is 0 for an archive that keeps Histories for ever.
	archiveRetention time.Duration

	// readable are the other namespaces whose streams workflows may read.
	readable []string

	allowed      channel.Allowed
	interceptors []ChannelInterceptor

	tracer interceptor.Tracer
}

func (o *options) validate() error {
	if o.callsPerSecond < 1 {
		return fmt.Errorf("%w: WithCallLimit needs at least 1 call a second, not %d", streambed.ErrInvalid, o.callsPerSecond)
	}
	if o.archiveRetention < 0 {
		return fmt.Errorf("%w: WithArchiveRetention needs a time that is not negative, not %v", streambed.ErrInvalid, o.archiveRetention)
	}
	if o.tracer != nil && o.tracer.Options().SpanContextKey == nil {
		return fmt.Errorf("%w: WithTracer needs a tracer that has a SpanContextKey", streambed.ErrInvalid)
	}
	return o.allowed.Validate()
}

// Hooks are workflow code that runs around every run, inside all interceptors. They may
// publish, and like any workflow code they run again in a replay, so a replayer needs them too.
type Hooks struct {
	// Start runs before the workflow function.
	Start func(ctx workflow.Context)
	// Finish runs after it returns, with its error, which may be a continue-as-new.
	// It never runs on an eviction from the worker's cache, or on a panic.
	Finish func(ctx workflow.Context, err error)
}

// WithHooks sets the provider's hooks.
func WithHooks(hooks Hooks) Option { return func(o *options) { o.hooks = hooks } }

// KeepStreams keeps every stream until it is deleted from the store by hand. By
// default an owned stream goes once Temporal has deleted its owner's History; but see [WithArchiveRetention].
func KeepStreams() Option { return func(o *options) { o.keep = true } }

// WithArchiveRetention says how long after a run's end your archive keeps its History. Where a namespace
// archives Histories, a stream that one of them read is kept for that long, so that it replays. The default, 0, is for ever.
func WithArchiveRetention(d time.Duration) Option { return func(o *options) { o.archiveRetention = d } }

// WithCallLimit sets how many calls a second the provider may make to Temporal. The default is 500.
// At most two fifths of them wake workflows, so raise it if one process has more than 200 that are reading at once.
func WithCallLimit(perSecond int) Option { return func(o *options) { o.callsPerSecond = perSecond } }

// WithTracer adds spans for commits and appends to the traces of workflows and activities. Give it the tracer
// of the client's [interceptor.NewTracingInterceptor], such as one from go.temporal.io/sdk/contrib/opentelemetry.
// There is a span for each task that publishes, for a producer's first append, and for whatever is slow or fails.
func WithTracer(tracer interceptor.Tracer) Option { return func(o *options) { o.tracer = tracer } }

// AllowReadsFrom lets workflows in any namespace read the streams of these namespaces, with [Topic.ReaderOn].
// By default a workflow reads only those of its own namespace, and standalone ones.
func AllowReadsFrom(namespaces ...string) Option {
	return func(o *options) { o.readable = append(o.readable, namespaces...) }
}

// AllowCallbacks lets channels' callbacks go to these destinations. By default none may.
// Each is a URL that allows its scheme, host and port, at its path and below, such as
// "https://hooks.example.com/streambed". One that is not fails the dial of the provider's client.
func AllowCallbacks(destinations ...string) Option {
	return func(o *options) { o.allowed = append(o.allowed, destinations...) }
}

// WithChannelInterceptors puts interceptors around every call of a [ChannelClient]. The first is the outermost.
func WithChannelInterceptors(interceptors ...ChannelInterceptor) Option {
	return func(o *options) { o.interceptors = append(o.interceptors, interceptors...) }
}
