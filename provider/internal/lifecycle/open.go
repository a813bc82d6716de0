package lifecycle

import (
	"context"
	"errors"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/flow"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/temporal"
)

// awaitingLife is how long an empty stream awaits its owner with nobody waiting on it, so that mistyped ids leave nothing behind.
const awaitingLife = 24 * time.Hour

// Owners is what handles on owned streams need to know of the owners. A [Reconciler] is one.
type Owners interface {
	// Open finds an owned stream, with every task that the server had accepted by then.
	Open(ctx context.Context, client *temporal.Client, req OpenRequest) (streambed.Info, error)
	// Status asks about the owner that a name means. If there is none, the error matches [temporal.IsNotFound].
	Status(ctx context.Context, client *temporal.Client, name streambed.Name) (Status, error)
	// Cluster returns the id of the client's namespace, if the server says it.
	Cluster(ctx context.Context, client *temporal.Client) string
	// RunBounds returns the offsets of one run, up to [Unbounded] while it is open.
	RunBounds(ctx context.Context, client *temporal.Client, stream *streambed.Info, run string) (protocol.Range, error)
	// Watch closes a stream as soon as its owner closes, until stop is called.
	// The context ends, with the cause, if the owner turns out to be elsewhere or gone.
	Watch(stream streambed.StreamID) (_ context.Context, stop func())
	// Guard returns what a producer calls before each append, so that appends are refused once the owner has closed.
	Guard(client *temporal.Client, stream streambed.StreamID) func(context.Context) error
	// BeginAttempt readies a stream for an attempt of an activity, and returns the attempt's number there.
	BeginAttempt(ctx context.Context, client *temporal.Client, attempt Attempt) (int64, error)
	// OpenedByActivity notes that a running activity has opened its own stream.
	OpenedByActivity(token []byte, name streambed.Name)
}

var _ Owners = (*Reconciler)(nil)

// A Use is what a stream is opened for.
type Use int

// The uses.
const (
	// ToLook leaves no stream behind for an owner that does not exist. Its info then has a name and no id.
	ToLook Use = iota
	ToFollow
	// ToWrite also gives the owner's run a store, if it has none.
	ToWrite
)

// An OpenRequest names an owned stream.
type OpenRequest struct {
	Name streambed.Name
	Use  Use
	// Running says that the caller is an activity of the owner's, and Local that it is a local one.
	Running, Local bool
	// Activity is then its producer id.
	Activity string
	// BeginsAttempt says that this is its home, and that BeginAttempt follows and resolves the open work.
	BeginsAttempt bool
}

// Status implements [Owners].
func (r *Reconciler) Status(ctx context.Context, client *temporal.Client, name streambed.Name) (Status, error) {
	s, err := r.Clients.ServerOf(client)
	if err != nil {
		return Status{}, err
	}
	owner, err := statusOf(ctx, s, name, "")
	if err == nil && owner.Store != r.Store.ID() {
		err = r.refreshStore(ctx, s, &owner)
	}
	return owner, err
}

// Cluster implements [Owners].
func (r *Reconciler) Cluster(ctx context.Context, client *temporal.Client) string {
	s, err := r.Clients.ServerOf(client)
	if err != nil {
		return ""
	}
	return s.DescribeNamespace(ctx).ID
}

// Open implements [Owners].
func (r *Reconciler) Open(ctx context.Context, client *temporal.Client, req OpenRequest) (stream streambed.Info, _ error) {
	s, err := r.Clients.ServerOf(client)
	if err != nil {
		return stream, err
	}
	owner, err := r.findOwner(ctx, s, req)
	if temporal.IsNotFound(err) && req.Name.Run == "" {
		if req.Use == ToLook {
			stream, err = r.Store.Lookup(ctx, req.Name)
			stream.Name = req.Name
			return stream, flow.Ignore(err, streambed.ErrNotFound)
		}
		if stream, err = r.createAwaiting(ctx, req.Name); err != nil {
			return stream, err
		}
		// If the owner has still not started, it will find this stream when it does.
		if owner, err = r.findOwner(ctx, s, req); temporal.IsNotFound(err) {
			return stream, nil
		}
	}
	if temporal.IsNotFound(err) || (err == nil && owner.gone) {
		// The store may have outlasted the History.
		return r.Store.Lookup(ctx, req.Name)
	} else if err != nil {
		return stream, err
	}
	return r.openOwned(ctx, s, &owner, req)
}

func (r *Reconciler) openOwned(ctx context.Context, s temporal.Server, owner *Status, req OpenRequest) (stream streambed.Info, err error) {
	if stream, err = r.admitAndCreate(ctx, s, owner, req); err != nil {
		return stream, err
	}
	// Whatever followed from an accepted task finds that task staged. So settling here makes cause precede effect.
	if len(stream.Stages) > 0 {
		if err := r.options.Settle(ctx, s, stream.ID); err != nil {
			return stream, err
		}
		if err := r.describe(ctx, &stream); err != nil {
			return stream, err
		}
	}
	newRun, err := r.isNewRun(ctx, &stream, owner.Run)
	if err == nil && (newRun || owner.Outcome != stream.Closed) {
		_, err = r.Reconcile(ctx, s, &stream)
		return stream, err
	}
	if err == nil && stream.Closed == "" {
		err = r.checkProgress(ctx, s, &stream)
	}
	if err == nil && stream.OpenWork > 0 && !req.BeginsAttempt {
		// A task that staged nothing may have moved on from an activity. Its fence precedes its effects too.
		err = errors.Join(r.resolveWork(ctx, s, stream.ID, nil), r.describe(ctx, &stream))
	}
	return stream, err
}

// createAwaiting returns the stream that awaits an owner.
func (r *Reconciler) createAwaiting(ctx context.Context, name streambed.Name) (streambed.Info, error) {
	options := streambed.CreateOptions{First: true}
	if !r.options.KeepStreams {
		options.Expiry.Idle = awaitingLife
	}
	for {
		info, err := r.Store.Create(ctx, name, options)
		if err != nil {
			return info, err
		}
		// One that was there may be about to expire.
		if err = r.Store.Touch(ctx, info.ID); !errors.Is(err, streambed.ErrNotFound) {
			return info, err
		}
	}
}

// findOwner is statusOf, but that an activity need not ask whether its own owner is there.
func (r *Reconciler) findOwner(ctx context.Context, s temporal.Server, req OpenRequest) (owner Status, err error) {
	owner = Status{Name: req.Name, Run: req.Name.Run}
	if !req.Running {
		owner, err = statusOf(ctx, s, req.Name, "")
	}
	if err != nil || owner.Outcome != "" || req.Name.Owner == streambed.OwnerActivity || (!req.Running && req.Use != ToWrite) {
		return owner, err
	}
	store, err := r.StoreID(ctx)
	if err != nil {
		return owner, err
	}
	var chain temporal.Chain
	if run := (temporal.Run{Workflow: req.Name.ID, ID: owner.Run}); req.Local {
		// The task that a local activity runs in will give the run a store.
		chain, err = s.Chain(ctx, run)
	} else {
		chain, err = s.Bind(ctx, run, store)
	}
	owner.Store, owner.unused = chain.Store, chain.Unused
	if req.Name.Owner == streambed.OwnerWorkflow {
		owner.Name.Run = chain.First
	}
	return owner, err
}
