package provider

import (
	"context"
	"fmt"
	"time"

	"github.com/google/uuid"
	lru "github.com/hashicorp/golang-lru/v2"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/workflow"
	"golang.org/x/time/rate"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider/internal/lifecycle"
	"github.com/streambed/streambed/provider/internal/outcome"
	"github.com/streambed/streambed/provider/internal/temporal"
	"github.com/streambed/streambed/web"
)

// A foreign activity runs in a worker without the plugin, and writes over HTTP. Its first request to a handler
// begins an [attempt] like a Go activity's. All that later requests need is in the store, so any handler can take any of them.

const (
	// maxForeignAttempts bounds those that a handler remembers. One that is forgotten is opened again.
	maxForeignAttempts = 16 << 10
	// attemptTrust is how long an attempt is taken to be running. The store fences one that has failed, but not one that has succeeded.
	attemptTrust = 30 * time.Second
	// recheckTimeout bounds the question that then follows, since a server that is away must not stop a producer.
	recheckTimeout = time.Second
)

// foreignAttempts are those that have written through one handler.
type foreignAttempts struct {
	provider *Provider
	trust    time.Duration
	writers  *lru.Cache[foreignKey, *foreignWriter]
}

type foreignKey struct {
	name    streambed.Name
	attempt web.Attempt
}

func newForeignAttempts(p *Provider, trust time.Duration) *foreignAttempts {
	writers, _ := lru.New[foreignKey, *foreignWriter](maxForeignAttempts) // It fails only on a size below 1.
	return &foreignAttempts{provider: p, trust: trust, writers: writers}
}

var _ web.AttemptOpener = (*foreignAttempts)(nil)

// OpenAttempt implements [web.AttemptOpener].
func (f *foreignAttempts) OpenAttempt(ctx context.Context, name streambed.Name, attempt web.Attempt) (web.AttemptWriter, error) {
	key := foreignKey{name, attempt}
	if w, ok := f.writers.Get(key); ok && !w.isOver(ctx) {
		return w, nil
	}
	f.writers.Remove(key)
	w, err := f.provider.openForeign(ctx, name, attempt)
	if err != nil {
		return nil, f.provider.blameNamespace(err, name.Namespace)
	}
	// Its one token is spent on the question that has just been asked.
	w.rechecks = rate.NewLimiter(rate.Every(f.trust), 1)
	w.rechecks.Allow()
	f.writers.Add(key, w)
	return w, nil
}

func (p *Provider) openForeign(ctx context.Context, name streambed.Name, claimed web.Attempt) (*foreignWriter, error) {
	// The server takes other spellings too, and each would make another producer id.
	if run, err := uuid.Parse(name.Run); err != nil || run.String() != name.Run {
		return nil, fmt.Errorf("%w: %.64q is not a run id", streambed.ErrInvalid, name.Run)
	}
	client, err := p.Stream(name).clientFor(lifecycle.ToWrite)
	if err != nil {
		return nil, err
	}
	server, err := p.process.Clients.ServerOf(client)
	if err != nil {
		return nil, err
	}
	c := &claim{Attempt: claimed, server: server, run: temporal.Run{Workflow: name.ID, ID: name.Run}}
	a, err := p.foreignAttempt(ctx, client, c)
	if err != nil {
		return nil, err
	}
	stream := a.output()
	if name.Owner == streambed.OwnerWorkflowActivity {
		stream = a.stream(true)
	}
	o, err := a.open(ctx, a.forOwnWriter(stream))
	if err != nil {
		return nil, err
	}
	a.resumed = func() (checkpoint, error) { return a.checkpointAt(ctx, o, claimed.Keep) }
	w, err := a.writer(ctx, o, streambed.ProducerOptions{})
	if err != nil {
		return nil, err
	}
	// Later requests share the codec, so it takes nothing from this one's context.
	codec := newCodec(p.process.Context, o.client, o.info.Name)
	w.codecs.Store(o.client, codec)
	return &foreignWriter{claim: c, writer: w, codec: codec}, nil
}

// foreignAttempt returns the attempt that a claim is of, if it is running and its workflow's stream is in this store.
func (p *Provider) foreignAttempt(ctx context.Context, client *temporal.Client, c *claim) (*attempt, error) {
	pending, scheduled, err := c.verify(ctx)
	if err != nil {
		return nil, err
	}
	chain, err := p.chainHere(ctx, c.server, c.run)
	if err != nil {
		return nil, err
	}
	a := &attempt{invocation: invocation{p: p, client: client}, shared: chain.Shared, info: activity.Info{
		Namespace: client.Namespace, WorkflowExecution: workflow.Execution{ID: c.run.Workflow, RunID: c.run.ID},
		ActivityID: c.Activity, Attempt: pending.Attempt, ScheduledTime: scheduled.Time, StartedTime: pending.Started,
	}}
	a.identify(outcome.LocalCall{})
	return a, nil
}

// chainHere returns a run's chain, unless it is of another store. A Go activity that keeps being refused moves an unused chain
// to its own store. A foreign one must not: it would keep coming to the same wrong URL even while the right store is there.
func (p *Provider) chainHere(ctx context.Context, s temporal.Server, run temporal.Run) (temporal.Chain, error) {
	chain, err := s.Chain(ctx, run)
	if err == nil && chain.Store != "" && chain.Store != p.process.Store.ID() {
		chain, err = s.ChainNow(ctx, run)
	}
	if err != nil {
		return chain, err
	}
	return chain, p.process.CheckStore(ctx, chain.Store, run.Workflow)
}

// checkpointAt returns the checkpoint that keeps the activity's records in a stream up to a cursor, which may be zero.
func (a *attempt) checkpointAt(ctx context.Context, o *opened, keep streambed.Cursor) (checkpoint, error) {
	if keep.IsZero() {
		return nil, nil
	}
	if keep.Stream != o.info.ID {
		return nil, fmt.Errorf("%w: the records to keep are not in the stream of %s; start again from the beginning, and keep none", streambed.ErrForeignCursor, o.info.Name)
	}
	marks := checkpoint{{Store: a.p.process.Store.ID(), Producer: a.identity, Keep: keep}}
	lost, err := a.p.lacksAny(ctx, marks)
	if lost {
		err = fmt.Errorf("%w: some of the records to keep are lost; start again from the beginning, and keep none", streambed.ErrRolledBack)
	}
	return marks, err
}
