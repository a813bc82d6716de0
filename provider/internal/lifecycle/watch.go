package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/flow"
	"github.com/streambed/streambed/provider/internal/process"
	"github.com/streambed/streambed/provider/internal/temporal"
)

// longestPause bounds the time between two questions about an owner for which there is no long poll.
const longestPause = 5 * time.Second

var errLeftToList = errors.New("the watch waits for the list of closed workflows")

// A watch reconciles one stream whenever its owner may have changed, for all in this process
// who wait on it. It is needed because a run that is terminated, or times out, has no last task.
//
// Its fields, but for the context, are guarded by the reconciler's mu.
type watch struct {
	// ctx ends when the last holder leaves, or with what they should all be told.
	ctx context.Context
	end context.CancelCauseFunc
	// holders counts those who hold the watch, and eager those of them for whom a long poll is worth its slot.
	holders, eager int
	// interrupted says that there has been news since the watch last looked.
	interrupted bool
	// wake, if set, ends the present wait, or starts a watch that is parked.
	wake func()
}

// interrupt has the watch look again.
func (w *watch) interrupt() {
	w.interrupted = true
	w.endWait()
}

func (w *watch) endWait() {
	if w.wake != nil {
		w.wake()
		w.wake = nil
	}
}

// An ownerID is a workflow id, or a standalone activity's.
type ownerID struct{ namespace, id string }

// Watch implements [Owners].
func (r *Reconciler) Watch(id streambed.StreamID) (_ context.Context, stop func()) {
	return r.hold(id, 1)
}

// WatchList is a watch that costs no call of its own: it waits for the owner to appear in the list of closed workflows.
func (r *Reconciler) WatchList(id streambed.StreamID) (stop func()) {
	_, stop = r.hold(id, 0)
	return stop
}

func (r *Reconciler) hold(id streambed.StreamID, eager int) (context.Context, func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	w := r.watches[id]
	if w == nil {
		w = new(watch)
		w.ctx, w.end = context.WithCancelCause(r.Context)
		r.watches[id] = w
		r.startWatch(id, w)
	}
	if w.eager == 0 && eager > 0 {
		w.interrupt()
	}
	w.holders++
	w.eager += eager
	return w.ctx, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		w.holders--
		w.eager -= eager
		if w.holders == 0 {
			w.end(nil)
			w.endWait()
			r.forget(id, w)
		} else if w.eager == 0 && eager > 0 {
			w.interrupt()
		}
	}
}

// forget is called with mu held. A reset can reopen a stream, and its new readers then need a new watch.
func (r *Reconciler) forget(id streambed.StreamID, w *watch) {
	if r.watches[id] == w {
		delete(r.watches, id)
	}
}

// interrupt has the watches of an owner's streams look again.
func (r *Reconciler) interrupt(name streambed.Name) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for w := range r.watched[ownerID{name.Namespace, name.ID}] {
		w.interrupt()
	}
}

func (r *Reconciler) startWatch(id streambed.StreamID, w *watch) {
	var unlist func()
	var run func() error
	run = func() error {
		stream, err := r.Store.Describe(w.ctx, id)
		if err != nil {
			return err
		}
		if unlist == nil {
			unlist = r.enlist(ownerID{stream.Name.Namespace, stream.Name.ID}, w)
		}
		err = r.watchUntilClosed(w, &stream)
		if errors.Is(err, errLeftToList) {
			return &process.Parked{Notify: func(ready func()) { r.park(w, ready) }, Resume: run}
		}
		return err
	}
	done := func(err error) {
		if unlist != nil {
			unlist()
		}
		if err != nil {
			w.end(err)
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.forget(id, w)
	}
	r.Begin(&process.Background{Context: w.ctx, What: "watching for a stream's owner to close", Stream: id, Work: run, Done: done})
}

func (r *Reconciler) enlist(owner ownerID, w *watch) (remove func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.watched[owner] == nil {
		r.watched[owner] = map[*watch]bool{}
	}
	r.watched[owner][w] = true
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.watched[owner], w)
		if len(r.watched[owner]) == 0 {
			delete(r.watched, owner)
		}
	}
}

