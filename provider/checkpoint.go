package provider

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/converter"
	"google.golang.org/protobuf/proto"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider/internal/temporal"
)

const (
	// maxCheckpointDetails bounds the user's details. The provider's own comes after them, where the SDK ignores it.
	maxCheckpointDetails = 15
	// checkpointKey is in the metadata of the provider's detail.
	checkpointKey = "streambed-checkpoint"
)

// A checkpoint says how much of each producer's output a retry keeps. docs/format.md describes it.
type checkpoint []mark

type mark struct {
	Store    streambed.StoreID `json:"store"`
	Producer string            `json:"producer"`
	// Keep is the cursor after the last record that is kept.
	Keep streambed.Cursor `json:"keep"`
	// Held has, by topic, the first bytes of a character that the next value completes.
	Held map[string][]byte `json:"held,omitempty"`
}

// find returns the zero mark for a producer that the checkpoint lacks.
func (c checkpoint) find(stream streambed.StreamID, producer string) mark {
	for _, m := range c {
		if m.Keep.Stream == stream && m.Producer == producer {
			return m
		}
	}
	return mark{}
}

// Checkpoint flushes the running activity's producers, and then records a heartbeat with the
// details, which [activity.GetHeartbeatDetails] gives to a retry as usual.
//
// A retry keeps what was written up to the checkpoint that Temporal has, which need not be the
// last, and supersedes the rest. So it goes on from its details, and each record stands once. A
// plain heartbeat replaces the checkpoint, so an activity that uses this uses it for every heartbeat.
func Checkpoint(ctx context.Context, details ...any) error {
	a := attemptOf(ctx)
	switch {
	case a == nil:
		return fmt.Errorf("%w: Checkpoint needs the context of an activity whose client has the plugin", ErrNoProvider)
	case a.info.IsLocalActivity:
		return fmt.Errorf("%w: a local activity has no heartbeats, and so no checkpoints", streambed.ErrInvalid)
	case len(details) == 0 || len(details) > maxCheckpointDetails:
		return fmt.Errorf("%w: a checkpoint takes 1 to %d details, which say where a retry goes on", streambed.ErrInvalid, maxCheckpointDetails)
	}
	marks, err := a.checkpoint(ctx)
	if err != nil {
		return fmt.Errorf("streambed: flushing for a checkpoint: %w", err)
	}
	data, _ := json.Marshal(marks) // It has no field that can fail.
	ours := converter.NewRawValue(&commonpb.Payload{
		Metadata: map[string][]byte{converter.MetadataEncoding: []byte(converter.MetadataEncodingJSON), checkpointKey: []byte("1")}, Data: data,
	})
	if !passesRawValues(a.client) {
		return fmt.Errorf("%w: a checkpoint needs a data converter that passes converter.RawValue through, as the SDK's do, and a codec that is working", streambed.ErrInvalid)
	}
	activity.RecordHeartbeat(ctx, append(slices.Clip(details), ours)...)
	return nil
}

// checkpoint flushes, and returns where each producer stands. One that this attempt has not moved stays where it was resumed.
func (a *attempt) checkpoint(ctx context.Context) (checkpoint, error) {
	resumed, err := a.resumed()
	if err != nil {
		return nil, err
	}
	marks := slices.Clone(resumed)
	a.mu.Lock()
	defer a.mu.Unlock()
	for key, w := range a.writers {
		last, err := w.Append(ctx)
		if err != nil {
			return nil, err
		}
		if kept := resumed.find(key.stream, key.id).Keep; kept.Compare(last) > 0 {
			last = kept
		}
		m := mark{Store: key.p.process.Store.ID(), Producer: key.id, Keep: last, Held: map[string][]byte{}}
		for topic, held := range w.held.Range {
			m.Held[topic.(string)] = []byte(held.(string))
		}
		marks = slices.DeleteFunc(marks, func(old mark) bool { return old.Keep.Stream == key.stream && old.Producer == m.Producer })
		marks = append(marks, m)
	}
	return marks, nil
}

// readCheckpoint returns the checkpoint in the details of the activity's last heartbeat, if it has one.
func readCheckpoint(ctx context.Context, client *temporal.Client) (marks checkpoint, _ error) {
	if activity.GetInfo(ctx).IsLocalActivity || !activity.HasHeartbeatDetails(ctx) {
		return nil, nil
	}
	// A converter of the user's may take it for granted that each pointer has a payload. It knows no raw values, so it made no checkpoint.
	defer func() { _ = recover() }()
	details := make([]converter.RawValue, maxCheckpointDetails+1)
	into := make([]any, len(details))
	for i := range details {
		into[i] = &details[i]
	}
	if err := activity.GetHeartbeatDetails(ctx, into...); err != nil {
		// A converter that works, and does not know raw values, can have made no checkpoint.
		_, outage := converterFor(client, streambed.Name{}).ToPayload("")
		if works := outage == nil || activity.GetHeartbeatDetails(ctx) == nil; works && !passesRawValues(client) {
			return nil, nil
		}
		return nil, fmt.Errorf("streambed: reading the activity's checkpoint: %w", err)
	}
	for _, detail := range details {
		if payload := detail.Payload(); payload.GetMetadata()[checkpointKey] != nil {
			err := json.Unmarshal(payload.GetData(), &marks)
			return marks, err
		}
	}
	return nil, nil
}

func passesRawValues(client *temporal.Client) bool {
	if client.PassesRawValues.Load() {
		return true
	}
	dc, sent := converterFor(client, streambed.Name{}), &commonpb.Payload{Metadata: map[string][]byte{checkpointKey: []byte("1")}}
	var got converter.RawValue
	payload, err := dc.ToPayload(converter.NewRawValue(sent))
	passes := err == nil && dc.FromPayload(payload, &got) == nil && proto.Equal(sent, got.Payload())
	client.PassesRawValues.Store(passes)
	return passes
}
