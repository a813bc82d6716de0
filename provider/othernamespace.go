package provider

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/flow"
	"github.com/streambed/streambed/provider/internal/temporal"
)

// A Nexus handler may have no access to its caller's namespace. So it opens the caller's stream from the
// store alone, and leaves all that needs Temporal to the providers there: to make, settle and close the stream.
//
// To make a missing stream here was rejected. On the wrong store, its records would reach nobody.

// opensFromStore reports whether the stream is in another namespace than a worker's client, and its name needs no question to Temporal.
func (s Stream) opensFromStore(worker *temporal.Client) bool {
	inOther := s.name.Namespace != "" && s.name.Namespace != worker.Namespace
	return inOther && s.name.Run != "" && s.via == nil && !s.only
}

// openFromStore opens the stream to write with a client's codec.
func (s Stream) openFromStore(ctx context.Context, client *temporal.Client) (*opened, error) {
	if err := s.name.Validate(); err != nil {
		return nil, err
	}
	store := s.p.process.Store
	info, err := store.Lookup(ctx, s.name)
	if errors.Is(err, streambed.ErrNotFound) && !errors.Is(err, streambed.ErrErased) {
		return nil, fmt.Errorf("%w; the provider has no client in that namespace, so the stream must be in its store already: "+
			"check that both namespaces' workers use one store, and that the name is from provider.StreamName in the workflow that calls the operation", err)
	}
	if err == nil {
		info, err = awaitSettled(ctx, store, info)
	}
	if err != nil {
		return nil, err
	}
	return &opened{p: s.p, client: client, info: info, codec: newCodec(ctx, client, info.Name)}, nil
}

// awaitSettled waits until others have promoted or dropped the stages that a stream has now. One may be the task that caused the write.
func awaitSettled(ctx context.Context, store streambed.Store, stream streambed.Info) (streambed.Info, error) {
	if len(stream.Stages) == 0 {
		return stream, nil
	}
	// Stages are settled in order.
	name, last := stream.Name, stream.Stages[len(stream.Stages)-1].ID
	delays := flow.BackOff(time.Millisecond, 250*time.Millisecond)
	for slices.ContainsFunc(stream.Stages, func(stage streambed.Task) bool { return stage.ID == last }) {
		err := flow.Pause(ctx, delays.NextBackOff(), nil)
		if err == nil {
			stream, err = store.Describe(ctx, stream.ID)
		}
		if err != nil {
			return stream, fmt.Errorf("streambed: waiting for a provider in its namespace to settle a task of %s: %w", name, err)
		}
	}
	return stream, nil
}
