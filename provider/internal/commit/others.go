package commit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"go.temporal.io/api/serviceerror"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/catalog"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/fault"
	"github.com/streambed/streambed/provider/internal/lifecycle"
	"github.com/streambed/streambed/provider/internal/runstate"
	"github.com/streambed/streambed/provider/internal/temporal"
)

func (h *host) Find(ctx context.Context, req runstate.FindRequest) (runstate.Found, error) {
	c := h.committer
	s, err := h.ready(ctx)
	if err == nil {
		// The last task of the run before may have cursors to hand on.
		err = c.Settle(ctx, s, h.stream)
	}
	if err != nil {
		return runstate.Found{}, err
	}
	stream, err := h.findOther(ctx, req)
	if err != nil {
		return runstate.Found{}, err
	}
	carried, err := lifecycle.ListReader(ctx, c.Store, h.run(), h.stream, stream.ID)
	if h.reading == nil {
		h.reading = map[streambed.StreamID]bool{}
	}
	h.reading[stream.ID] = true
	return runstate.Found{ID: stream.ID, Name: stream.Name, Carried: carried}, err
}

func (h *host) findOther(ctx context.Context, req runstate.FindRequest) (streambed.Info, error) {
	c, name := h.committer, req.Name
	switch foreign := name.Namespace != "" && name.Namespace != h.info.Namespace; {
	case foreign && !slices.Contains(c.readable, name.Namespace):
		return streambed.Info{}, runstate.ErrForbidden
	case req.Known != streambed.StreamID{}:
		return c.Store.Describe(ctx, req.Known)
	case name == h.shared.name:
		return h.findShared(ctx)
	case name.Owner == streambed.OwnerNone:
		return lifecycle.FindStandalone(ctx, c.Store, name)
	}
	name.Namespace = cmp.Or(name.Namespace, h.info.Namespace)
	client := h.client
	if name.Namespace != h.info.Namespace {
		var err error
		if client, err = c.Clients.In(name.Namespace); err != nil {
			// With no client there, the stream is what that namespace's own workers have made.
			stream, _, err := catalog.Find(ctx, c.Store, name)
			return stream, err
		}
	}
	stream, err := c.Owners.Open(ctx, client, lifecycle.OpenRequest{Name: name, Use: lifecycle.ToFollow})
	if errors.As(err, new(*serviceerror.InvalidArgument)) {
		// Temporal refuses a run id that no run can have.
		err = fmt.Errorf("%w: %w", streambed.ErrNotFound, err)
	}
	return stream, err
}

// settleToLook settles the stages that a stream has now. Those in a namespace that this process has no client for are left to its own workers.
func (h *host) settleToLook(ctx context.Context, s temporal.Server, id streambed.StreamID) error {
	c := h.committer
	stream, err := c.Store.Describe(ctx, id)
	if err != nil {
		return err
	}
	if stream.Name.Namespace != s.Namespace {
		if s, err = c.Clients.ServerIn(stream.Name.Namespace); errors.Is(err, fault.ErrNotOnClient) {
			return nil
		} else if err != nil {
			return err
		}
	}
	return c.Settle(ctx, s, id)
}

// stopReading returns the verdicts that end the run's pins in some streams or, as the run ends, in all.
func (h *host) stopReading(stopped []streambed.StreamID, endsRun bool) (verdicts []protocol.Verdict) {
	if endsRun {
		stopped = slices.AppendSeq(stopped, maps.Keys(h.reading))
	}
	for _, id := range stopped {
		delete(h.reading, id)
		verdicts = append(verdicts, lifecycle.EndOfReading(h.run().ID, id))
	}
	return verdicts
}
