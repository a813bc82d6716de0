package channel

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/flow"
)

const (
	// standbyWait is how long a batch is left to the process that scheduled it.
	standbyWait = time.Second
	// While a channel outruns a listener, the time between its batches doubles from the one to the other.
	shortestFold = 50 * time.Millisecond
	longestFold  = time.Second
)

// A Sender reaches workflow runs.
type Sender interface {
	// Send signals a batch to a run, which takes it once however often it is sent.
	// For a run that has closed it calls [streambed.TaskStore.EndWatch].
	Send(ctx context.Context, run string, batch streambed.ChannelBatch) error
	// Pause returns the least time between the batches of a run with this [streambed.Listening.Load].
	Pause(load int64) time.Duration
}

// A teller tells the runs of one workflow.
type teller struct {
	*Hub
	stream *streambed.Info
	sender Sender
	subs   streambed.Subscriptions
	open   map[Key]*following
	moved  chan struct{}
	// unwatch is set once the workflow is being watched for its end.
	unwatch func()

	// number is the newest batch known of, and since when. Sent is the newest that this process has sent.
	number, sent int64
	since        time.Time
	fold         time.Duration
	// opened says that a subscription is new since that batch, so it does not wait out a pause earned by others.
	opened bool
}

// TellRun sends notifications to the run that listens on a workflow's stream, and to
// those that follow it, until none listens. Any number of processes may do so at once.
func (h *Hub) TellRun(ctx context.Context, stream *streambed.Info, sender Sender) error {
	t := &teller{Hub: h, stream: stream, sender: sender, open: map[Key]*following{}, moved: make(chan struct{}, 1)}
	ctx, cancel := context.WithCancelCause(ctx)
	stated := make(chan streambed.Subscriptions)
	go t.watch(ctx, stated, cancel)
	defer t.close(cancel, stated)

	var due <-chan time.Time
	for moved := t.moved; ; {
		select {
		case subs, ok := <-stated:
			if !ok {
				return context.Cause(ctx)
			}
			if err := t.restate(ctx, subs); err != nil || len(t.open) == 0 {
				return err
			}
		case <-moved:
		case <-due:
		}
		wait, idle, err := t.step(ctx)
		if err != nil {
			return err
		}
		// Only a run that is ready to be told listens to its feeds, so a flood wakes it once.
		if due, moved = nil, nil; idle {
			moved = t.moved
		} else if wait > 0 {
			due = time.After(wait)
		}
	}
}

func (t *teller) watch(ctx context.Context, stated chan<- streambed.Subscriptions, fail context.CancelCauseFunc) {
	defer close(stated)
	for req := (streambed.SubscriptionsRequest{Stream: t.stream.ID}); ; {
		subs, err := t.store.Subscriptions(ctx, req)
		if err != nil {
			fail(err)
			return
		}
		stated <- subs
		req.After = subs.Revision
	}
}

func (t *teller) close(cancel context.CancelCauseFunc, stated <-chan streambed.Subscriptions) {
	cancel(nil)
	for range stated {
	}
	for _, f := range t.open {
		f.close()
	}
	if t.unwatch != nil {
		t.unwatch()
	}
}

// restate leaves the channels that the run has closed, and joins those that it has opened.
func (t *teller) restate(ctx context.Context, subs streambed.Subscriptions) error {
	for key, f := range t.open {
		if subs.Run == t.subs.Run && find(&subs, key) != nil {
			continue
		}
		delete(t.open, key)
		if f.close(); f.member != "" {
			if err := t.remove(ctx, f.log, f.member); err != nil {
				return err
			}
		}
	}
	if subs.Run != t.subs.Run {
		t.number, t.sent = 0, 0
	}
	t.subs = subs
	t.note(max(subs.Outbox.Number, subs.Listening.Acked))
	for _, s := range subs.Listening.Channels {
		if t.open[KeyOf(&s)] != nil {
			continue
		}
		f, err := t.join(ctx, t.stream, subs.Run, &s)
		if err != nil {
			return err
		}
		if t.open[KeyOf(&s)], t.opened = f, true; f.refusal == nil {
			f.tap = t.tap(f.address, f.log, t.moved)
		}
		// A run that is terminated has no last task to leave its channels with.
		if f.member != "" && t.unwatch == nil {
			_, t.unwatch = t.owners.Watch(t.stream.ID)
		}
	}
	return nil
}

// note starts the pause that follows a batch, whichever process scheduled it.
func (t *teller) note(number int64) {
	if number <= t.number {
		return
	}
	outrun := false
	for _, f := range t.open {
		count := max(f.read().count, f.counted)
		outrun, f.counted = outrun || count > f.counted+1, count
	}
	if t.fold = min(max(2*t.fold, shortestFold), longestFold); !outrun {
		t.fold = 0
	}
	t.number, t.since, t.opened = number, time.Now(), false
}

// step does what is due. It returns when to step again, if at a set time, or that the run waits for a notification.
func (t *teller) step(ctx context.Context) (wait time.Duration, idle bool, err error) {
	if outbox := t.subs.Outbox; outbox.Number != 0 {
		if wait = standbyWait - time.Since(t.since); t.sent == outbox.Number {
			return 0, false, nil
		} else if wait > 0 {
			return wait, false, nil
		}
		return 0, false, t.send(ctx, outbox)
	}
	// A feed that has failed is reported after the batch, so that it holds up no other.
	var failed error
	batch := nextBatch(&t.subs, func(s *streambed.Subscription) Item {
		f := t.open[KeyOf(s)]
		now := f.read()
		failed = cmp.Or(failed, now.err)
		return Item{Notification: now.latest, Refusal: f.refusal}
	})
	if len(batch.Items) == 0 {
		return 0, true, failed
	}
	if wait = max(t.fold, t.sender.Pause(t.subs.Listening.Load)) - time.Since(t.since); wait > 0 && !t.opened {
		return wait, false, nil
	}
	// Whatever comes of this, the store has a newer state for watch to bring.
	batch.Nonce = rand.Text()[:8]
	data := encode(batch)
	outbox, err := t.store.Schedule(ctx, t.stream.ID, t.subs.Run, streambed.ChannelBatch{Number: batch.Number, Data: data})
	if err == nil && bytes.Equal(outbox.Data, data) {
		t.note(outbox.Number)
		err = t.send(ctx, outbox)
	}
	return 0, false, cmp.Or(flow.Ignore(err, streambed.ErrNotWatching), failed)
}

func (t *teller) send(ctx context.Context, batch streambed.ChannelBatch) error {
	t.sent = batch.Number
	return t.sender.Send(ctx, t.subs.Run, batch)
}
