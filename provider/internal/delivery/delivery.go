// Package delivery tells workflow runs that there is something for them: records for a
// reader, or notifications for a channel. One loop for each workflow does both.
//
// A run that is behind its stream is woken. A wake carries nothing, and only causes a task,
// in which the run looks for itself. Notifications travel in signals, so that a replay
// needs only History. Each such batch first goes into the run's outbox in the store.
package delivery

import (
	"bytes"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/channel"
	"github.com/streambed/streambed/internal/flow"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/lifecycle"
	"github.com/streambed/streambed/provider/internal/process"
	"github.com/streambed/streambed/provider/internal/temporal"
)

// A Deliverer runs the loops of one provider.
type Deliverer struct {
	*process.Process
	hub    *channel.Hub
	owners *lifecycle.Reconciler
	loops  *process.Jobs
}

// New returns a deliverer with no loops yet.
func New(p *process.Process, hub *channel.Hub, owners *lifecycle.Reconciler) *Deliverer {
	d := &Deliverer{Process: p, hub: hub, owners: owners}
	d.loops = process.NewJobs(p, "waking a workflow", d.deliver)
	return d
}

// Ensure delivers to the workflow that owns a stream, for as long as some run of it reads or listens.
func (d *Deliverer) Ensure(id streambed.StreamID) { d.loops.Ensure(id) }

// Committed is [Deliverer.Ensure] for the process that has just committed a task of the workflow, and so has the turn.
func (d *Deliverer) Committed(id streambed.StreamID) { flow.Nudge(d.loops.Ensure(id)) }

var errQuiet = errors.New("the run is waiting for records alone")

// A loop delivers to one workflow.
type loop struct {
	*Deliverer
	stream streambed.StreamID
	name   streambed.Name
	inbox  *channel.Inbox
	plan   plan
	// outboxPauses are between tries at the outbox of a run that is committing a task.
	outboxPauses backoff.BackOff
	// statuses brings each status from the store, and has room for one.
	statuses chan *protocol.RunStatus
	// parked, if set, starts the loop again.
	parked atomic.Pointer[func()]
}

func (d *Deliverer) deliver(id streambed.StreamID, committed <-chan struct{}) error {
	stream, err := d.Store.Describe(d.Context, id)
	if err != nil {
		return d.tellIfErased(id, err)
	}
	// A process that cannot reach the run must not take its batches.
	if _, err := d.Clients.ServerIn(stream.Name.Namespace); err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(d.Context)
	// A run that is terminated has no last task to end this loop with.
	stopWatch := d.owners.WatchList(id)
	l := &loop{Deliverer: d, stream: id, name: stream.Name, outboxPauses: flow.BackOff(2*time.Millisecond, time.Second), statuses: make(chan *protocol.RunStatus, 1)}
	l.inbox = d.hub.NewInbox(&stream)
	d.Go(func() {
		cancel(l.followStatus(ctx))
		l.unpark()
	})
	var carryOn func() error
	carryOn = func() error {
		err := l.run(ctx, l.statuses, committed)
		if errors.Is(err, errQuiet) {
			return &process.Parked{Notify: func(ready func()) { l.notify(ctx, ready) }, Resume: carryOn}
		}
		if errors.Is(err, streambed.ErrNotFound) {
			l.askForReplay()
		}
		l.inbox.Close()
		stopWatch()
		cancel(nil)
		return d.tellIfErased(id, err)
	}
	return carryOn()
}

// notify has ready called once there is a status to take, or there will be no more.
func (l *loop) notify(ctx context.Context, ready func()) {
	l.parked.Store(&ready)
	if len(l.statuses) > 0 || ctx.Err() != nil {
		l.unpark()
	}
}

func (l *loop) unpark() {
	if ready := l.parked.Swap(nil); ready != nil {
		(*ready)()
	}
}

