package provider

import (
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed/channel"
)

// An Option adjusts a [Provider].
type Option func(*options)

type options struct {
	hooks Hooks
	keep  bool

	allowed      channel.Allowed
	interceptors []ChannelInterceptor
}

// Hooks are workflow code that runs around every run. They may publish, and
// like any workflow code they run again in a replay, so a replayer needs them too.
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
// default an owned stream goes once Temporal has deleted its owner's History.
func KeepStreams() Option { return func(o *options) { o.keep = true } }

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
