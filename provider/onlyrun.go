package provider

import (
	"context"
	"fmt"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/lifecycle"
)

// runBounds are the offsets written during one run, up to [lifecycle.Unbounded] while it is open.
type runBounds struct {
	run string
	protocol.Range
}

// narrow confines a read to the run that its handle is pinned to.
func (o *opened) narrow(r *reading) error {
	if o.only == nil {
		return nil
	}
	r.from, r.to, r.oneRun = o.only.From, o.only.To, true
	switch start := &r.req.Start; {
	case start.Origin == streambed.FromEnd && start.N > 0:
		return fmt.Errorf("%w: Last counts from the end of the whole stream, so it does not go with OnlyRun", streambed.ErrInvalid)
	case start.Origin == streambed.FromBase && r.from > o.info.Base:
		start.Origin, start.N = streambed.FromOffset, r.from
	}
	return nil
}

// cutAtRunEnd is called with a page in hand. A run's end is recorded before any later run's records.
func (o *opened) cutAtRunEnd(ctx context.Context, r *reading) error {
	if o.only == nil {
		return nil
	}
	ended, err := lifecycle.EndedRun(ctx, o.p.process.Store, o.info.ID, o.only.run)
	if ended != nil {
		r.to = ended.To
	}
	return err
}

// runEnded interrupts a read that is waiting, with the offset at which its run ended.
type runEnded int64

func (runEnded) Error() string { return "streambed: the run has ended" }

// awaitRunEnd returns a runEnded once the store has moved on to another run, or has closed.
func (o *opened) awaitRunEnd(ctx context.Context) error {
	store, before := o.p.process.Store, o.info
	for req := (protocol.RunRequest{Stream: o.info.ID}); ; {
		status, err := store.AwaitRun(ctx, req)
		if err != nil {
			return err
		}
		req.Revision, req.Behind = status.Revision, status.Behind
		now, err := store.Describe(ctx, o.info.ID)
		if err != nil {
			return err
		}
		if now.Run == before.Run && now.Generation == before.Generation {
			continue
		}
		before = now
		var bounds protocol.Range
		err = o.p.process.Retry(ctx, "watching for a run to close", now.ID, func() (err error) {
			bounds, err = o.p.owners.RunBounds(ctx, o.client, &now, o.only.run)
			return err
		})
		if err != nil {
			return err
		}
		if bounds.To != lifecycle.Unbounded {
			return runEnded(bounds.To)
		}
	}
}

// checkRun refuses an append through a handle whose run has ended.
func (o *opened) checkRun(ctx context.Context) error {
	if o.only == nil {
		return nil
	}
	ended, err := lifecycle.EndedRun(ctx, o.p.process.Store, o.info.ID, o.only.run)
	if ended != nil || o.only.To != lifecycle.Unbounded {
		err = fmt.Errorf("%w: the handle is pinned to run %s, which has ended", streambed.ErrStreamClosed, o.only.run)
	}
	return err
}
