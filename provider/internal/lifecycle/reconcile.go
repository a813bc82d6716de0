package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/flow"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/process"
	"github.com/streambed/streambed/provider/internal/temporal"
)

var errDistrusted = errors.New("missing from a cluster that is not known to be its own, or is a standby")

// Options are what a [Reconciler] needs of the packages above it.
type Options struct {
	// Settle promotes or drops the stages that a stream has.
	Settle func(context.Context, temporal.Server, streambed.StreamID) error
	// Audit removes a channel's listeners that have gone.
	Audit func(context.Context, *streambed.Info) error
	// KeepStreams turns off deletion.
	KeepStreams bool
	// ArchiveRetention is how long after a run's end a namespace's archive has its History, or 0 for ever.
	ArchiveRetention time.Duration
}

// A Reconciler keeps streams in step with their owners.
type Reconciler struct {
	*process.Process
	options Options

	hints chan Hint
	// unhandled counts the hints that are queued or being followed.
	unhandled atomic.Int64
	// activities has, by task token, the stream of each running activity that has opened its own.
	activities *lru.Cache[string, streambed.Name]

	// outputs has, by task token, the cursors after the last records of each activity whose result is yet to be sent.
	outputs *lru.Cache[string, []temporal.Output]
	// refused has the work that has been left to the workers of another store.
	refused *lru.Cache[Claimant, refusals]
	outages *outages

	// ledgers are by run.
	ledgers *lru.Cache[string, *runLedger]
	// publishers has the sub-agents' runs that have been linked to their parents, each with what stops the watch on it.
	publishers *lru.Cache[string, func()]

	mu sync.Mutex
	// watches are by stream, and watched by owner's id.
	watches map[streambed.StreamID]*watch
	watched map[ownerID]map[*watch]bool
}

// New returns a reconciler, whose background work begins at [Reconciler.Start].
func New(p *process.Process, options Options) *Reconciler {
	r := &Reconciler{
		Process: p, options: options, hints: make(chan Hint, maxHints), outages: newOutages(),
		watches: map[streambed.StreamID]*watch{}, watched: map[ownerID]map[*watch]bool{},
	}
	// These fail only on a size below 1.
	r.activities, _ = lru.New[string, streambed.Name](maxRunningActivities)
	r.outputs, _ = lru.New[string, []temporal.Output](maxRunningActivities)
	r.refused, _ = lru.New[Claimant, refusals](maxRefused)
	r.ledgers, _ = lru.New[string, *runLedger](maxLedgers)
	r.publishers, _ = lru.NewWithEvict(maxPublishers, func(_ string, stop func()) { stop() })
	return r
}

// Start begins the background work, once there is a client.
func (r *Reconciler) Start() {
	r.Go(r.reviewLoop)
	r.Go(r.listClosedLoop)
	r.Go(r.sweepLoop)
	for range hintWorkers {
		r.Go(r.hintLoop)
	}
}

// Reconcile brings a stream into step with its owner, and updates stream, which was described before the call.
//
// Each change is made only if the stream's generation is still the one from before
// Temporal was asked. So an answer that has been overtaken changes nothing.
// If Temporal has no such owner the error is its NotFound, though the stream may have been closed for that.
func (r *Reconciler) Reconcile(ctx context.Context, s temporal.Server, stream *streambed.Info) (Status, error) {
	return r.reconcile(ctx, s, stream, true)
}

// reconcile, with others, first reconciles the other workflows that wrote to a stream which it closes.
func (r *Reconciler) reconcile(ctx context.Context, s temporal.Server, stream *streambed.Info, others bool) (Status, error) {
	if err := r.checkProgress(ctx, s, stream); err != nil {
		return Status{}, err
	}
	for {
		owner, err := statusOf(ctx, s, stream.Name, stream.Run)
		if err == nil {
			err = r.checkOwnerStore(ctx, s, &owner)
		}
		if err == nil {
			err = r.catchUp(ctx, s, stream, &owner, others)
		} else if temporal.IsNotFound(err) {
			err = cmp.Or(r.closeOrphan(ctx, s, stream), err)
		}
		if errors.Is(err, protocol.ErrEarlierStage) {
			err = r.options.Settle(ctx, s, stream.ID)
		} else if !errors.Is(err, protocol.ErrMoved) {
			return owner, err
		}
		if err != nil && !errors.Is(err, protocol.ErrMoved) {
			return owner, err
		}
		if err := r.describe(ctx, stream); err != nil {
			return owner, err
		}
	}
}

