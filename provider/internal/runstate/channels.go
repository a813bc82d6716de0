package runstate

import (
	"errors"
	"fmt"
	"slices"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/channel"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/fault"
	"github.com/streambed/streambed/provider/internal/sdkhooks"
)

// channels are the notification channels that a run has open. They get only what is in History.
type channels struct {
	run  *Run
	open []*Channel
	// opens counts the times that each name and kind has been opened.
	opens map[channel.Key]int
	// acked is the highest batch number handled, and batches counts them.
	acked, batches int64
	// changed says that the store must be told. A replay sets it too, so that a reset run states its channels.
	changed bool
}

// A Channel is one of a run's channels. It queues one notification.
type Channel struct {
	channels *channels
	stated   protocol.Subscription
	queued   *channel.Notification
	// err is why the channel has closed.
	err error
	// ready holds a token for selectors while there is a notification, or a refusal, to receive.
	ready workflow.Channel
	// Handle is package provider's, so that opening a channel again gives the same one.
	Handle interface{ Name() string }
}

// OpenChannel returns the run's open channel of this name and kind, or a new one.
func (r *Run) OpenChannel(ctx workflow.Context, name string, linked bool) (*Channel, error) {
	cs, ofKind := &r.channels, 0
	for _, c := range cs.open {
		if c.stated.Linked != linked {
			continue
		}
		if c.stated.Channel == name {
			return c, nil
		}
		ofKind++
	}
	address, what := channel.Address{Name: name}, "subscriptions of a run"
	if linked {
		address.Owner, what = channel.Execution{Kind: streambed.OwnerWorkflow, ID: r.info.WorkflowExecution.ID}, "linked channels of a run"
	}
	if err := address.Validate(); err != nil {
		return nil, err
	}
	if ofKind >= protocol.MaxSubscriptions {
		return nil, &streambed.LimitError{What: what, Size: ofKind + 1, Limit: protocol.MaxSubscriptions}
	}
	if cs.opens == nil {
		cs.opens = map[channel.Key]int{}
	}
	key := channel.Key{Channel: name, Linked: linked}
	cs.opens[key]++
	c := &Channel{channels: cs, ready: workflow.NewNamedBufferedChannel(ctx, "streambed", 1)}
	c.stated = protocol.Subscription{Channel: name, Linked: linked, Number: cs.opens[key], Event: sdkhooks.TaskID(r.info) + 1}
	cs.open, cs.changed = append(cs.open, c), true
	r.changed()
	return c, nil
}

func (cs *channels) handleSignal(arg *commonpb.Payloads) error {
	if len(arg.GetPayloads()) == 0 {
		return nil
	}
	batch, err := channel.ParseBatch(arg.GetPayloads()[0].GetData())
	// A reset copies in the signals of later runs of the chain too, whose numbers are their own.
	if batch.Number > 0 && batch.Lineage == cs.run.info.OriginalRunID {
		cs.run.Deliver(&batch)
	}
	return err
}

// Deliver hands a batch's notifications to the run's channels.
func (r *Run) Deliver(batch *channel.Batch) {
	cs := &r.channels
	cs.acked, cs.changed = max(cs.acked, batch.Number), true
	cs.batches++
	for _, item := range batch.Items {
		at := slices.IndexFunc(cs.open, func(c *Channel) bool { return channel.KeyOf(&c.stated) == item.Key })
		if at < 0 {
			continue
		}
		c := cs.open[at]
		if item.Refusal != nil {
			c.close((*streambed.LimitError)(item.Refusal))
			c.ready.SendAsync(true)
		} else if item.Notification.Counter > c.stated.Accepted {
			c.queued, c.stated.Accepted = item.Notification, item.Notification.Counter
			c.ready.SendAsync(true)
		}
	}
}

// drain adds the run's channels to a task's result, if the store has yet to be told of them.
func (cs *channels) drain(result *Result) {
	r := cs.run
	result.Acked = cs.acked
	result.Receives = result.Receives || cs.opens != nil
	if handsOn := r.handsOn && cs.opens != nil; !cs.changed && !handsOn {
		return
	}
	stated := &protocol.Listening{Acked: cs.acked, Lineage: r.info.OriginalRunID, Load: r.load(), HandsOn: r.handsOn}
	for _, c := range cs.open {
		stated.Channels = append(stated.Channels, c.stated)
	}
	result.Effects.Listening, cs.changed = stated, false
}

func (c *Channel) close(why error) {
	cs := c.channels
	cs.open = slices.DeleteFunc(cs.open, func(open *Channel) bool { return open == c })
	cs.changed, c.err = true, why
}

// Name returns the channel's name.
func (c *Channel) Name() string { return c.stated.Channel }

// Linked reports whether the channel is the workflow's own.
func (c *Channel) Linked() bool { return c.stated.Linked }

// Receive waits for the next notification.
func (c *Channel) Receive(ctx workflow.Context) (*channel.Notification, error) {
	if workflow.IsReadOnly(ctx) {
		return nil, fault.ErrReadOnly
	}
	_ = workflow.Await(ctx, func() bool { return c.queued != nil || c.err != nil }) // It fails only if ctx has ended.
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return c.take()
}

func (c *Channel) take() (*channel.Notification, error) {
	c.ready.ReceiveAsync(nil)
	n := c.queued
	if n == nil {
		return nil, c.err
	}
	c.queued, c.stated.Taken = nil, n.Counter
	return n, nil
}

// AddToSelector adds a case that calls f with a notification, or with the subscription's refusal.
func (c *Channel) AddToSelector(selector workflow.Selector, f func(*channel.Notification, error)) {
	selector.AddReceive(c.ready, func(token workflow.ReceiveChannel, _ bool) {
		token.ReceiveAsync(nil)
		// Another coroutine may have taken the notification since the case became ready.
		if n, err := c.take(); n != nil || (err != nil && !errors.Is(err, fault.ErrUnsubscribed)) {
			f(n, err)
		}
	})
}

// Unsubscribe closes the channel, and ends the subscription when this task commits.
func (c *Channel) Unsubscribe(ctx workflow.Context) error {
	switch {
	case c.Linked():
		return fmt.Errorf("%w: channel %q is linked to the workflow, so there is no subscription to end", streambed.ErrInvalid, c.Name())
	case workflow.IsReadOnly(ctx):
		return fault.ErrReadOnly
	case c.err == nil:
		c.close(fault.ErrUnsubscribed)
		c.channels.run.changed()
	}
	return nil
}
