package channel

import (
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/streambed/streambed"
)

// version is that of all that this package keeps or sends. docs/format.md describes it.
const version = 1

// A Notification says that a source has moved. As JSON it is the body of a callback.
type Notification struct {
	Namespace string `json:"namespace,omitempty"`
	Channel   string `json:"channel,omitempty"`
	// Owner is zero for an independent channel.
	Owner Execution `json:"owner,omitzero"`
	// Counter is above 0, and above that of every earlier notification.
	Counter int64 `json:"counter"`
	// Position is opaque. On a stream's channel it is the text of the cursor after the newest record.
	Position []byte             `json:"position,omitempty"`
	Metadata map[string]Payload `json:"metadata,omitempty"`
	// Closed is, on a stream's channel, the stream's outcome once it has one.
	Closed streambed.Outcome `json:"closed,omitempty"`
}

// A Payload is a value as a data converter encoded it.
type Payload struct {
	Metadata map[string][]byte `json:"metadata,omitempty"`
	Data     []byte            `json:"data,omitempty"`
}

func (n *Notification) validate() error {
	size := 0
	for key, payload := range n.Metadata {
		if err := streambed.ValidateName("metadata key", key); err != nil {
			return err
		}
		size += len(key) + len(payload.Data)
		for key, value := range payload.Metadata {
			size += len(key) + len(value)
		}
	}
	switch {
	case n.Counter < 1:
		return fmt.Errorf("%w: the counter is %d; it counts from 1", streambed.ErrInvalid, n.Counter)
	case len(n.Position) > MaxPositionBytes:
		return &streambed.LimitError{What: "position bytes", Size: len(n.Position), Limit: MaxPositionBytes}
	case size > MaxMetadataBytes:
		return &streambed.LimitError{What: "notification metadata bytes", Size: size, Limit: MaxMetadataBytes}
	}
	return nil
}

// logged is the body of a record in a channel's log.
type logged struct {
	Version int `json:"v"`
	Notification
}

// write returns the request that logs n if its counter is the highest so far.
func (n *Notification) write(log streambed.StreamID) streambed.WriteRequest {
	body := encode(logged{version, Notification{Counter: n.Counter, Position: n.Position, Metadata: n.Metadata, Closed: n.Closed}})
	return streambed.WriteRequest{Stream: log, Entries: []streambed.Entry{{Body: body}}, Version: fmt.Sprintf("%019d", n.Counter)}
}

// counterOf returns the counter of a log's latest notification, or 0.
func counterOf(log *streambed.Info) int64 {
	counter, _ := strconv.ParseInt(log.Version, 10, 64) // A log with no notification has no version.
	return counter
}

func (a *Address) decode(record *streambed.Record) (*Notification, error) {
	var l logged
	if err := json.Unmarshal(record.Body, &l); err != nil || l.Version != version || l.validate() != nil {
		return nil, fmt.Errorf("%w: offset %d of %s is not a notification of version %d; was it written by a newer release?",
			streambed.ErrInvalid, record.Offset, a.Log(), version)
	}
	l.Namespace, l.Channel, l.Owner = a.Namespace, a.Name, a.Owner
	return &l.Notification, nil
}

// last returns the last notification in a page of the log, if there is one.
func (a *Address) last(page *streambed.Page) (*Notification, error) {
	if n := len(page.Records); n > 0 && page.Records[n-1].Kind == streambed.Data {
		return a.decode(&page.Records[n-1])
	}
	return nil, nil
}

// encode is for this package's own types, none of which can fail to marshal.
func encode[T logged | Notification | Batch | member | links | callback | destination](value T) []byte {
	data, _ := json.Marshal(value)
	return data
}

// parse reads what is kept for a listener.
func parse[T member | links | callback | destination](listener string, data []byte) (value T, err error) {
	if err = json.Unmarshal(data, &value); err != nil {
		// The cause is left out, since it could quote a secret.
		err = fmt.Errorf("%w: what is kept for listener %q does not parse", streambed.ErrInvalid, listener)
	}
	return value, err
}
