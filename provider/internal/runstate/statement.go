package runstate

import (
	"cmp"
	"reflect"
	"slices"
	"time"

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
	p.report(result)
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
	p.endTask()
	p.stated = p.statement()
}

// report adds to a task's result its looks, and whether it needs another task.
func (p *position) report(result *Result) {
	if task := p.looked.task; task == p.run.host.Task() || task == upcomingTask {
		result.Looks = append(result.Looks, p.looks...)
	}
	result.NeedsTask = result.NeedsTask || p.full
	result.Selects = result.Selects || p.selects()
	// The outbox was filled by the run's last statement, so a reader that has just closed counts too.
	result.Receives = true
	for _, r := range p.readers {
		if !r.isAwaited() {
			continue
		}
		// In the run's own stream a promotion places a reader, and a wake follows once there is something to read.
		needsLook := !r.stated.Placed && (r.stated.Announce || p.other != nil)
		result.NeedsTask = result.NeedsTask || needsLook
		result.Anchors = result.Anchors || (needsLook && r.anchor != nil && r.openedIn == p.run.host.Task())
		result.WantsTask = result.WantsTask || (p.takesPublishes() && slices.ContainsFunc(result.Effects.Entries, r.reads))
	}
}

// endTask forgets what was only of the task that has just been drained.
func (p *position) endTask() {
	for _, r := range p.readers {
		r.stated.Published, r.stated.Deferred = 0, false
	}
	p.looks, p.full = nil, false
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
		watch.Pace = r.quicken(watch.Pace)
	}
	if p.log != nil && p.log.stated.Placed {
		watch.WakeAtBase = p.base + 1
	}
	return watch
}

// isAwaited reports whether workflow code would notice a new record for the reader. Only then is the run woken for one.
func (r *Reader) isAwaited() bool { return r.waiters > 0 || r.selected || r.stated.Announce }

// quicken returns a run's pace, which is 0 at first, with the reader taken into account.
func (r *Reader) quicken(pace time.Duration) time.Duration {
	if !r.isAwaited() {
		return pace
	}
	own := cmp.Or(r.pace, delivery.DefaultPace)
	return min(cmp.Or(pace, own), own)
}

func (r *Reader) reads(entry streambed.Entry) bool {
	return r.stated.Topics == nil || r.stated.Topics[0] == entry.Topic
}

func (r *Run) load() int64 {
	signals := r.channels.batches + r.position.signalled
	return delivery.Load(int64(r.info.GetCurrentHistoryLength()), signals, int64(r.info.GetCurrentHistorySize()))
}