// nextWait returns the context of the watch's next wait. It is made before Temporal is asked, so that no news falls between the two.
func (r *Reconciler) nextWait(w *watch) (waiting context.Context, eager bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	w.endWait()
	w.interrupted = false
	waiting, w.wake = context.WithCancel(w.ctx)
	return waiting, w.eager > 0
}

// isLeftToList reports whether a watch has nothing to ask Temporal until it is interrupted.
func (r *Reconciler) isLeftToList(w *watch) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return w.eager == 0 && !w.interrupted
}

// park has ready called when the watch is interrupted, or has no holder left.
func (r *Reconciler) park(w *watch, ready func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	w.endWait()
	w.wake = ready
	if w.interrupted || w.ctx.Err() != nil {
		w.endWait()
	}
}

func (r *Reconciler) watchUntilClosed(w *watch, stream *streambed.Info) error {
	if stream.Closed == "" && r.isLeftToList(w) {
		return errLeftToList
	}
	pauses := flow.BackOff(25*time.Millisecond, longestPause)
	for {
		waiting, eager := r.nextWait(w)
		s, owner, err := r.look(w.ctx, stream)
		if err != nil || stream.Closed != "" {
			return err
		}
		switch {
		case !eager:
			return errLeftToList
		case stream.Name.Run == "":
			// Temporal has no long poll for an owner to start.
			r.pause(waiting, pauses)
		default:
			err = r.longPoll(waiting, s, &owner, pauses)
		}
		// The next look says what NotFound means.
		if err != nil && waiting.Err() == nil && !temporal.IsNotFound(err) {
			return err
		}
	}
}

// look reconciles a watched stream that is open.
func (r *Reconciler) look(ctx context.Context, stream *streambed.Info) (s temporal.Server, owner Status, err error) {
	err = r.describe(ctx, stream)
	if err == nil && stream.Expiry.Idle > 0 {
		err = r.Store.Touch(ctx, stream.ID)
	}
	if err != nil || stream.Closed != "" {
		return s, owner, err
	}
	if s, err = r.Clients.ServerIn(stream.Name.Namespace); err != nil {
		return s, owner, err
	}
	s = s.With(temporal.Background)
	switch owner, err = r.Reconcile(ctx, s, stream); {
	case temporal.IsNotFound(err) && (stream.Name.Run == "" || stream.Closed != ""):
		err = nil
	case temporal.IsNotFound(err):
		err = fmt.Errorf("%w: %s is %w, so its stream cannot be seen to close", streambed.ErrNotFound, stream.Name, errDistrusted)
	}
	return s, owner, err
}

// pause waits until it is time to ask again, with nothing but a timer for a reason. It ends early with ctx.
func (r *Reconciler) pause(ctx context.Context, pauses backoff.BackOff) {
	if flow.Pause(ctx, pauses.NextBackOff(), nil) == nil {
		_ = r.Clients.Budget.AwaitIdleTurn(ctx)
	}
}

// longPoll returns once an open owner may have changed.
func (r *Reconciler) longPoll(ctx context.Context, s temporal.Server, owner *Status, pauses backoff.BackOff) error {
	queued, leaveQueue := context.WithCancel(ctx)
	defer leaveQueue()
	// While it has no slot, a workflow is covered by the list of closed ones. That shows no activity, and no first stamp.
	if owner.Name.Owner != streambed.OwnerWorkflow || owner.Store == "" {
		pause := &backoff.ConstantBackOff{Interval: pauses.NextBackOff()}
		r.Go(func() {
			r.pause(queued, pause)
			leaveQueue()
		})
	}
	poller, err := s.Poller(queued)
	if err != nil {
		return nil //nolint:nilerr // It is time to ask.
	}
	defer poller.Release()
	leaveQueue()

	name, run := owner.Name, temporal.Run{Workflow: owner.Name.ID, ID: owner.Run}
	switch name.Owner {
	case streambed.OwnerActivity:
		return poller.AwaitStandalone(ctx, name.ID, name.Run)
	case streambed.OwnerWorkflowActivity:
		return poller.AwaitActivity(ctx, run, name.Activity)
	}
	chain, err := poller.AwaitFirstTask(ctx, run)
	if err == nil {
		err = r.CheckStore(ctx, chain.Store, name.ID)
	}
	if err != nil {
		return err
	}
	return poller.AwaitEnd(ctx, run)
}
