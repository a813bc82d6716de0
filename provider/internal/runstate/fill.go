package runstate

import (
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/sdkhooks"
)

// starved reports whether only the store can say if there is a next record.
func (r *Reader) starved() bool {
	return r.err == nil && r.stated.Placed && len(r.ahead) == 0 && r.scanned.Compare(r.position.seen) < 0
}

// fill reads until the reader is not starved. How the store splits pages changes nothing that the run can see.
func (r *Reader) fill() error {
	for r.starved() && !r.meetLost() {
		page, err := r.position.read(r.scanned, r.position.seen, r.stated.Topics)
		if err != nil {
			return err
		}
		r.ahead, r.scanned = page.Records, page.Next
	}
	return nil
}

// refill is fill for a coroutine, after a look.
func (r *Reader) refill(ctx workflow.Context) {
	if r.err != nil {
		return
	}
	r.position.look()
	for r.starved() && !r.meetLost() {
		var err error
		if r.recorded {
			err = r.fillRecorded(ctx)
		} else {
			sdkhooks.WithoutDeadlockDetection(ctx, func() { err = r.fill() })
		}
		if err != nil {
			r.position.run.Fail(err)
		}
	}
}

// A range is lost if it was reclaimed while no run pinned it, and a reset run's readers have yet to pass it.

// meetLost passes a lost range that the reader has come to. Any record there may
// have been its own, so one stands in for them all, and overtakes it when taken.
func (r *Reader) meetLost() bool {
	at := r.scanned.Offset
	lost := r.position.lostAt(at)
	if lost != nil {
		r.ahead, r.scanned = []streambed.Record{{Offset: at}}, streambed.Cursor{Stream: r.scanned.Stream, Offset: lost.To}
	}
	return lost != nil
}

func (p *position) lostAt(offset int64) *protocol.Range {
	for i, lost := range p.lost {
		if lost.From <= offset && offset < lost.To {
			return &p.lost[i]
		}
	}
	return nil
}

// forgetLost forgets what the reader had read ahead into a range before it was reclaimed, as a replay could not read that.
func (r *Reader) forgetLost(lost protocol.Range) {
	if !r.stated.Placed || r.scanned.Offset < lost.From {
		return
	}
	if at := slices.IndexFunc(r.ahead, func(record streambed.Record) bool { return record.Offset >= lost.From }); at >= 0 {
		r.ahead = r.ahead[:at]
	}
	r.scanned = streambed.Cursor{Stream: r.scanned.Stream, Offset: lost.From}
}
