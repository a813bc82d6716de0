package provider

import (
	"errors"
	"fmt"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/channel"
)

// An Execution is the owner of a linked channel: a workflow or a standalone activity, and optionally one run of it.
type Execution = channel.Execution

// ErrNoMetadata says that a notification has no metadata under a key.
var ErrNoMetadata = errors.New("streambed: the notification has no such metadata")

// A Notification says that a source has moved. It carries no data: read the source from your own cursor.
type Notification struct {
	Channel string
	// Owner is zero on an independent channel.
	Owner   Execution
	Counter int64
	// Position is opaque. On a stream's channel it is the text of the cursor after the newest record.
	Position []byte
	// Metadata is as the data converter and its codec encoded it. See [Notification.Decode].
	Metadata map[string]*commonpb.Payload
	// Closed is, on a stream's channel, the stream's outcome once it has one.
	Closed streambed.Outcome

	codec *codec
}

func notification(n *channel.Notification, c *codec) Notification {
	out := Notification{Channel: n.Channel, Owner: n.Owner, Counter: n.Counter, Position: n.Position, Closed: n.Closed, codec: c}
	for key, payload := range n.Metadata {
		if out.Metadata == nil {
			out.Metadata = map[string]*commonpb.Payload{}
		}
		out.Metadata[key] = &commonpb.Payload{Metadata: payload.Metadata, Data: payload.Data}
	}
	return out
}

// Decode decodes the metadata under a key with the client's data converter. A notification that
// has itself been serialized, as an activity's argument is, has only the SDK's default converter.
func (n Notification) Decode(key string, into any) error {
	payload, c := n.Metadata[key], n.codec
	if payload == nil {
		return fmt.Errorf("%w: %q", ErrNoMetadata, key)
	} else if c == nil {
		c = &codec{converter: converter.GetDefaultDataConverter()}
	}
	value := encodedValue{codec: c, entry: streambed.Entry{Metadata: streambed.NewMetadata(payload.GetMetadata()), Body: payload.GetData()}}
	err := value.Get(into)
	if undecoded, ok := errors.AsType[*DecodeError](err); ok {
		err = fmt.Errorf("streambed: the metadata %q of notification %d does not decode: %w", key, n.Counter, undecoded.Cause)
	}
	return err
}

// ownerName returns the name of an owner's stream, whose serialization context its channels share.
func ownerName(namespace string, owner Execution) streambed.Name {
	return streambed.Name{Owner: owner.Kind, Namespace: namespace, ID: owner.ID}
}