func (l *loop) followStatus(ctx context.Context) error {
	source := statusSource{Deliverer: l.Deliverer, req: protocol.RunRequest{Stream: l.stream}}
	defer source.watchOwners(ctx, nil)
	for {
		status, err := source.next(ctx)
		if err != nil {
			return err
		}
		select {
		case l.statuses <- new(status):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		l.unpark()
	}
}

// run returns errQuiet when nothing but a new status can give it work.
func (l *loop) run(ctx context.Context, statuses <-chan *protocol.RunStatus, committed <-chan struct{}) error {
	var due <-chan time.Time
	var notified <-chan struct{}
	for outage := l.owners.AfterOutage(); ; {
		select {
		case <-outage:
			// The server may have lost the batch in the outbox. If it has not, it takes it only once.
			outage, l.plan.sent = l.owners.AfterOutage(), 0
		case status := <-statuses:
			if err := l.observe(ctx, *status); err != nil || status.Run == "" {
				return err
			}
		case <-committed:
			l.plan.hasTurn = true
		case <-notified:
		case <-due:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
		batch, failed := l.inbox.Next()
		due, notified = nil, nil
		// Only a run that has nothing waiting listens to its channels, so a flood stirs this loop once.
		if len(batch.Items) == 0 {
			if failed != nil {
				return failed
			}
			notified = l.inbox.Moved()
		}
		next, at := l.plan.next(len(batch.Items) > 0)
		if next == idle && l.plan.isQuiet() {
			return errQuiet
		} else if next == idle {
			continue
		}
		if !at.After(time.Now()) {
			if err := l.act(ctx, next, batch); err != nil {
				return err
			}
		}
		due = time.After(time.Until(at))
	}
}

// askForReplay is for a run whose stream has gone back or away. The store no longer knows what it waits for, so nothing else would wake it.
func (l *loop) askForReplay() {
	s, err := l.Clients.ServerIn(l.name.Namespace)
	if err == nil && l.plan.status.Run != "" {
		_, err = s.With(temporal.Delivery).AskForReplay(l.Context, l.target())
	}
	if temporal.IgnoreNotFound(err) != nil {
		l.ReportFailure("waking a workflow", l.stream, err)
	}
}

func (l *loop) observe(ctx context.Context, status protocol.RunStatus) error {
	if status.Revision < l.plan.status.Revision {
		l.askForReplay()
	}
	listening := status.Listening
	listening.Lineage = status.Lineage
	joined, err := l.inbox.Update(ctx, status.Run, listening)
	now := time.Now()
	l.outboxPauses.Reset()
	l.plan.observe(now, status)
	l.plan.noteBatch(now, max(status.Outbox.Number, listening.Acked), l.inbox.Outrun)
	l.plan.joined = l.plan.joined || joined
	return err
}

func (l *loop) act(ctx context.Context, next action, batch channel.Batch) error {
	s, err := l.Clients.ServerIn(l.name.Namespace)
	if err != nil {
		return err
	}
	s = s.With(temporal.Delivery)
	switch next {
	case wake:
		err = l.wake(ctx, s, batch)
	case schedule:
		err = l.schedule(ctx, s, batch)
	case resend:
		err = l.send(ctx, s, l.plan.status.Outbox)
	}
	if temporal.IsNotFound(err) {
		// The run has closed, or this is the wrong cluster. The reconciler can tell which, and ends this loop.
		l.owners.Hint(lifecycle.Hint{Server: s, Name: l.name})
		return nil
	}
	return err
}

func (l *loop) target() temporal.Run {
	return temporal.Run{Workflow: l.name.ID, ID: l.plan.status.Run}
}

func (l *loop) wake(ctx context.Context, s temporal.Server, batch channel.Batch) error {
	repeated := l.plan.retry > 0
	l.plan.noteWake(time.Now())
	err := s.Wake(ctx, l.target(), repeated)
	switch {
	case err == nil:
		s.Metrics().Counter(process.WakesSent).Inc(1)
	case errors.Is(err, temporal.ErrTakesNoUpdate):
		// A batch causes a task too, even an empty one.
		return l.schedule(ctx, s, batch)
	case temporal.IsNotFound(err):
		return err
	default:
		// The plan tries again, and keeps its pace.
		l.ReportFailure("waking a workflow", l.stream, err)
	}
	return nil
}

// schedule sends a batch if the outbox takes it. Whatever comes of that, the store has a newer status to bring.
func (l *loop) schedule(ctx context.Context, s temporal.Server, batch channel.Batch) error {
	sealed := batch.Seal()
	outbox, err := l.Store.Schedule(ctx, l.stream, l.plan.status.Run, sealed)
	switch {
	case err == nil && bytes.Equal(outbox.Data, sealed.Data):
		l.plan.noteBatch(time.Now(), outbox.Number, l.inbox.Outrun)
		return l.send(ctx, s, outbox)
	case err == nil, errors.Is(err, protocol.ErrNotWatching), errors.Is(err, protocol.ErrEarlierStage):
		return flow.Pause(ctx, l.outboxPauses.NextBackOff(), nil)
	}
	return err
}

func (l *loop) send(ctx context.Context, s temporal.Server, batch protocol.ChannelBatch) error {
	l.plan.sent = batch.Number
	switch err := s.SendBatch(ctx, l.target(), l.Store.ID(), batch); {
	case err == nil:
		s.Metrics().Counter(process.BatchesSent).Inc(1)
	case temporal.IsNotFound(err):
		return err
	default:
		// The loop goes on, so that a run which takes no signal is still woken.
		l.plan.noteRefusedBatch(time.Now())
		l.ReportFailure("notifying a workflow", l.stream, err)
	}
	return nil
}
