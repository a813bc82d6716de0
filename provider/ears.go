package provider

import (
	"slices"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/channel"
)

// notifySignal is in recorded Histories. Its one argument is a [channel.Batch].
const notifySignal = "streambed.notify"

// ears are the channels that a run has open. They hear only what is in History, so they are the same on every replay.
type ears struct {
	run  *run
	open []*Channel
	// opens counts the times that each name and kind has been opened.
	opens map[channel.Key]int
	// acked is the highest batch number handled, and heard counts the batches.
	acked, heard int64
	// changed is as in runLog.
	changed bool
}

func (e *ears) used() bool { return e.opens != nil }

func openChannel(ctx workflow.Context, name string, linked bool) (*Channel, error) {
	r, err := writable(ctx)
	if err != nil {
		return nil, err
	}
	e, ofKind := &r.ears, 0
	for _, c := range e.open {
		if c.stated.Linked == linked {
			if ofKind++; c.stated.Channel == name {
				return c, nil
			}
		}
	}
	address, what := channel.Address{Name: name}, "subscriptions of a run"
	if linked {
		address.Owner, what = Execution{Kind: streambed.OwnerWorkflow, ID: r.info.WorkflowExecution.ID}, "linked channels of a run"
	}
	if err := address.Validate(); err != nil {
		return nil, err
	} else if ofKind >= streambed.MaxSubscriptions {
		return nil, &streambed.LimitError{What: what, Size: ofKind + 1, Limit: streambed.MaxSubscriptions}
	}
	if e.opens == nil {
		e.opens = map[channel.Key]int{}
	}
	key := channel.Key{Channel: name, Linked: linked}
	e.opens[key]++
	c := &Channel{ears: e, ready: workflow.NewNamedBufferedChannel(ctx, "streambed", 1), stated: streambed.Subscription{
		Channel: name, Linked: linked, Number: e.opens[key], Event: int64(r.info.GetCurrentHistoryLength()) + 1,
	}}
	e.open, e.changed = append(e.open, c), true
	r.effected()
	return c, nil
}

func (e *ears) close(c *Channel, why error) {
	e.open, e.changed = slices.DeleteFunc(e.open, func(open *Channel) bool { return open == c }), true
	c.err = why
}

func (e *ears) handleSignal(arg *commonpb.Payloads) error {
	if len(arg.GetPayloads()) == 0 {
		return nil
	}
	batch, err := channel.ParseBatch(arg.GetPayloads()[0].GetData())
	// A reset copies in the signals of later runs of the chain too, whose numbers are their own.
	if batch.Number > 0 && batch.Lineage == e.run.info.OriginalRunID {
		e.hear(&batch)
	}
	return err
}

func (e *ears) hear(batch *channel.Batch) {
	e.acked, e.heard, e.changed = max(e.acked, batch.Number), e.heard+1, true
	for _, item := range batch.Items {
		at := slices.IndexFunc(e.open, func(c *Channel) bool { return channel.KeyOf(&c.stated) == item.Key })
		if at < 0 {
			continue
		}
		c := e.open[at]
		if item.Refusal != nil {
			e.close(c, (*streambed.LimitError)(item.Refusal))
			c.ready.SendAsync(true)
		} else if item.Notification.Counter > c.stated.Accepted {
			c.queued, c.stated.Accepted = item.Notification, item.Notification.Counter
			c.ready.SendAsync(true)
		}
	}
}

// drain returns the run's statement of its channels, if the store needs it.
func (e *ears) drain() *streambed.Listening {
	r := e.run
	if !e.changed && (!r.handsOn || !e.used()) {
		return nil
	}
	stated := &streambed.Listening{Acked: e.acked, Lineage: r.info.OriginalRunID, Load: e.load(), HandsOn: r.handsOn}
	for _, c := range e.open {
		stated.Channels = append(stated.Channels, c.stated)
	}
	e.changed = false
	return stated
}

// load is how near the run is to the nearest of the server's limits, as a count of events.
func (e *ears) load() int64 {
	if !e.used() {
		return 0
	}
	r := e.run
	return max(int64(r.info.GetCurrentHistoryLength()),
		(e.heard+r.log.shown)*maxRunEvents/maxRunSignals, int64(r.info.GetCurrentHistorySize())*maxRunEvents/maxRunBytes)
}
