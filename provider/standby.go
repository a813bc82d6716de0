package provider

import (
	"time"

	"github.com/streambed/streambed"
)

// standbyWait is how long a wake is left to the process that committed its run's last task.
const standbyWait = time.Second

// nextWake returns a wake that it falls to this process to send.
//
// Every process on a store pumps every watched stream, so that none is stranded by a
// death. If all of them sent each wake, Temporal would get a signal from each, and
// their pauses would not add up to one pace. So the process that committed the run's
// last task has the turn, and the others send only a wake that goes unacknowledged.
func (p *Provider) nextWake(stream *streambed.Info, req streambed.WakeRequest, j *job) (streambed.Wake, error) {
	// lingering is the wake that has been left to others, and overdue the one that has outlasted their pause too.
	var lingering, overdue int64
	for hasTurn := false; ; {
		wake, err := p.store.NextWake(p.ctx, req)
		if err != nil || hasTurn || wake.Number == overdue {
			return wake, err
		}
		select {
		case <-j.turn:
			return wake, nil
		default:
		}
		wait := standbyWait
		if wake.Number == lingering {
			if wait, err = p.pauseBefore(stream, &wake); err != nil {
				return wake, err
			}
			overdue = wake.Number
		}
		lingering = wake.Number
		select {
		case <-j.turn:
			hasTurn = true
		case <-time.After(wait):
		case <-p.ctx.Done():
			return wake, p.ctx.Err()
		}
	}
}

// pauseBefore returns the pause that the process with the turn may be making, which knows the length of the run's History.
func (p *Provider) pauseBefore(stream *streambed.Info, wake *streambed.Wake) (time.Duration, error) {
	s, err := p.serverFor(stream.Name.Namespace)
	if err != nil || len(wake.Places) > 0 {
		return 0, err
	}
	// Sending the wake says what to do about a run that is not found.
	run, err := s.describe(p.ctx, &execution{WorkflowId: stream.Name.ID, RunId: stream.Watcher})
	if err != nil && !isNotFound(err) {
		return 0, err
	}
	return wakePause(wake.Number-1, run.GetHistoryLength()), nil
}
