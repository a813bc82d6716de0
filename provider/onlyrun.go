package provider

import (
	"context"
	"fmt"
	"math"

	"github.com/streambed/streambed"
)

// runBounds are the offsets written during one run. While it is open, to is the largest there is.
type runBounds struct {
	run      string
	from, to int64
}

// endedRun returns the store's record of a run that has ended, or nil.
func (o *opened) endedRun(ctx context.Context, run string) (*runBounds, error) {
	runs, err := o.p.store.Runs(ctx, o.info.ID, run, 1)
	if len(runs) == 0 || runs[0].ID != run {
		return nil, err
	}
	return &runBounds{run, runs[0].From, runs[0].To}, nil
}

func (o *opened) boundRun(ctx context.Context, run string) (*runBounds, error) {
	if ended, err := o.endedRun(ctx, run); ended != nil || err != nil {
		return ended, err
	}
	next, outcome, err := o.endOf(ctx, &execution{WorkflowId: o.info.Name.ID, RunId: run}, false)
	if err == nil && outcome != "" {
		err = o.settle(ctx, o.info.ID, "")
	}
	if err != nil {
		return nil, err
	}
	// Described first: if the run has no record after this, it had none then.
	info, err := o.p.store.Describe(ctx, o.info.ID)
	if err != nil {
		return nil, err
	}
	switch ended, err := o.endedRun(ctx, run); {
	case ended != nil || err != nil:
		return ended, err
	case outcome == "":
		return &runBounds{run, info.RunFrom, math.MaxInt64}, nil
	case info.Run == run || (info.Run == "" && (next == "" || outcome == streambed.TimedOut)):
		// It closed with no task to tell the store, and no run has followed it there.
		return &runBounds{run, info.RunFrom, info.End}, nil
	}
	// Its last task found no stream.
	return &runBounds{run: run}, nil
}

// narrow confines a read to the run that its handle is pinned to.
func (o *opened) narrow(r *reading) error {
	if o.only == nil {
		return nil
	}
	r.from, r.to, r.oneRun = o.only.from, o.only.to, true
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
	ended, err := o.endedRun(ctx, o.only.run)
	if ended != nil {
		r.to = ended.to
	}
	return err
}

// runEnded interrupts a read that is waiting, with the offset at which its run ended.
type runEnded int64

func (runEnded) Error() string { return "streambed: the run has ended" }

func (o *opened) awaitRunEnd(ctx context.Context) error {
	var bounds *runBounds
	err := o.p.persist(ctx, "watching for a run to close", o.info.ID, func() (err error) {
		if _, _, err = o.endOf(ctx, &execution{WorkflowId: o.info.Name.ID, RunId: o.only.run}, true); err == nil {
			bounds, err = o.boundRun(ctx, o.only.run)
		}
		if isNotFound(err) {
			err = fmt.Errorf("%w: Temporal no longer has run %s of %s", streambed.ErrNotFound, o.only.run, o.info.Name)
		}
		return err
	})
	if err != nil {
		return err
	}
	return runEnded(bounds.to)
}

// checkRun refuses an append through a handle whose run has ended.
func (o *opened) checkRun(ctx context.Context) error {
	if o.only == nil {
		return nil
	}
	ended, err := o.endedRun(ctx, o.only.run)
	if ended != nil || o.only.to != math.MaxInt64 {
		err = fmt.Errorf("%w: the handle is pinned to run %s, which has ended", streambed.ErrStreamClosed, o.only.run)
	}
	return err
}
