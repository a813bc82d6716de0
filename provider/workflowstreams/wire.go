package workflowstreams

import (
	"cmp"
	"encoding/base64"
	"fmt"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"
	"google.golang.org/protobuf/proto"

	"github.com/streambed/streambed"
)

// The library's handlers.
const (
	publishSignal = "__temporal_workflow_stream_publish"
	// pollHandler is an update and, for a read that does not wait, a query.
	pollHandler = "__temporal_workflow_stream_poll"
	offsetQuery = "__temporal_workflow_stream_offset"
)

// The types of a poll's errors, besides provider.TruncatedOffset.
const (
	streamDraining = "StreamDraining"
	// recordTooLarge is not the library's, whose records all came through History.
	recordTooLarge = "RecordTooLarge"
)

// An Item is one record as the library writes it.
type Item struct {
	Topic string `json:"topic"`
	// Data is a Payload, as protobuf in base64. The codec applies to the message around it, not to this.
	Data string `json:"data"`
}

type publishInput struct {
	Items     []Item `json:"items"`
	Publisher string `json:"publisher_id"`
	Sequence  int64  `json:"sequence"`
}

type pollInput struct {
	Topics []string `json:"topics"`
	From   int64    `json:"from_offset"`
}

type polledItem struct {
	Item
	Offset int64 `json:"offset"`
}

type pollResult struct {
	// Items is never null, which the clients do not expect.
	Items []polledItem `json:"items"`
	Next  int64        `json:"next_offset"`
	More  bool         `json:"more_ready"`
}

// topicName makes room for the empty topic, which the library allows.
func topicName(topic string) string { return cmp.Or(topic, streambed.DefaultTopic) }

func (i Item) value() (converter.RawValue, error) {
	payload := new(commonpb.Payload)
	data, err := base64.StdEncoding.DecodeString(i.Data)
	if err == nil {
		err = proto.Unmarshal(data, payload)
	}
	if err != nil {
		return converter.RawValue{}, fmt.Errorf("its data is not a Payload in base64: %w", err)
	}
	return converter.NewRawValue(payload), nil
}

func newItem(topic string, encoded converter.EncodedValue) (Item, error) {
	var value converter.RawValue
	if err := encoded.Get(&value); err != nil {
		return Item{}, err
	}
	data, err := proto.MarshalOptions{Deterministic: true}.Marshal(value.Payload())
	return Item{Topic: topic, Data: base64.StdEncoding.EncodeToString(data)}, err
}
