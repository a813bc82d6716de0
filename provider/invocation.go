package provider

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	sdktemporal "go.temporal.io/sdk/temporal"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider/internal/lifecycle"
	"github.com/streambed/streambed/provider/internal/temporal"
)

// FromContext returns the provider of the worker that is running an activity or a Nexus handler.
// With any other context the error matches [ErrNoProvider].
func FromContext(ctx context.Context) (*Provider, error) {
	if i := invokerOf(ctx); i != nil {
		return i.provider(), nil
	}
	return nil, fmt.Errorf("%w: FromContext needs the context of an activity or a Nexus handler whose client has the plugin", ErrNoProvider)
}

// An invoker is what calls an activity or a Nexus handler. Producers that are opened with its context are its own.
type invoker interface {
	provider() *Provider
	open(context.Context, Stream) (*opened, error)
	writer(context.Context, *opened, streambed.ProducerOptions) (*writer, error)
}

type invokerKey struct{}

func withInvoker(ctx context.Context, i invoker) context.Context {
	return context.WithValue(ctx, invokerKey{}, i)
}

func invokerOf(ctx context.Context) invoker {
	i, _ := ctx.Value(invokerKey{}).(invoker)
	return i
}

// An invocation holds the streams and the writers that one call of an activity or a Nexus handler has opened.
type invocation struct {
	// p and client are the worker's.
	p      *Provider
	client *temporal.Client
	// openedByRun says that it has opened another owner's stream by run id. A retry would get the same stream.
	openedByRun atomic.Bool

	mu      sync.Mutex
	opened  map[streamKey]*opened
	writers map[writerKey]*writer
}

type streamKey struct {
	client        *temporal.Client
	name          streambed.Name
	only          bool
	beginsAttempt bool
}

type writerKey struct {
	p       *Provider
	stream  streambed.StreamID
	id      string
	attempt int64
}

func (i *invocation) provider() *Provider { return i.p }

// open opens a stream once, for each client that it is written with.
func (i *invocation) open(ctx context.Context, stream Stream) (*opened, error) {
	open := func() (*opened, error) { return stream.open(ctx, lifecycle.ToWrite) }
	client, err := stream.clientFor(lifecycle.ToWrite)
	if errors.Is(err, ErrNotOnClient) && stream.opensFromStore(i.client) {
		client = i.client
		open = func() (*opened, error) { return stream.openFromStore(ctx, client) }
	} else if err != nil {
		return nil, err
	}
	key := streamKey{client, stream.name, stream.only, stream.beginsAttempt}
	i.mu.Lock()
	o := i.opened[key]
	i.mu.Unlock()
	if o != nil {
		return o, nil
	}
	if o, err = open(); err != nil {
		return nil, err
	}
	if stream.name.Run != "" && !stream.running {
		i.openedByRun.Store(true)
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.opened == nil {
		i.opened = map[streamKey]*opened{}
	}
	i.opened[key] = o
	return o, nil
}

// writerFor returns the one writer with a key, for a handle on its stream. The first time, begin makes it.
func (i *invocation) writerFor(key writerKey, o *opened, begin func() (*writer, error)) (*writer, error) {
	i.mu.Lock()
	defer i.mu.Unlock()
	if w := i.writers[key]; w != nil {
		w.share(o)
		return w, nil
	}
	w, err := begin()
	if err != nil {
		return nil, err
	}
	if i.writers == nil {
		i.writers = map[writerKey]*writer{}
	}
	i.writers[key] = w
	return w, nil
}

// endWriters flushes them all. It is called with mu held.
func (i *invocation) endWriters(ctx context.Context) (err error) {
	for _, w := range i.writers {
		err = errors.Join(err, w.end(ctx))
	}
	return err
}

// finalIfClosed keeps Temporal from retrying, for ever, work that has outlived the stream that it writes to.
func (i *invocation) finalIfClosed(err error) error {
	if errors.Is(err, streambed.ErrStreamClosed) && i.openedByRun.Load() {
		return sdktemporal.NewNonRetryableApplicationError(err.Error(), "StreamClosed", err)
	}
	return err
}
