package loss

import (
	"context"
	"errors"
	"slices"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/flow"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/process"
	"github.com/streambed/streambed/provider/internal/temporal"
)

// A witness asks the store about what the stamps of one chain name. It changes nothing.
type witness struct {
	store protocol.Store
	// name is that of the chain's own stream, and shared of the one that it shares, if any.
	name, shared streambed.Name
	// stream is read when it is first needed. That is after History, so an accepted task is either staged or promoted by then.
	stream *streambed.Info
	erased bool
	// targets are the other streams that its listed work wrote to. They too are read when first needed.
	targets map[streambed.StreamID]bool
	// kept has the furthest position in each stream that the store is known to have. It has all those before it too.
	kept map[streambed.StreamID]streambed.Cursor
}

func newWitness(store protocol.Store, name, shared streambed.Name) *witness {
	return &witness{store: store, name: name, shared: shared, kept: map[streambed.StreamID]streambed.Cursor{}}
}

func (w *witness) lookUp(ctx context.Context) error {
	if w.stream != nil {
		return nil
	}
	stream, err := w.store.Lookup(ctx, w.name)
	if flow.Ignore(err, streambed.ErrNotFound) != nil {
		return err
	}
	w.stream, w.erased = &stream, errors.Is(err, streambed.ErrErased)
	return nil
}

// lacksTask reports whether the store has lost the stage that a stamp names.
func (w *witness) lacksTask(ctx context.Context, stamp temporal.Stamp, run string, started int64) (bool, error) {
	if stamp.Task == "" || stamp.Store != w.store.ID() {
		return false, nil
	}
	if err := w.lookUp(ctx); err != nil || w.erased {
		return false, err
	}
	if w.stream.ID == (streambed.StreamID{}) {
		return true, nil
	}
	return w.lacksStage(ctx, w.stream, streambed.Task{ID: stamp.Task, Run: run, Started: started})
}

// lacksSharedTask is lacksTask for a sub-agent's stage. A shared stream that is missing was most likely deleted with its owner.
func (w *witness) lacksSharedTask(ctx context.Context, stamp temporal.Stamp, run string, started int64) (bool, error) {
	if stamp.Shared() == "" || stamp.Store != w.store.ID() || w.shared.ID == "" {
		return false, nil
	}
	stream, err := w.store.Lookup(ctx, w.shared)
	if err != nil {
		return false, flow.Ignore(err, streambed.ErrNotFound)
	}
	return w.lacksStage(ctx, &stream, streambed.Task{ID: stamp.Shared(), Run: run, Started: started})
}

func (w *witness) lacksStage(ctx context.Context, stream *streambed.Info, task streambed.Task) (bool, error) {
	if slices.ContainsFunc(stream.Stages, func(staged streambed.Task) bool { return staged.ID == task.ID }) {
		return false, nil
	}
	// For a task that is not staged, this only finds the receipt.
	_, err := w.store.Promote(ctx, stream.ID, task)
	if errors.Is(err, protocol.ErrNoStage) {
		return true, nil
	}
	return false, flow.Ignore(err, protocol.ErrEarlierStage)
}

// lacksLooks reports whether the store has lost records that a stamp's task was shown.
func (w *witness) lacksLooks(ctx context.Context, stamp temporal.Stamp) (bool, error) {
	looks, err := stamp.Looks()
	for _, look := range slices.Backward(looks) {
		if lost, err := w.lacksPosition(ctx, stamp.Store, look.At); lost || err != nil {
			return lost, err
		}
	}
	return false, err
}

func (w *witness) lacksPosition(ctx context.Context, store streambed.StoreID, at streambed.Cursor) (bool, error) {
	if kept, ok := w.kept[at.Stream]; at.IsZero() || (ok && at.Compare(kept) <= 0) {
		return false, nil
	}
	lost, err := Lacks(ctx, w.store, store, at)
	if !lost && err == nil {
		w.kept[at.Stream] = at
	}
	return lost, err
}

// lacksOutput reports whether the store has lost records of the activity whose result has a stamp.
func (w *witness) lacksOutput(ctx context.Context, stamp temporal.Stamp) (bool, error) {
	if stamp.Store != w.store.ID() {
		return false, nil
	}
	for _, output := range stamp.Output() {
		err := readAfter(ctx, w.store, output.Last)
		lost := errors.Is(err, streambed.ErrRolledBack)
		if isMissing(err) {
			lost, err = w.lacksStream(ctx, output)
		}
		if lost {
			return true, nil
		} else if flow.Ignore(err, streambed.ErrErased) != nil {
			return false, err
		}
	}
	return false, nil
}

// lacksStream reports whether a stream that is missing was lost, and not deleted. Work is listed after its stream
// is made, so a store that has the entry once had the stream. Where there never was an entry, a deletion is far likelier.
func (w *witness) lacksStream(ctx context.Context, output temporal.Output) (bool, error) {
	if output.Unlisted {
		return false, nil
	}
	if err := w.lookUp(ctx); err != nil || w.erased {
		return false, err
	}
	if w.targets == nil && w.stream.ID != (streambed.StreamID{}) {
		listed, err := process.ListWork(ctx, w.store, protocol.WorkRequest{Stream: w.stream.ID, All: true})
		if err != nil {
			return false, err
		}
		w.targets = map[streambed.StreamID]bool{}
		for _, work := range listed {
			w.targets[work.Target] = true
		}
	}
	return !w.targets[output.Last.Stream], nil
}

// Lacks reports whether any record is lost before a cursor, which the store with the id giver once gave.
// If that is another store, its records are lost only if it has been declared so in this one.
func Lacks(ctx context.Context, store streambed.Store, giver streambed.StoreID, at streambed.Cursor) (bool, error) {
	if at.IsStart() {
		return false, nil
	}
	if giver != store.ID() {
		return streambed.IsLost(ctx, store, giver)
	}
	err := readAfter(ctx, store, at)
	if errors.Is(err, streambed.ErrRolledBack) || isMissing(err) {
		return true, nil
	}
	return false, flow.Ignore(err, streambed.ErrErased)
}

func readAfter(ctx context.Context, store streambed.Store, at streambed.Cursor) error {
	_, err := store.Read(ctx, streambed.ReadRequest{Stream: at.Stream, Start: streambed.After(at).SkipTruncated(), Limit: 1})
	return err
}

// isMissing reports whether a stream is gone with no tombstone to say why.
func isMissing(err error) bool {
	return errors.Is(err, streambed.ErrNotFound) && !errors.Is(err, streambed.ErrErased)
}
