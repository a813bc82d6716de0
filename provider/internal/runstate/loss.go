package runstate

import (
	"fmt"
	"slices"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider/internal/fault"
)

// A run outlives a store that is declared lost, unless it has to read again what it read there.
// Its next look is at the stream that takes the lost one's place, which begins with a Gap notice.

// isElsewhere reports whether the position is in another store than this process's.
// A task that gets as far as looking or staging has found that store declared lost.
func (p *position) isElsewhere() bool {
	store := p.run.config.Process.Store
	return p.seenIn != "" && store != nil && store.ID() != "" && store.ID() != p.seenIn
}

// changeStream puts the position, and the readers that are placed, at the start of the stream that has taken the place of a lost one.
func (p *position) changeStream(stream streambed.StreamID) {
	start := streambed.Cursor{Stream: stream}
	for _, r := range slices.Concat(p.readers, p.resumed) {
		if !r.stated.Placed {
			continue
		}
		// Any other cursor stays as it is, and the store takes it for that start.
		if r.cursor.Stream == p.seen.Stream && r.cursor.IsStart() {
			r.cursor = start
		}
		r.scanned, r.ahead, r.gap, r.given, r.overtakenAt = start, nil, nil, nil, 0
	}
	p.seen, p.base, p.floor, p.lost, p.digests = streambed.Cursor{}, 0, 0, nil, nil
}

// refuseLostRead says how a run gets past a task that read from the lost store.
func (p *position) refuseLostRead() error {
	run, event := p.run.info.WorkflowExecution, p.run.host.Task()+1
	return fmt.Errorf("%w: workflow %q read records from store %s, which is lost, so it cannot replay; reset it to event %d: "+
		"temporal workflow reset --workflow-id %[2]q --run-id %[5]s --event-id %[4]d --reason 'store lost'",
		fault.ErrReplayMismatch, run.ID, p.seenIn, event, run.RunID)
}

// restate has the task tell the store again of the run's readers and channels.
func (r *Run) restate() {
	r.position.stated, r.others.stated = nil, nil
	r.channels.changed = r.channels.changed || r.channels.opens != nil
}
