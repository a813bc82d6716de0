package index

import (
	"slices"

	"github.com/streambed/streambed"
)

// A Subscriber is the part of a [Head] that follows the channels which the stream's workflow has open.
//
// It is apart from the watch, which would pin the stream's records for a run that reads none.
type Subscriber struct {
	// Subscribed is the live run's statement and outbox, from its first statement until it ends.
	Subscribed *streambed.Subscriptions `json:"subscribed,omitempty"`
	// Restated counts the changes to that.
	Restated int64 `json:"restated,omitempty"`
	// Taken is, by linked channel, the counter up to which the next run need not be told.
	Taken map[string]int64 `json:"taken,omitempty"`
}

// setListening applies the live run's statement.
func (h *Head) setListening(run string, stated streambed.Listening) {
	next := streambed.Subscriptions{Run: run, Listening: stated}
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
	ended.Ended, ended.Outbox = true, streambed.ChannelBatch{}
	put(tx, subscriptionsKey(h.ID, ended.Run), &ended)
	h.Subscribed = nil
	h.Restated++
}

func (h *Head) isListening(run string) bool { return h.Subscribed != nil && h.Subscribed.Run == run }

// Subscriptions implements [streambed.ChannelStore.Subscriptions]. It reports false if the request must wait.
func (h *Head) Subscriptions(view View, req *streambed.SubscriptionsRequest) (subs streambed.Subscriptions, answered bool, err error) {
	if req.After == h.Restated+1 {
		return subs, false, nil
	}
	found := h.Subscribed
	if req.Run != "" && !h.isListening(req.Run) {
		found, err = get[streambed.Subscriptions](view, h.ID, subscriptionsKey(h.ID, req.Run))
	}
	if found != nil {
		subs = *found
		subs.Listening.Channels, subs.Outbox.Data = slices.Clone(subs.Listening.Channels), slices.Clone(subs.Outbox.Data)
	}
	subs.Revision = h.Restated + 1
	return subs, true, err
}

// Schedule implements [streambed.ChannelStore.Schedule], for a batch that has passed its Validate.
func (s *Stream) Schedule(tx *Tx, run string, batch streambed.ChannelBatch) (streambed.ChannelBatch, error) {
	head := s.Head
	if !head.isListening(run) {
		return streambed.ChannelBatch{}, notWatching(run)
	}
	next := *head.Subscribed
	if next.Outbox.Number == 0 && batch.Number == next.Listening.Acked+1 {
		next.Outbox = streambed.ChannelBatch{Number: batch.Number, Data: slices.Clone(batch.Data)}
		head.Subscribed = &next
		head.Restated++
		s.save(tx, head)
	}
	return streambed.ChannelBatch{Number: next.Outbox.Number, Data: slices.Clone(next.Outbox.Data)}, nil
}
