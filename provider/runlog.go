package provider

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
)

// A runLog is the stream as a run has been shown it. It moves only when a wake
// arrives, and wakes are in History, so it is the same on every replay.
type runLog struct {
	run *run
	// name is the stream's own, which in a replayer is not the one that the SDK reports.
	name streambed.Name
	// seen and base are the furthest that any wake has said; seen is zero before the first.
	seen streambed.Cursor
	base int64
	// acked is the highest wake number handled.
	acked int64
	// floor is the lowest offset that a reader was placed at, if any was.
	floor  int64
	placed bool

	readers []*reader
	opens   int
	// changed says that the store should be told of all this; a replay sets it
	// too, so that a reset run, or a reader added to the code, gets its wakes.
	changed, opened bool

	// digests are the store's, from digestsAt on.
	digests   []uint64
	digestsAt int64
}

// drain returns the run's statement of its readers, if the store needs it, and whether one is new.
func (l *runLog) drain() (watch *streambed.Watch, opened bool) {
	if !l.changed {
		return nil, false
	}
	watch = &streambed.Watch{Acked: l.acked, Seen: l.seen, Floor: l.seen.Offset}
	if l.placed {
		watch.Floor = l.floor
	}
	for _, r := range l.readers {
		if r.err == nil {
			watch.Readers = append(watch.Readers, r.Reader)
		}
		r.Published = 0
	}
	opened, l.changed, l.opened = l.opened, false, false
	return watch, opened
}

// storeContext bounds a call to the store by the time that the task has.
func (l *runLog) storeContext() (context.Context, context.CancelFunc) {
	return context.WithTimeout(l.run.link.p.ctx, max(l.run.info.WorkflowTaskTimeout, callTimeout))
}

func (l *runLog) handleWake(ctx workflow.Context, arg *commonpb.Payloads) error {
	if len(arg.GetPayloads()) == 0 {
		return nil // It only gives the run a home.
	}
	var wake wakeMessage
	if err := json.Unmarshal(arg.GetPayloads()[0].GetData(), &wake); err != nil || wake.Version < 1 || wake.At.IsZero() {
		// It is in History for good, so failing on it would stop the run for good.
		workflow.GetLogger(ctx).Warn("streambed: ignoring a signal that has the provider's name but is not a wake", "Error", err)
		return nil
	}
	if wake.Version > wakeVersion {
		return fmt.Errorf("streambed: History has a wake of version %d, and this release reads %d; upgrade streambed", wake.Version, wakeVersion)
	}
	if err := l.run.link.p.checkHome(wake.Store, l.run.info.WorkflowExecution.ID); err != nil {
		return err
	}
	if mine, err := l.identify(wake.At.Stream); !mine {
		return err
	}
	for _, place := range wake.Places {
		l.place(place, wake.At.Stream)
	}
	if l.seen.IsZero() || wake.At.Compare(l.seen) > 0 {
		l.seen = wake.At
	}
	l.base, l.acked, l.changed = max(l.base, wake.Base), max(l.acked, wake.Number), true
	if err := l.verify(&wake.Wake); err != nil {
		return err
	}
	for _, r := range l.readers {
		if err := r.arm(); err != nil {
			return err
		}
	}
	return nil
}

// identify reports whether a stream is the run's own. Anyone who can signal could name another.
func (l *runLog) identify(id streambed.StreamID) (bool, error) {
	if !l.seen.IsZero() {
		return id == l.seen.Stream, nil
	}
	ctx, cancel := l.storeContext()
	defer cancel()
	info, err := l.run.link.p.store.Describe(ctx, id)
	if err != nil {
		return false, l.explain(err)
	}
	l.name = info.Name
	return info.Name.Run == l.run.info.FirstRunID, nil
}

func (l *runLog) place(place streambed.Place, stream streambed.StreamID) {
	at := slices.IndexFunc(l.readers, func(r *reader) bool { return r.ID == place.Reader && !r.Placed })
	if at < 0 {
		return
	}
	r := l.readers[at]
	r.Placed, r.Start, r.position, r.scanned = true, streambed.Start{}, place.From, place.From
	if r.err = place.Err(stream); r.err == nil && (!l.placed || place.From.Offset < l.floor) {
		l.floor, l.placed = place.From.Offset, true
	}
}

// verify checks that the store has the very records that the wake was made from.
func (l *runLog) verify(wake *streambed.Wake) error {
	offset := wake.At.Offset
	if !l.placed || offset <= l.floor {
		return nil // The run can read none of them.
	}
	if offset < l.digestsAt || offset >= l.digestsAt+int64(len(l.digests)) {
		ctx, cancel := l.storeContext()
		defer cancel()
		digests, err := l.run.link.p.store.Digests(ctx, wake.At.Stream, offset)
		if err != nil {
			return l.explain(err)
		}
		l.digests, l.digestsAt = digests, offset
	}
	if l.digests[offset-l.digestsAt] != wake.Digest {
		return l.explain(fmt.Errorf("%w: the records below offset %d are not those that were read", errDiffers, offset))
	}
	return nil
}

var errDiffers = errors.New("different data")

// explain names the failure of a read that History says must succeed.
func (l *runLog) explain(err error) error {
	if errors.Is(err, errDiffers) || errors.Is(err, streambed.ErrNotFound) ||
		errors.As(err, new(*streambed.TruncatedError)) || errors.As(err, new(*streambed.BeyondEndError)) {
		return fmt.Errorf("%w: workflow %q read records that store %s has lost or changed; was the stream deleted, or the store restored from an older backup? %w",
			ErrReplayMismatch, l.run.info.WorkflowExecution.ID, l.run.link.p.store.ID(), err)
	}
	return fmt.Errorf("streambed: reading the workflow's stream: %w", err)
}
