package workflowstreams

import (
	"encoding/json"
	"fmt"
	"maps"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed/protocol"
)

// State is what the library carries through continue-as-new. Give its type to the
// field of the workflow's input that had the library's WorkflowStreamState.
type State struct {
	Log        []Item `json:"log"`
	BaseOffset int64  `json:"base_offset"`
	// PublisherSequences has each publisher's last sequence. The Python library writes Publishers instead.
	PublisherSequences map[string]int64 `json:"publisher_sequences,omitempty"`
	Publishers         map[string]struct {
		Sequence int64 `json:"sequence"`
	} `json:"publishers,omitempty"`
}

// adopt imports the library's state.
func (s *Server) adopt(ctx workflow.Context, prior *State) {
	for id, sequence := range prior.PublisherSequences {
		s.publishers.advance(id, sequence, workflow.Now(ctx))
	}
	for id, last := range prior.Publishers {
		s.publishers.advance(id, last.Sequence, workflow.Now(ctx))
	}
	s.floor = prior.BaseOffset + int64(len(prior.Log))
	s.run.Import(ctx, protocol.Range{From: prior.BaseOffset, To: s.floor}, func() error {
		for i, item := range prior.Log {
			// To drop one would move all that follow.
			if err := s.publish(ctx, item); err != nil {
				return fmt.Errorf("streambed: cannot import the Workflow Streams item at offset %d; replace it in the State given to Serve: %w", prior.BaseOffset+int64(i), err)
			}
		}
		return nil
	})
}

// handoverHeader and handover are in recorded Histories. A header is in the next run's first event, so
// it replays, and a retry or a reset of that run starts from it again.
const handoverHeader = "streambed.workflowstreams"

// A handover is what one run that serves tells the next.
type handover struct {
	End        int64      `json:"end,omitempty"`
	Publishers publishers `json:"publishers,omitempty"`
	// Subscribers are the offsets that they will ask for.
	Subscribers []int64 `json:"subscribers,omitempty"`
}

func (s *Server) handOn(ctx workflow.Context, next *workflow.ContinueAsNewError) {
	h := handover{End: s.end(), Publishers: s.publishers.recent(workflow.Now(ctx))}
	s.forgetGone(ctx)
	for _, sub := range s.subscribers {
		h.Subscribers = append(h.Subscribers, sub.offset)
	}
	data, _ := json.Marshal(h) // It has no field that can fail.
	fields := map[string]*commonpb.Payload{}
	maps.Copy(fields, next.Header.GetFields())
	fields[handoverHeader] = &commonpb.Payload{Metadata: map[string][]byte{converter.MetadataEncoding: []byte(converter.MetadataEncodingJSON)}, Data: data}
	next.Header = &commonpb.Header{Fields: fields}
}

// resume takes up the previous run's handover, and reports whether there was one.
func (s *Server) resume(ctx workflow.Context) bool {
	var h handover
	if json.Unmarshal(s.run.Header(handoverHeader).GetData(), &h) != nil {
		return false
	}
	s.floor = h.End
	maps.Copy(s.publishers, h.Publishers)
	for _, offset := range h.Subscribers {
		s.subscribers = append(s.subscribers, &subscriber{offset: offset, inherited: true, dueBy: workflow.Now(ctx).Add(subscriberGrace)})
	}
	return true
}
