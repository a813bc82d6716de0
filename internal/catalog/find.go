package catalog

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// Find returns the stream whose chain has the name's run or, with no run, the newest of that
// name. It also says how many it chose among, even with [streambed.ErrNotFound].
//
// The stream may be one that [IsDamaged]. If a damaged one leaves the choice in doubt that is
// a [*streambed.CorruptError], since passing over it could give an older stream in its place.
func Find(ctx context.Context, store protocol.Store, name streambed.Name) (found streambed.Info, among int, err error) {
	if name.Owner == streambed.OwnerNone || name.Run != "" {
		if found, err = lookup(ctx, store, name); err == nil {
			return found, 1, nil
		} else if name.Owner == streambed.OwnerNone || !errors.Is(err, streambed.ErrNotFound) {
			return found, 0, err
		}
	}
	var damaged *streambed.Info
	for info, err := range namesakes(ctx, store, name) {
		if among++; err != nil {
			return streambed.Info{}, 0, err
		}
		switch {
		case IsDamaged(&info):
			damaged = &info
		case name.Run != "":
			if has, err := hasRun(ctx, store, &info, name.Run); has || err != nil {
				return info, among, err
			}
		case compareAge(info, found) > 0:
			found = info
		}
	}
	switch {
	case damaged != nil && among == 1 && name.Run == "":
		return *damaged, among, nil
	case damaged != nil:
		damage := &streambed.CorruptError{Stream: damaged.ID, Cause: errors.New("its state cannot be read")}
		return streambed.Info{}, among, fmt.Errorf("the stream of %s may be the one meant, so choose by a chain's first run: %w", damaged.Name, damage)
	case found.ID == streambed.StreamID{}:
		return found, among, fmt.Errorf("%w: %s", streambed.ErrNotFound, name)
	}
	return found, among, nil
}

// FindIntact is [Find] for a reader, to whom a damaged stream is an error.
func FindIntact(ctx context.Context, store protocol.Store, name streambed.Name) (streambed.Info, error) {
	info, _, err := Find(ctx, store, name)
	if err == nil && IsDamaged(&info) {
		return store.Describe(ctx, info.ID)
	}
	return info, err
}

func lookup(ctx context.Context, store protocol.Store, name streambed.Name) (streambed.Info, error) {
	info, err := store.Lookup(ctx, name)
	if damage, ok := errors.AsType[*streambed.CorruptError](err); ok && damage.Stream != (streambed.StreamID{}) {
		return streambed.Info{ID: damage.Stream, Name: name}, nil
	}
	return info, err
}

// namesakes yields the streams that have this name with any run, or none.
func namesakes(ctx context.Context, store protocol.Store, name streambed.Name) iter.Seq2[streambed.Info, error] {
	name.Run = ""
	return func(yield func(streambed.Info, error) bool) {
		if info, err := lookup(ctx, store, name); !errors.Is(err, streambed.ErrNotFound) && !yield(info, err) {
			return
		}
		for info, err := range List(ctx, store, streambed.ListRequest{Prefix: &name, After: &name, Limit: 64}) {
			if past := info.Name.ID != name.ID || info.Name.Activity != name.Activity; (past && err == nil) || !yield(info, err) {
				return
			}
		}
	}
}

func hasRun(ctx context.Context, store protocol.Store, info *streambed.Info, run string) (bool, error) {
	if info.Run == run || info.Name.Owner != streambed.OwnerWorkflow {
		return info.Run == run, nil
	}
	ended, err := store.Runs(ctx, info.ID, run, 1)
	return len(ended) > 0 && ended[0].ID == run, err
}
