package protocol

import (
	"cmp"
	"context"
	"fmt"

	"github.com/streambed/streambed"
)

// Limits on notification channels. Input past one is refused with a [*streambed.LimitError].
const (
	// MaxListeners bounds the listeners of one channel.
	MaxListeners = 1000
	// MaxSubscriptions bounds a run's subscriptions and, apart, its linked channels.
	MaxSubscriptions = 32
	// MaxListenerBytes bounds what is kept for one [Listener].
	MaxListenerBytes = 256 << 10
)

// A ChannelStore is the part of a [Store] that keeps who listens to notification
// channels, and what each run is being told. Package channel drives it.
//
// A channel's notifications are a bounded stream whose [streambed.Name] has a Channel.
type ChannelStore interface {
	// SetListener adds, changes or removes one of a stream's listeners, and returns it as
	// it then stands, with its Secret; the zero Listener if there is none. It changes
	// nothing unless it removes, or is given the listener's Revision, which is 0 for a new one.
	//
	// A stream does not expire while it has a listener, and its idle time starts when the last
	// goes. Until then a standalone one is also reviewed: see [OwnerStore.DueForReview].
	SetListener(ctx context.Context, req ListenerRequest) (Listener, error)
	// Listeners returns a stream's listeners in order of id, without their secrets.
	Listeners(ctx context.Context, req ListenersRequest) (Listeners, error)

	// Subscriptions returns what a run listens to, and its outbox.
	Subscriptions(ctx context.Context, req SubscriptionsRequest) (Subscriptions, error)
	// Schedule puts a batch in the outbox of the run that is listening, if that is empty
	// and the batch's number follows the run's Acked. It returns what the outbox then
	// holds, or [ErrNotWatching] if the run has ended. A run with a watch counts as listening,
	// to no channels if it has stated none.
	//
	// While the stream has a stage the error is [ErrEarlierStage], so a task that
	// is staged can read the outbox and know that no other batch is coming.
	Schedule(ctx context.Context, stream streambed.StreamID, run string, batch ChannelBatch) (ChannelBatch, error)
}

// A Listener is what a channel keeps of one who listens to it.
type Listener struct {
	ID string `json:"-"`
	// Revision is new after every change, and is never used twice in a stream.
	Revision int64 `json:"revision"`
	// Callback says that some process must call the listener, which lists the stream in [TaskStore.Pending].
	// It and Secret are fixed when the listener is added.
	Callback bool   `json:"callback,omitempty"`
	Data     []byte `json:"data,omitempty"`
	Secret   []byte `json:"secret,omitempty"`
}

// A ListenerRequest is one change to a stream's listeners.
type ListenerRequest struct {
	Stream   streambed.StreamID
	Listener Listener
	Remove   bool
}

// Validate returns an error matching [streambed.ErrInvalid], or a [*streambed.LimitError], if no stream would take the request.
func (r *ListenerRequest) Validate() error {
	if size := len(r.Listener.Data) + len(r.Listener.Secret); size > MaxListenerBytes {
		return &streambed.LimitError{What: "listener bytes", Size: size, Limit: MaxListenerBytes}
	}
	return streambed.ValidateName("listener id", r.Listener.ID)
}

// A ListenersRequest asks for a stream's listeners.
type ListenersRequest struct {
	Stream streambed.StreamID
	// After, if not 0, waits until the [Listeners.Revision] is another.
	After int64
}

// Listeners are those of one stream.
type Listeners struct {
	// Revision is above 0, and changes when a callback is added or removed.
	Revision int64
	All      []Listener
}

// Listening is a run's whole statement of the channels that it has open. Like a [Watch], it can be repeated.
type Listening struct {
	Channels []Subscription `json:"channels,omitempty"`
	// Acked is the highest batch number that the run has handled.
	Acked int64 `json:"acked,omitempty"`
	// Lineage is as in [Watch].
	Lineage string `json:"lineage,omitempty"`
	// Load is how full the run's History is, in events, which paces its batches.
	Load int64 `json:"load,omitempty"`
	// HandsOn says that the next run is not to be told what this one has taken from its linked channels.
	HandsOn bool `json:"handsOn,omitempty"`
}

// A Subscription is one channel that a run has open.
type Subscription struct {
	Channel string `json:"channel"`
	Linked  bool   `json:"linked,omitempty"`
	// Number counts, from 1, the times that the run has opened a channel of this name and kind.
	Number int `json:"number"`
	// Event is the id of the WorkflowTaskCompleted event that opened it.
	Event int64 `json:"event,omitempty"`
	// Accepted is the highest counter that has reached the run, and Taken the highest that its code has received.
	// For a linked channel the store raises both to what earlier runs handed on.
	Accepted int64 `json:"accepted,omitempty"`
	Taken    int64 `json:"taken,omitempty"`
}

func (l *Listening) validate() error {
	if l == nil {
		return nil
	}
	if n := len(l.Channels); n > 2*MaxSubscriptions {
		return &streambed.LimitError{What: "channels of a run", Size: n, Limit: 2 * MaxSubscriptions}
	}
	for _, s := range l.Channels {
		if s.Channel == "" {
			return fmt.Errorf("%w: a subscription names no channel", streambed.ErrInvalid)
		}
		if err := validateID("channel name", s.Channel); err != nil {
			return err
		}
	}
	return validateID("run id", l.Lineage)
}

// A SubscriptionsRequest asks what one run listens to.
type SubscriptionsRequest struct {
	Stream streambed.StreamID
	// Run is, if empty, the one that is listening now.
	Run string
}

// Subscriptions are what a run last stated. They outlast it, until it is forgotten: see [Review].
type Subscriptions struct {
	// Run is empty if there is no such run, or it stated nothing.
	Run       string    `json:"run"`
	Ended     bool      `json:"ended,omitempty"`
	Listening Listening `json:"listening"`
	// Outbox is the batch that the run has yet to acknowledge, if any.
	Outbox ChannelBatch `json:"outbox,omitzero"`
}

// A ChannelBatch is the notifications that one signal brings to a run.
type ChannelBatch struct {
	// Number counts a run's batches from 1.
	Number int64  `json:"n"`
	Data   []byte `json:"data"`
}

// Validate returns an error matching [streambed.ErrInvalid], or a [*streambed.LimitError], if no run can be sent the batch.
func (b *ChannelBatch) Validate() (err error) {
	if len(b.Data) > streambed.MaxRecordBytes {
		err = &streambed.LimitError{What: "batch bytes", Size: len(b.Data), Limit: streambed.MaxRecordBytes}
	}
	if b.Number < 1 {
		err = cmp.Or(err, fmt.Errorf("%w: batch %d; batches count from 1", streambed.ErrInvalid, b.Number))
	}
	return err
}
