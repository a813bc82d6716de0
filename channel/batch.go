package channel

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// maxBatchNumber is beyond any run, and leaves room to count on.
const maxBatchNumber = 1 << 40

// A Batch is what one signal tells a run. It is in recorded Histories, and is all that a replay needs.
type Batch struct {
	Version int   `json:"v"`
	Number  int64 `json:"n"`
	// Lineage is as in [protocol.Watch].
	Lineage string `json:"lineage,omitempty"`
	// Nonce tells the process that scheduled the batch from others that made the same.
	Nonce string `json:"nonce,omitempty"`
	Items []Item `json:"items"`
}

// A Key tells a subscription from every other of its run. See [protocol.Subscription].
type Key struct {
	Channel string `json:"channel"`
	Linked  bool   `json:"linked,omitempty"`
	Number  int    `json:"number"`
}

// KeyOf returns a subscription's key.
func KeyOf(s *protocol.Subscription) Key { return Key{s.Channel, s.Linked, s.Number} }

// An Item is for one subscription: a notification, or else the limit that refuses the subscription.
type Item struct {
	Key
	Notification *Notification `json:"notification,omitempty"`
	Refusal      *Refusal      `json:"refusal,omitempty"`
}

// A Refusal is a [streambed.LimitError] as History keeps it.
type Refusal struct {
	What  string `json:"what"`
	Size  int    `json:"size"`
	Limit int    `json:"limit"`
}

// ParseBatch returns the zero Batch for data that is none. Anyone may signal a run, and
// that is in History for good, so the one error is for a batch of a newer release.
func ParseBatch(data []byte) (Batch, error) {
	var b Batch
	err := json.Unmarshal(data, &b)
	switch {
	case b.Version > version:
		return Batch{}, fmt.Errorf("%w: these notifications are of version %d, and this release reads %d; upgrade streambed", streambed.ErrInvalid, b.Version, version)
	case err != nil || b.Version < 1 || b.Number < 1 || b.Number > maxBatchNumber || slices.ContainsFunc(b.Items, Item.malformed):
		return Batch{}, nil
	}
	return b, nil
}

func (i Item) malformed() bool {
	return (i.Notification == nil) == (i.Refusal == nil) || (i.Notification != nil && i.Notification.Counter < 1)
}

// counter returns that of the batch's notification for a subscription, or 0.
func (b *Batch) counter(key Key) int64 {
	for _, item := range b.Items {
		if item.Key == key && item.Notification != nil {
			return item.Notification.Counter
		}
	}
	return 0
}

func find(subs *protocol.Subscriptions, key Key) *protocol.Subscription {
	for i := range subs.Listening.Channels {
		if s := &subs.Listening.Channels[i]; KeyOf(s) == key {
			return s
		}
	}
	return nil
}

func addressFor(stream *streambed.Info, run string, s *protocol.Subscription) Address {
	if s.Linked {
		return On(stream, run, s.Channel)
	}
	return Address{Namespace: stream.Name.Namespace, Name: s.Channel}
}

// nextBatch returns what is due to a run, given the latest notification or the refusal for each subscription.
func nextBatch(subs *protocol.Subscriptions, news func(*protocol.Subscription) Item) Batch {
	b := Batch{Version: version, Number: subs.Listening.Acked + 1, Lineage: subs.Listening.Lineage}
	for _, s := range subs.Listening.Channels {
		if item := news(&s); item.Refusal != nil || (item.Notification != nil && item.Notification.Counter > s.Accepted) {
			item.Key = KeyOf(&s)
			b.Items = append(b.Items, item)
		}
	}
	return b
}
