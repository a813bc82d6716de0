package workflowstreams

import (
	"encoding/json"
	"fmt"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
)

// By default a server ends a workflow whose task has a result of over 2 MiB, or 4 MiB in all.
const (
	// maxPageBytes is the library's. A page has one item even if it is larger.
	maxPageBytes = 1_000_000
	maxItemBytes = 2_000_000
	// maxTaskBytes bounds the pages of all the polls that one task answers.
	maxTaskBytes = 3_000_000
)

// taskBytes counts the pages of the task that started at an event.
type taskBytes struct{ task, bytes int }

func (in pollInput) topics() []string {
	topics := make([]string, len(in.Topics))
	for i, topic := range in.Topics {
		topics[i] = topicName(topic)
	}
	return topics
}

func (s *Server) admit(in pollInput) error {
	if s.draining {
		return temporal.NewNonRetryableApplicationError("the run is ending; poll again", streamDraining, nil)
	}
	return (&streambed.ReadRequest{Start: streambed.At(in.From), Topics: in.topics()}).Validate()
}

// poll waits until the stream has moved past the offset. Like the library's, it then answers even if no record is of its topics.
func (s *Server) poll(ctx workflow.Context, in pollInput) (pollResult, error) {
	ctx = uncancelled(ctx)
	sub := s.arrive(ctx, in.From)
	_ = workflow.Await(ctx, func() bool {
		if s.draining || s.log == nil {
			return s.draining
		}
		base := s.log.BaseOffset()
		return s.end() > max(in.From, base) || (in.From != 0 && in.From < base)
	})
	if task := workflow.GetInfo(ctx).GetCurrentHistoryLength(); task != s.answered.task {
		s.answered = taskBytes{task: task}
	}
	page, size, err := s.page(ctx, in, maxTaskBytes-s.answered.bytes)
	s.answered.bytes += size
	// After TruncatedOffset a client starts again from 0, which is the Next of no page.
	sub.leave(ctx, page.Next)
	return page, err
}

// peek is a poll that does not wait, and starts at the base if its offset is truncated.
func (s *Server) peek(ctx workflow.Context, in pollInput) (pollResult, error) {
	if s.log != nil {
		in.From = max(in.From, s.log.BaseOffset())
	}
	page, _, err := s.page(ctx, in, maxItemBytes)
	return page, err
}

// page returns as much as fits in room, which may be nothing, and its size.
func (s *Server) page(ctx workflow.Context, in pollInput, room int) (page pollResult, size int, err error) {
	page = pollResult{Items: []polledItem{}, Next: in.From}
	if s.log == nil {
		return page, 0, nil
	}
	// These errors have no details. By default the Go SDK passes those through no codec, where a client's would expect it.
	if base := s.log.BaseOffset(); in.From != 0 && in.From < base {
		return pollResult{}, 0, temporal.NewNonRetryableApplicationError(
			fmt.Sprintf("offset %d is truncated; the stream's base is %d", in.From, base), provider.TruncatedOffset, nil)
	}
	// A subscriber that has read the stream another way can be ahead of the run.
	page.Next = max(in.From, s.end())
	for record, err := range s.log.Snapshot(ctx, in.From, in.topics()...) {
		if err != nil {
			return pollResult{}, 0, err
		} else if record.Kind != streambed.Data {
			continue
		}
		item := polledItem{Offset: record.Offset}
		if item.Item, err = newItem(record.Topic, record.Value); err != nil {
			return pollResult{}, 0, err
		}
		text, _ := json.Marshal(item) // It has no field that can fail.
		first := len(page.Items) == 0
		if first && len(text) > maxItemBytes {
			return pollResult{}, 0, temporal.NewNonRetryableApplicationError(fmt.Sprintf(
				"the record at offset %d takes %d bytes, and a poll carries %d; subscribe from the next offset, or read it from Streambed",
				record.Offset, len(text), maxItemBytes), recordTooLarge, nil)
		}
		if after := size + len(text); after > room || (after > maxPageBytes && !first) {
			page.Next, page.More = record.Offset, true
			break
		}
		page.Items, size = append(page.Items, item), size+len(text)
	}
	return page, size, nil
}
