package provider

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/streambed/streambed"
)

// A runLog is the stream as a run has been shown it. It moves only when a wake
// arrives, and wakes are in History, so it is the same on every replay.
type runLog struct {
	run *run
	// name is the stream's own, which in a replayer is not the one that the SDK reports.
	name streambed.Name
	// stored says that some reader needs the store in a replay, not just History.
	stored bool
	// watcher is the reader of all topics that Watch opened, if any.
	watcher *reader
	// seen and base are the furthest that any wake has said; seen is zero before the first.
	seen streambed.Cursor
	base int64
	// acked is the highest wake number handled, and shown counts the wakes.
	acked, shown int64
	// lost are ranges that no reader may read into, whether or not the store has them.
	lost []streambed.Range
	// floor is the lowest offset that a reader was placed at, if any was.
	floor  int64
	placed bool

	readers []*reader
	opens   int
	// resumed are the newest readers, by topic, that started with Resume.
	resumed []*reader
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
	watch = &streambed.Watch{Acked: l.acked, Seen: l.seen, Floor: l.seen.Offset, Lineage: l.run.info.OriginalRunID}
	if l.placed {
		watch.Floor = l.floor
	}
	for _, r := range l.readers {
		if r.err == nil {
			watch.Readers = append(watch.Readers, r.RunReader)
			if unread, some := r.unread(); some {
				at := max(unread, l.base) + 1
				watch.WakeAtBase = min(cmp.Or(watch.WakeAtBase, at), at)
			}
		}
		r.Published = 0
	}
	opened, l.changed, l.opened = l.opened, false, false
	return watch, opened
}

// carry returns where the readers that resume have stopped.
func (l *runLog) carry() (carried []streambed.Carried) {
	for _, r := range l.resumed {
		carried = append(carried, streambed.Carried{Topic: r.Topics[0], Reader: r.ID, At: r.position})
	}
	return carried
}

// A source is the part of a store that workflow code reads.
type source interface {
	Describe(context.Context, streambed.StreamID) (streambed.Info, error)
	Read(context.Context, streambed.ReadRequest) (streambed.Page, error)
	Digests(context.Context, streambed.StreamID, int64) ([]uint64, error)
}

// read returns a page from a position short of until, which the run has been shown. It may go past until.
func (l *runLog) read(from, until streambed.Cursor, topics []string) (streambed.Page, error) {
	ctx, cancel := l.storeContext()
	defer cancel()
	page, err := l.run.link.p.source.Read(ctx, streambed.ReadRequest{Stream: until.Stream, Start: streambed.After(from), Topics: topics, Pinned: true})
	if err == nil && !page.More && page.Next.Compare(until) < 0 {
		err = &streambed.BeyondEndError{Offset: until.Offset, End: page.End}
	}
	if err != nil {
		return page, l.explain(err)
	}
	return page, nil
}

// storeContext bounds a call to the store by the time that the task has.
func (l *runLog) storeContext() (context.Context, context.CancelFunc) {
	return context.WithTimeout(l.run.link.p.ctx, max(l.run.info.WorkflowTaskTimeout, callTimeout))
}

var errDiffers = errors.New("different data")

// explain names the failure of a read that History says must succeed.
func (l *runLog) explain(err error) error {
	if errors.Is(err, errDiffers) || errors.Is(err, streambed.ErrNotFound) ||
		errors.As(err, new(*streambed.TruncatedError)) || errors.As(err, new(*streambed.BeyondEndError)) {
		return fmt.Errorf("%w: workflow %q read records that are missing or changed; was the stream deleted, the store restored from an older backup, or the export made from another History? %w",
			ErrReplayMismatch, l.run.info.WorkflowExecution.ID, err)
	}
	return fmt.Errorf("streambed: reading the workflow's stream: %w", err)
}

func (l *runLog) isLost(offset int64) bool {
	return slices.ContainsFunc(l.lost, func(lost streambed.Range) bool { return lost.From <= offset && offset < lost.To })
}
