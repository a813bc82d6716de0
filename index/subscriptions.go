package index

import (
	"fmt"
	"slices"

	"github.com/streambed/streambed/protocol"
)

// A Subscriber is the part of a [Head] that follows the channels which the stream's workflow has open.
//
// It is apart from the watch, which would pin the stream's records for a run that reads none.
type Subscriber struct {
	// Subscribed is the live run's statement and outbox, from its first statement until it ends.
	Subscribed *protocol.Subscriptions `json:"subscribed,omitempty"`
	// Restated counts the changes to that, to the watch and to the live run.
	Restated int64 `json:"restated,omitempty"`
	// Taken is, by linked channel, the counter up to which the next run need not be told.
	Taken map[string]int64 `json:"taken,omitempty"`
}

// setListening applies the live run's statement.
func (h *Head) setListening(run string, stated protocol.Listening) {
	next := protocol.Subscriptions{Run: run, Listening: stated}
	if old := h.Subscribed; old != nil && old.Outbox.Number > stated.Acked {
		next.Outbox = old.Outbox
	}
	next.Listening.Channels = slices.Clone(stated.Channels)
	taken := map[string]int64{}
	for i := range next.Listening.Channels {
		if s := &next.Listening.Channels[i]; s.Linked {
			s.Taken = max(s.Taken, h.Taken[s.Channel])
			s.Accepted, taken[s.Channel] = max(s.Accepted, s.Taken), s.Taken
		}
	}
	if stated.HandsOn {
		h.Taken = taken
	}
	h.Subscribed = &next
	h.Restated++
}

// endListening moves the live run's statement, if any, to a key of its own.
func (h *Head) endListening(tx *Tx) {
	if h.Subscribed == nil {
		return
	}
	ended := *h.Subscribed
	ended.Ended, ended.Outbox = true, protocol.ChannelBatch{}
	put(tx, subscriptionsKey(h.ID, ended.Run), &ended)
	h.Subscribed = nil
	h.Restated++
}

func (h *Head) isListening(run string) bool { return h.Subscribed != nil && h.Subscribed.Run == run }

// listening returns the live run's statement and outbox, or nil. A run with a watch has an empty statement until it makes one.
func (h *Head) listening() *protocol.Subscriptions {
	switch {
	case h.Subscribed != nil:
	case h.Watch != nil:
		return &protocol.Subscriptions{Run: h.Watch.Run, Listening: protocol.Listening{Lineage: h.Watch.Lineage}}
	case h.OtherWatch != nil:
		return &protocol.Subscriptions{Run: h.OtherWatch.Run, Listening: protocol.Listening{Lineage: h.OtherWatch.Lineage}}
	}
	return h.Subscribed
}

// Subscriptions implements [protocol.ChannelStore.Subscriptions].
func (h *Head) Subscriptions(view View, req *protocol.SubscriptionsRequest) (subs protocol.Subscriptions, err error) {
	found := h.Subscribed
	if req.Run != "" && !h.isListening(req.Run) {
		found, err = get[protocol.Subscriptions](view, h.ID, subscriptionsKey(h.ID, req.Run))
	}
	if found != nil {
		subs = *found
		subs.Listening.Channels, subs.Outbox.Data = slices.Clone(subs.Listening.Channels), slices.Clone(subs.Outbox.Data)
	}
	return subs, err
}

// Schedule implements [protocol.ChannelStore.Schedule], for a batch that has passed its Validate.
func (s *Stream) Schedule(tx *Tx, run string, batch protocol.ChannelBatch) (protocol.ChannelBatch, error) {
	head := s.Head
	if err := head.ownSettled(); err != nil {
		return protocol.ChannelBatch{}, err
	}
	current := head.listening()
	if current == nil || current.Run != run {
		return protocol.ChannelBatch{}, fmt.Errorf("%w: %s", protocol.ErrNotWatching, run)
	}
	next := *current
	if next.Outbox.Number == 0 && batch.Number == next.Listening.Acked+1 {
		next.Outbox = protocol.ChannelBatch{Number: batch.Number, Data: slices.Clone(batch.Data)}
		head.Subscribed = &next
		head.Restated++
		s.save(tx, head)
	}
	return protocol.ChannelBatch{Number: next.Outbox.Number, Data: slices.Clone(next.Outbox.Data)}, nil
}
