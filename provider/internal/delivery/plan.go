package delivery

import (
	"cmp"
	"slices"
	"time"

	"github.com/streambed/streambed/protocol"
)

const (
	// DefaultPace is the time between the wakes of a run whose readers have chosen none.
	DefaultPace = time.Second
	// wakeBurst is how many wakes a run that has been quiet gets with no pause, so that a short exchange is not slowed.
	wakeBurst = 4
	// standbyWait is how long a delivery is left to the process whose turn it is.
	standbyWait = time.Second
	// A wake that moved nothing is sent again after a time that doubles from the one to the other.
	shortestRetry, longestRetry = time.Second, 2 * time.Minute
	refusedBatchPause           = 5 * time.Second
	// While a channel outruns a run, the time between its batches doubles from the one to the other.
	shortestFold, longestFold = 50 * time.Millisecond, time.Second
)

// The server's default limits on one run.
const (
	maxRunSignals = 10_000
	maxRunEvents  = 51_200
	maxRunBytes   = 50 << 20
)

// Load returns how near a run is to the nearest of the server's limits, as a count of events.
func Load(events, signals, bytes int64) int64 {
	return max(events, signals*maxRunEvents/maxRunSignals, bytes*maxRunEvents/maxRunBytes)
}

// loadPause is the least time between two deliveries to a run. It is nothing at first and grows without bound as the
// run nears the server's limits, so that a run that never continues as new gets its records later but is not killed for them.
func loadPause(load int64) time.Duration {
	used := min(float64(load)/maxRunEvents, 0.999)
	return time.Duration(float64(30*time.Second) * used * used / (1 - used))
}

// An action is what the loop does next.
type action int

const (
	idle action = iota
	wake
	// schedule puts a new batch in the run's outbox and sends it.
	schedule
	// resend sends the batch that another process put there.
	resend
)

// A plan decides what to send to one workflow, and when. It does no I/O and reads no clock.
//
// Every process on a store has a plan for every run that reads or listens, so that none is
// stranded by a death. If all of them sent each wake, their pauses would not add up to one
// pace. So the process that committed the run's last task has the turn, and the others wake
// only a run that has stayed behind. For batches, the store's outbox chooses the sender.
type plan struct {
	status protocol.RunStatus

	// hasTurn says that this process has committed a task since it last sent a wake.
	hasTurn bool
	// behindSince is when the run was first seen to be behind at its present revision.
	behindSince time.Time
	// wokenAt is the time of the last wake, and paidUntil when the wakes so far will have been paced out.
	wokenAt, paidUntil time.Time
	// retry is the wait before another wake at the present revision, or 0 if there has been none.
	retry time.Duration

	// batch is the newest batch known of, and since when. Sent is the newest that this process has sent.
	batch, sent int64
	batchAt     time.Time
	fold        time.Duration
	// joined says that a subscription is new since that batch, so it does not wait out a pause earned by others.
	joined bool
}

// observe takes a new status of the run.
func (p *plan) observe(now time.Time, status protocol.RunStatus) {
	// Only a rollback takes a run's count of batches back.
	rolledBack := max(status.Outbox.Number, status.Listening.Acked) < max(p.status.Outbox.Number, p.status.Listening.Acked)
	if status.Run != p.status.Run || rolledBack {
		// The pace holds across continue-as-new. The rest starts again.
		p.batch, p.sent = 0, 0
	}
	if status.Revision != p.status.Revision {
		if !p.behindSince.IsZero() && p.retry == 0 && hasMoved(&p.status, &status) {
			// Another process may have woken the run, so this one has no burst to spend.
			p.paidUntil = later(p.paidUntil, now.Add(wakeBurst*p.pace()))
		}
		p.behindSince, p.retry = time.Time{}, 0
	}
	if status.Behind && p.behindSince.IsZero() {
		p.behindSince = now
	}
	p.status = status
}

func hasMoved(before, after *protocol.RunStatus) bool {
	samePosition := func(a, b protocol.OtherStream) bool { return a.Seen == b.Seen }
	return before.Seen != after.Seen || !slices.EqualFunc(before.Others, after.Others, samePosition)
}

// noteBatch starts the pause that follows a batch, whichever process scheduled it.
func (p *plan) noteBatch(now time.Time, number int64, outrun func() bool) {
	if number <= p.batch {
		return
	}
	p.fold = min(max(2*p.fold, shortestFold), longestFold)
	if !outrun() {
		p.fold = 0
	}
	p.batch, p.batchAt, p.joined = number, now, false
}

// noteRefusedBatch has the outbox's batch sent again later.
func (p *plan) noteRefusedBatch(now time.Time) {
	p.sent, p.batchAt = 0, now.Add(refusedBatchPause)
}

// noteWake takes a wake that this process has sent, or has tried to.
func (p *plan) noteWake(now time.Time) {
	p.hasTurn, p.wokenAt = false, now
	p.paidUntil = later(p.paidUntil, now).Add(p.pace())
	p.retry = min(max(2*p.retry, shortestRetry), longestRetry)
}

// next returns the next action and its time. Notified says that a channel has something for the run.
func (p *plan) next(notified bool) (action, time.Time) {
	next, at := p.nextBatch(notified)
	if p.status.Behind && (next == idle || p.wakeAt().Before(at)) {
		return wake, p.wakeAt()
	}
	return next, at
}

// isQuiet reports whether an idle plan stays so until its next status.
func (p *plan) isQuiet() bool {
	return len(p.status.Listening.Channels) == 0 && p.status.Outbox.Number == 0
}

func (p *plan) nextBatch(notified bool) (action, time.Time) {
	switch outbox := p.status.Outbox.Number; {
	case outbox != 0 && outbox != p.sent:
		return resend, p.batchAt.Add(standbyWait)
	case outbox != 0 || !notified || p.sent > p.status.Listening.Acked:
		return idle, time.Time{}
	case p.joined:
		return schedule, p.batchAt
	}
	return schedule, p.batchAt.Add(max(p.fold, loadPause(p.status.Load)))
}

func (p *plan) wakeAt() time.Time {
	pause := loadPause(p.status.Load)
	switch {
	case p.retry > 0:
		return p.wokenAt.Add(max(p.retry, pause))
	case p.hasTurn:
		return later(p.paidUntil.Add(-(wakeBurst-1)*p.pace()), p.wokenAt.Add(pause))
	}
	return p.behindSince.Add(max(p.pace(), pause) + standbyWait)
}

func (p *plan) pace() time.Duration { return cmp.Or(p.status.Pace, DefaultPace) }

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
