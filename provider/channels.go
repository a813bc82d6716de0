package provider

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	"go.temporal.io/sdk/client"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/channel"
)

// A ChannelClient uses notification channels from outside workflow code. Every call is safe
// to retry. For an owner that is unknown or closed, or a run that is not its current one, the
// error matches [streambed.ErrNotFound].
type ChannelClient interface {
	// Notify returns how many listen, once the notification is durable. A counter that is not above the latest changes nothing.
	Notify(ctx context.Context, req NotifyRequest) (listeners int, err error)
	// Poll returns retained notifications, oldest first.
	Poll(ctx context.Context, req PollRequest) ([]Notification, error)
	// Describe returns [streambed.ErrNotFound] for an independent channel that nothing has touched.
	Describe(ctx context.Context, ref ChannelRef) (ChannelInfo, error)
	// RegisterListener adds an HTTP callback and returns its id. A destination that
	// [AllowCallbacks] does not name is refused with [channel.ErrNotAllowed].
	RegisterListener(ctx context.Context, req RegisterListenerRequest) (id string, err error)
	// UnregisterListener removes a callback, if it is there.
	UnregisterListener(ctx context.Context, ref ChannelRef, id string) error
	// DescribeRun returns the channels of a workflow run, open or closed. With no run id it is the newest.
	DescribeRun(ctx context.Context, workflowID, runID string) ([]ChannelSubscription, error)
}

// A ChannelInterceptor wraps a client. Embed next in a struct, and override the calls that matter.
type ChannelInterceptor func(next ChannelClient) ChannelClient

// Channels returns the channels of the namespace of the provider's client.
func (p *Provider) Channels() ChannelClient { return p.ChannelsVia(nil) }

// ChannelsVia is [Provider.Channels] in c's namespace and with c's data converter, like [Stream.Via].
func (p *Provider) ChannelsVia(c client.Client) ChannelClient {
	var channels ChannelClient = channelClient{p, c}
	for _, intercept := range slices.Backward(p.options.interceptors) {
		channels = intercept(channels)
	}
	return channels
}

// A ChannelRef names a channel: an independent one, or with an owner a linked one. It is plain data.
type ChannelRef struct {
	Name  string    `json:"name"`
	Owner Execution `json:"owner,omitzero"`
	// WorkflowID and RunID are short for an Owner that is a workflow. Give one form or the other.
	WorkflowID string `json:"workflowId,omitempty"`
	RunID      string `json:"runId,omitempty"`
}

func (r *ChannelRef) owner() (Execution, error) {
	switch {
	case r.WorkflowID == "" && r.RunID == "":
		return r.Owner, nil
	case r.Owner != Execution{}:
		return Execution{}, fmt.Errorf("%w: name a channel's owner with Owner, or with WorkflowID and RunID, not both", streambed.ErrInvalid)
	}
	return Execution{Kind: streambed.OwnerWorkflow, ID: r.WorkflowID, Run: r.RunID}, nil
}

// StreamChannel returns the channel that a stream's appends notify, and its close. An owned stream
// has one for each topic, which is the default one if empty. A standalone stream has one for all.
func StreamChannel(stream streambed.Name, topic string) ChannelRef {
	name, owner := channel.OfStream(stream, topic)
	return ChannelRef{Name: name, Owner: owner}
}

// A NotifyRequest says that a source has moved.
type NotifyRequest struct {
	Channel ChannelRef
	// Counter is above 0, and rises with the source.
	Counter int64
	// Position is at most [channel.MaxPositionBytes]. It passes no codec.
	Position []byte
	// Metadata goes through the data converter, value by value, and is then at most [channel.MaxMetadataBytes].
	Metadata map[string]any
}

// A PollRequest asks for notifications.
type PollRequest struct {
	Channel ChannelRef
	// After keeps the notifications with a higher counter.
	After int64
	// Wait is how long to wait for one, if there is none. When it has passed the result is empty.
	Wait time.Duration
	// Limit, if not 0, bounds how many are returned.
	Limit int
}

// A RegisterListenerRequest adds a callback.
type RegisterListenerRequest struct {
	Channel ChannelRef
	URL     string
	// Header goes with each post. Like the URL's query, it is never described or logged.
	Header http.Header
	// RequestID makes the call safe to repeat: the first with this id stands. If empty, each is new.
	RequestID string
}

// A ChannelInfo is where a channel stands.
type ChannelInfo struct {
	Name   string
	Linked bool
	// Owner has the current run. It is zero for an independent channel.
	Owner     Execution
	Listeners []channel.Listener
	// Latest is nil until there is a notification.
	Latest   *Notification
	Retained int
}

// A ChannelSubscription is where one of a run's channels stands. Its fields are as in [channel.Subscription].
type ChannelSubscription struct {
	Channel             string
	Linked              bool
	Event               int64
	Accepted, Scheduled int64
	Pending             *Notification

	Listeners, Retained int
	Notified            int64
}
