package provider

import (
	"errors"
	"fmt"
	"iter"

	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/channel"
	"github.com/streambed/streambed/internal/flow"
)

// A Channel is a notification channel in workflow code. Its notifications come in
// order of counter, and at the same points on every replay. It queues one: until that
// is received, a newer one takes its place.
type Channel struct {
	ears   *ears
	stated streambed.Subscription
	queued *channel.Notification
	// err is why the channel has closed.
	err error
	// ready holds a token for selectors while there is a notification, or a refusal, to receive.
	ready workflow.Channel
}

// SubscribeChannel makes the run a listener of an independent channel, when this task
// commits. It is then handed the latest notification, if there is one. A second call
// returns the same Channel. A run that continues this one starts with no subscriptions.
//
// If the channel has no room for a listener, its first receive is a [*streambed.LimitError].
func SubscribeChannel(ctx workflow.Context, name string) (*Channel, error) {
	return openChannel(ctx, name, false)
}

// LinkedChannel returns the workflow's own channel of this name, and adds nothing to History.
// It is handed the latest notification, unless the run that this one continues received that.
func LinkedChannel(ctx workflow.Context, name string) (*Channel, error) {
	return openChannel(ctx, name, true)
}

// Name returns the channel's name.
func (c *Channel) Name() string { return c.stated.Channel }

// Linked reports whether the channel is from [LinkedChannel].
func (c *Channel) Linked() bool { return c.stated.Linked }

// Receive waits for the next notification. If ctx is cancelled it returns that error and
// takes nothing. After [Channel.Unsubscribe], and what was queued, it returns [ErrUnsubscribed].
func (c *Channel) Receive(ctx workflow.Context) (Notification, error) {
	if workflow.IsReadOnly(ctx) {
		return Notification{}, ErrReadOnly
	}
	_ = workflow.Await(ctx, func() bool { return c.queued != nil || c.err != nil }) // It fails only if ctx has ended.
	if err := ctx.Err(); err != nil {
		return Notification{}, err
	}
	return c.take(ctx)
}

func (c *Channel) take(ctx workflow.Context) (Notification, error) {
	c.ready.ReceiveAsync(nil)
	n := c.queued
	if n == nil {
		return Notification{}, c.err
	}
	c.queued, c.stated.Taken = nil, n.Counter
	return notification(n, c.ears.run.codec(ctx, ownerName(n.Namespace, n.Owner))), nil
}

// Notifications yields what [Channel.Receive] returns. It ends after [Channel.Unsubscribe],
// or an error. Breaking out loses nothing.
func (c *Channel) Notifications(ctx workflow.Context) iter.Seq2[Notification, error] {
	return func(yield func(Notification, error) bool) {
		for {
			if n, err := c.Receive(ctx); errors.Is(err, ErrUnsubscribed) || !yield(n, err) || err != nil {
				return
			}
		}
	}
}

// AddToSelector adds a case that is ready whenever a notification is queued, or the
// subscription has been refused, and calls f with what [Channel.Receive] would return.
// A notification is taken only if its case is chosen. The case stays for later calls of Select.
func (c *Channel) AddToSelector(ctx workflow.Context, selector workflow.Selector, f func(Notification, error)) {
	selector.AddReceive(c.ready, func(token workflow.ReceiveChannel, _ bool) {
		token.ReceiveAsync(nil)
		// Another coroutine may have taken the notification since the case became ready.
		if n, err := c.take(ctx); n.Counter > 0 || flow.Ignore(err, ErrUnsubscribed) != nil {
			f(n, err)
		}
	})
}

// Unsubscribe closes the channel, and ends the subscription when this task commits. What was
// queued can still be received; what arrives later is dropped. Calling it again does nothing.
// On a linked channel it is an error matching [streambed.ErrInvalid].
func (c *Channel) Unsubscribe(ctx workflow.Context) error {
	switch {
	case c.Linked():
		return fmt.Errorf("%w: channel %q is linked to the workflow, so there is no subscription to end", streambed.ErrInvalid, c.Name())
	case workflow.IsReadOnly(ctx):
		return ErrReadOnly
	case c.err == nil:
		c.ears.close(c, ErrUnsubscribed)
		c.ears.run.effected()
	}
	return nil
}
