package channel

import (
	"context"
	"errors"
	"slices"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/flow"
	"github.com/streambed/streambed/protocol"
)

// An Info is where a channel stands.
type Info struct {
	Name   string `json:"name"`
	Linked bool   `json:"linked"`
	// Owner is zero for an independent channel.
	Owner     Execution     `json:"owner,omitzero"`
	Listeners []Listener    `json:"listeners"`
	Latest    *Notification `json:"latest,omitempty"`
	Retained  int           `json:"retained"`
}

// encodedURL is shown for a URL that went through a codec which this process lacks.
const encodedURL = "(encoded)"

// A Listener is an execution or a callback that listens to a channel.
type Listener struct {
	ID        string    `json:"id"`
	Execution Execution `json:"execution,omitzero"`
	// URL is a callback's, without its query, which may hold a secret. It is "(encoded)" if this process cannot decode it.
	URL string `json:"url,omitempty"`
	// Accepted is the highest counter that the listener has been told, or that a callback has refused for good.
	Accepted int64 `json:"accepted"`
	// Failures counts the tries of a callback's that have failed in a row, and LastFailure says how, until one succeeds.
	Failures    int    `json:"failures,omitempty"`
	LastFailure string `json:"lastFailure,omitempty"`
}

// Describe returns [streambed.ErrNotFound] for an independent channel that nothing has touched.
func (h *Hub) Describe(ctx context.Context, a Address) (Info, error) {
	d := Info{Name: a.Name, Linked: a.Linked(), Owner: a.Owner}
	log, err := h.look(ctx, &a)
	if errors.Is(err, streambed.ErrNotFound) && a.Linked() {
		return d, nil
	}
	if d.Retained = int(log.End - log.Base); err == nil {
		d.Latest, err = h.latest(ctx, &a, log.ID)
	}
	if err == nil {
		d.Listeners, _, err = h.listeners(ctx, &log, true)
	}
	if err != nil || !a.Linked() {
		return d, err
	}
	var subs protocol.Subscriptions
	stream, err := h.store.Lookup(ctx, a.ownerStream())
	if err == nil {
		subs, err = h.store.Subscriptions(ctx, protocol.SubscriptionsRequest{Stream: stream.ID, Run: a.Owner.Run})
	}
	owner := Listener{ID: "owner", Execution: a.Owner}
	if s := find(&subs, Key{a.Name, true, 1}); s != nil {
		owner.Accepted = s.Accepted
	}
	d.Listeners = slices.Insert(d.Listeners, 0, owner)
	return d, flow.Ignore(err, streambed.ErrNotFound)
}

// A Subscription is where one of a run's channels stands.
type Subscription struct {
	Channel string `json:"channel"`
	Linked  bool   `json:"linked"`
	// Event is the id of the WorkflowTaskCompleted event that opened it; 0 for a linked channel that the run has not opened.
	Event int64 `json:"event"`
	// Accepted is the highest counter that has reached the run, and Scheduled the one that is on its way there, if any.
	Accepted  int64 `json:"accepted"`
	Scheduled int64 `json:"scheduled,omitempty"`
	// Pending is the notification that waits behind those, if any.
	Pending *Notification `json:"pending,omitempty"`

	// The rest is for a linked channel. Notified counts the notifications that it has ever accepted.
	Listeners int   `json:"listeners,omitempty"`
	Retained  int   `json:"retained,omitempty"`
	Notified  int64 `json:"notified,omitempty"`
}

// DescribeRun returns the channels of one run of a workflow, which may have closed, given the workflow's stream.
func (h *Hub) DescribeRun(ctx context.Context, stream *streambed.Info, run string) (all []Subscription, _ error) {
	subs, err := h.store.Subscriptions(ctx, protocol.SubscriptionsRequest{Stream: stream.ID, Run: run})
	if err != nil {
		return nil, err
	}
	if err := h.addUnopened(ctx, stream.ID, run, &subs); err != nil {
		return nil, err
	}
	outbox, err := ParseBatch(subs.Outbox.Data)
	if err != nil {
		return nil, err
	}
	for _, s := range subs.Listening.Channels {
		d := Subscription{Channel: s.Channel, Linked: s.Linked, Event: s.Event, Accepted: s.Accepted, Scheduled: outbox.counter(KeyOf(&s))}
		a := addressFor(stream, run, &s)
		log, err := h.store.Lookup(ctx, a.Log())
		if err == nil && s.Linked {
			d.Listeners, d.Retained, d.Notified = CountListeners(&log), int(log.End-log.Base), log.End
		}
		if err == nil && !subs.Ended && stream.Closed == "" && counterOf(&log) > max(d.Accepted, d.Scheduled) {
			d.Pending, err = h.latest(ctx, &a, log.ID)
		}
		if all = append(all, d); flow.Ignore(err, streambed.ErrNotFound) != nil {
			return nil, err
		}
	}
	return all, nil
}

// addUnopened adds the linked channels that only clients have used.
func (h *Hub) addUnopened(ctx context.Context, stream streambed.StreamID, run string, subs *protocol.Subscriptions) error {
	stored, err := h.store.Listeners(ctx, protocol.ListenersRequest{Stream: stream})
	if err != nil || len(stored.All) == 0 {
		return err
	}
	l, err := linksOf(&stored.All[0], run)
	for _, name := range l.Names {
		if find(subs, Key{name, true, 1}) == nil {
			subs.Listening.Channels = append(subs.Listening.Channels, protocol.Subscription{Channel: name, Linked: true})
		}
	}
	return err
}
