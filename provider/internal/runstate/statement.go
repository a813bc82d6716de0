package runstate

import (
	"cmp"
	"reflect"
	"slices"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/delivery"
)

// drain adds to a task's result what it has read, and its readers if the store has yet to be told of them.
//
// A run states all its readers, and not changes to them. So it can state them again after a replay or a reset.
func (p *position) drain(result *Result) {
	if p.opened == 0 {
		return
	}
	if task := p.looked.task; task == p.run.host.Task() || task == upcomingTask {
		result.Looks = p.looks
	}
	// The outbox was filled by the run's last statement, so a reader that has just closed counts too.
	result.NeedsTask, result.Selects, result.Receives = p.full, p.selects(), true
	for _, r := range p.readers {
		if r.isAwaited() {
			result.NeedsTask = result.NeedsTask || (r.stated.Announce && !r.stated.Placed)
			result.WantsTask = result.WantsTask || slices.ContainsFunc(result.Effects.Entries, r.reads)
		}
	}
	// A look that moved changes the statement, unless it only raised the base or placed a reader that has closed since.
	if watch := p.statement(); len(result.Looks) > 0 || !reflect.DeepEqual(watch, p.stated) {
		stated := *watch
		stated.Load = p.run.load()
		result.Effects.Watch = &stated
	}
	if p.run.handsOn {
		for _, r := range p.resumed {
			result.Effects.Carry = append(result.Effects.Carry, protocol.Carried{Topic: r.stated.Topics[0], Reader: r.stated.ID, At: r.resumeAt()})
		}
	}
	// The store places these readers as it applies this task.
	for _, r := range p.readers {
		r.stated.Published, r.stated.Deferred = 0, false
	}
	p.stated, p.looks, p.full = p.statement(), nil, false
}

func (p *position) statement() *protocol.Watch {
	watch := &protocol.Watch{Seen: p.seen, Floor: p.seen.Offset, Lineage: p.run.info.OriginalRunID}
	if p.placed {
		watch.Floor = p.floor
	}
	if p.isElsewhere() {
		watch.Seen, watch.Floor = streambed.Cursor{}, 0
	}
	for _, r := range p.readers {
		if r.err != nil {
			continue
		}
		stated := r.stated
		stated.Idle = !r.isAwaited()
		watch.Readers = append(watch.Readers, stated)
		if pace := cmp.Or(r.pace, delivery.DefaultPace); !stated.Idle {
			watch.Pace = min(cmp.Or(watch.Pace, pace), pace)
		}
	}
	if p.log != nil && p.log.stated.Placed {
		watch.WakeAtBase = p.base + 1
	}
	return watch
}

// isAwaited reports whether workflow code would notice a new record for the reader. Only then is the run woken for one.
func (r *Reader) isAwaited() bool { return r.waiters > 0 || r.selected || r.stated.Announce }

func (r *Reader) reads(entry streambed.Entry) bool {
	return r.stated.Topics == nil || r.stated.Topics[0] == entry.Topic
}

func (r *Run) load() int64 {
	signals := r.channels.batches + r.position.signalled
	return delivery.Load(int64(r.info.GetCurrentHistoryLength()), signals, int64(r.info.GetCurrentHistorySize()))
}
