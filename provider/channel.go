package provider

import (
	"errors"
	"iter"

	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed/channel"
	"github.com/streambed/streambed/provider/internal/runstate"
)

// A Channel is a notification channel in workflow code. Its notifications come in
// order of counter, and at the same points on every replay. It queues one: until that
// is received, a newer one takes its place.
type Channel struct {
	run   *runstate.Run
	state *runstate.Channel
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

func openChannel(ctx workflow.Context, name string, linked bool) (*Channel, error) {
	r, err := runstate.Writable(ctx)
	if err != nil {
		return nil, err
	}
	state, err := r.OpenChannel(ctx, name, linked)
	if err != nil {
		return nil, err
	}
	if state.Handle == nil {
		state.Handle = &Channel{r, state}
	}
	return state.Handle.(*Channel), nil
}

// Name returns the channel's name.
func (c *Channel) Name() string { return c.state.Name() }

// Linked reports whether the channel is from [LinkedChannel].
func (c *Channel) Linked() bool { return c.state.Linked() }

// Receive waits for the next notification. If ctx is cancelled it returns that error and
// takes nothing. After [Channel.Unsubscribe], and what was queued, it returns [ErrUnsubscribed].
func (c *Channel) Receive(ctx workflow.Context) (Notification, error) {
	n, err := c.state.Receive(ctx)
	return c.decode(ctx, n), err
}

func (c *Channel) decode(ctx workflow.Context, n *channel.Notification) Notification {
	if n == nil {
		return Notification{}
	}
	return notification(n, newWorkflowCodec(ctx, c.run, ownerName(n.Namespace, n.Owner)))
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
	c.state.AddToSelector(selector, func(n *channel.Notification, err error) { f(c.decode(ctx, n), err) })
}

// Unsubscribe closes the channel, and ends the subscription when this task commits. What was
// queued can still be received; what arrives later is dropped. Calling it again does nothing.
// On a linked channel it is an error matching [streambed.ErrInvalid].
func (c *Channel) Unsubscribe(ctx workflow.Context) error { return c.state.Unsubscribe(ctx) }