// catchUp applies one answer of Temporal's. It returns [protocol.ErrMoved] if Temporal must be asked again.
func (r *Reconciler) catchUp(ctx context.Context, s temporal.Server, stream *streambed.Info, owner *Status, others bool) (err error) {
	f := facts{stream: stream, owner: owner, openWork: stream.OpenWork > 0}
	if f.newRun, err = r.isNewRun(ctx, stream, owner.Run); err != nil {
		return err
	}
	if owner.gone && stream.Closed == "" {
		f.cluster = s.ActiveNamespaceID(ctx)
	}
	// Only a rollback opens a run again.
	if before := stream.Generation; stream.Closed != "" && owner.Outcome == "" && owner.Run == stream.Progress.Run && owner.Run != "" {
		if err := r.rollBack(ctx, s, stream); err != nil || stream.Generation != before {
			return cmp.Or(err, protocol.ErrMoved)
		}
	}
	for {
		switch nextStep(f) {
		case inStep:
			return nil
		case distrust:
			return fmt.Errorf("%w: %s is %w", streambed.ErrNotFound, stream.Name, errDistrusted)
		case adopt:
			return r.adopt(ctx, s, stream.ID, owner.Name)
		case setOutcome:
			if err := r.compareBeforeClosing(ctx, s, stream); err != nil {
				return err
			}
			if err := r.Store.Reconcile(ctx, stream.ID, stream.Generation, owner.Outcome); err != nil {
				return err
			}
			return r.describe(ctx, stream)
		case resolveWork:
			err := r.resolveWork(ctx, s, stream.ID, owner)
			if err == nil && others && owner.Outcome != "" {
				err = r.resolveBeforeClosing(ctx, s, stream)
			}
			if err != nil {
				return err
			}
			f.openWork = false
		case beginRuns:
			if err := r.beginRuns(ctx, s, stream, owner.Run); err != nil {
				return err
			}
			f.newRun = false
		}
	}
}

// closeOrphan closes the stream of an owner that Temporal has just not found, if that was the word of the stream's own cluster.
func (r *Reconciler) closeOrphan(ctx context.Context, s temporal.Server, stream *streambed.Info) error {
	if stream.Name.Run == "" || stream.Closed != "" {
		return nil
	}
	gone := Status{Name: stream.Name, Outcome: streambed.Ended, gone: true}
	return flow.Ignore(r.catchUp(ctx, s, stream, &gone, false), errDistrusted)
}

func (r *Reconciler) describe(ctx context.Context, stream *streambed.Info) error {
	now, err := r.Store.Describe(ctx, stream.ID)
	if err == nil {
		*stream = now
	}
	return err
}

// adopt returns [protocol.ErrMoved] when it succeeds, since the stream then has a new generation.
func (r *Reconciler) adopt(ctx context.Context, s temporal.Server, awaiting streambed.StreamID, name streambed.Name) error {
	if _, err := r.create(ctx, s, name); err != nil {
		return err
	}
	switch info, err := r.Store.Describe(ctx, awaiting); {
	case err != nil:
		return err
	case info.Name.Run == "":
		return fmt.Errorf("%w: %s started with another stream than the one that awaited it", streambed.ErrNotFound, name)
	}
	return protocol.ErrMoved
}

// create returns the stream of an owner that has just been seen in this cluster.
func (r *Reconciler) create(ctx context.Context, s temporal.Server, name streambed.Name) (streambed.Info, error) {
	return r.createBound(ctx, s, name, Here, false)
}
