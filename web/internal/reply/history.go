package reply

import (
	"context"
	"slices"
	"strings"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/web/chat"
)

// history returns the conversation's replies in order, each with its turn. It leaves out those that
// a later turn has replaced, and those whose beginning has been truncated. The last may be under way.
func (l *Log) history(ctx context.Context) ([]*Fold, error) {
	earlier, err := l.earlierReplies(ctx)
	if err != nil {
		return nil, err
	}
	own, err := l.replies(ctx)
	if err != nil {
		return nil, err
	}
	return withoutReplaced(append(earlier, own...)), nil
}

// replies returns those in the log's own stream whose beginning stands.
func (l *Log) replies(ctx context.Context) ([]*Fold, error) {
	h := history{byTurn: map[string]*Fold{}, byProducer: map[string][]*Fold{}}
	var last streambed.Page
	req := streambed.ReadRequest{Stream: l.info.ID, Start: streambed.Beginning().SkipSuperseded().SkipTruncated()}
	err := l.scan(ctx, req, func(page *streambed.Page) (bool, error) {
		last = *page
		return true, l.each(slices.DeleteFunc(slices.Clone(page.Records), isOfOtherTopic), h.apply)
	})
	if h.malformed != nil {
		report(ctx, l.Conversation, h.malformed)
	}
	for _, f := range h.begun {
		f.next, f.closed = last.Next, last.Closed
	}
	return slices.DeleteFunc(h.begun, func(f *Fold) bool { return f.turn == nil }), err
}

func isOfOtherTopic(r streambed.Record) bool {
	return !r.Kind.IsNotice() && !strings.HasPrefix(r.Topic, chat.ReplyPrefix)
}

// A history folds all of a stream's replies in one pass.
type history struct {
	byTurn map[string]*Fold
	// byProducer has the replies that each producer has written to, which its notices concern.
	byProducer map[string][]*Fold
	begun      []*Fold
	// malformed is the error of the last record that was no part of a reply.
	malformed error
}

func (h *history) apply(r *streambed.Record) error {
	if r.Kind.IsNotice() {
		concerned := h.byProducer[r.Producer]
		if r.Kind == streambed.Gap {
			concerned = h.begun
		}
		for _, f := range concerned {
			_ = f.Apply(r) // Only data can fail.
		}
		return nil
	}
	id := strings.TrimPrefix(r.Topic, chat.ReplyPrefix)
	f := h.byTurn[id]
	if f == nil {
		f = NewFold(id)
		h.byTurn[id] = f
	}
	_, knewProducer := f.byProducer[r.Producer]
	hadBegun := f.turn != nil || f.undone
	if err := f.Apply(r); err != nil {
		// One bad record spoils its reply, and not the conversation.
		f.lost, h.malformed = true, err
	}
	if _, knows := f.byProducer[r.Producer]; knows && !knewProducer {
		h.byProducer[r.Producer] = append(h.byProducer[r.Producer], f)
	}
	if f.turn != nil && !hadBegun {
		h.begun = append(h.begun, f)
	}
	return nil
}

// withoutReplaced applies the rule of [chat.Message.ID].
func withoutReplaced(replies []*Fold) (kept []*Fold) {
	positions := map[string]int{}
	for _, f := range replies {
		if message := f.Turn().Message; message != nil && message.ID != "" {
			if at, ok := positions[message.ID]; ok && at < len(kept) && kept[at].messageID() == message.ID {
				kept = kept[:at]
			}
			positions[message.ID] = len(kept)
		}
		kept = append(kept, f)
	}
	return kept
}

func (f *Fold) messageID() string {
	if f.continues() {
		return ""
	}
	return f.Turn().Message.ID
}
