package provider

import (
	"errors"
	"fmt"
	"slices"

	sdktemporal "go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider/internal/process"
	"github.com/streambed/streambed/provider/internal/runstate"
	"github.com/streambed/streambed/web/chat"
)

var chatTurns = NewTopic[string](chat.TurnsTopic)

// Chat returns the conversation of the newest workflow with this id, for packages aisdk and agui to serve.
func (p *Provider) Chat(workflowID string) chat.Conversation {
	return chat.Conversation{Store: p.process.Store, Name: process.WorkflowStream("", workflowID, ""), Provider: webProvider{p}}
}

// Reply begins the reply to a turn, calls write, and ends the reply with [Topic.Finish]. Write
// publishes to the topic that it is given, and runs activities that produce on that topic.
//
// Clients are told that the reply is complete if write returns nil, stopped if it returns a
// cancellation, and failed otherwise. They never get the error's text. Reply returns the error.
// If the run returns or continues as new first, that ends the reply in the same way, but never as complete.
func Reply(ctx workflow.Context, turn chat.Turn, write func(reply Topic[chat.Part]) error) error {
	if turn.ID == "" {
		return fmt.Errorf("%w: a turn needs an ID, which names its reply's topic", streambed.ErrInvalid)
	}
	reply := NewTopic[chat.Part](turn.Topic())
	r, err := reply.writable(ctx)
	if err != nil {
		return err
	}
	open := openRepliesOf(r)
	if r.Finished(reply.Name()) || slices.Contains(open.topics, reply) {
		return fmt.Errorf("%w: turn %q already has a reply; make the turn's ID the update's UpdateID, so that a repeated request joins it", streambed.ErrInvalid, turn.ID)
	}
	if err := reply.Publish(ctx, chat.Part{Turn: &turn}); err != nil {
		return err
	}
	open.topics = append(open.topics, reply)
	if err = chatTurns.Publish(ctx, turn.ID); err == nil {
		err = write(reply)
	}
	open.topics = slices.DeleteFunc(open.topics, func(t Topic[chat.Part]) bool { return t == reply })
	if endErr := endReply(ctx, reply, outcomeOf(err, streambed.Completed)); endErr != nil {
		return errors.Join(err, endErr)
	}
	return err
}

func outcomeOf(err error, ifNil streambed.Outcome) streambed.Outcome {
	switch {
	case err == nil:
		return ifNil
	case sdktemporal.IsCanceledError(err):
		return streambed.Canceled
	}
	return streambed.Failed
}

// endReply writes the Finish even if the outcome is refused, since readers wait for that.
func endReply(ctx workflow.Context, reply Topic[chat.Part], outcome streambed.Outcome) error {
	if runstate.Of(ctx).Finished(reply.Name()) {
		return nil
	}
	return errors.Join(reply.Publish(ctx, chat.Part{Outcome: outcome}), reply.Finish(ctx))
}

// openReplies are those that a run has begun and not ended.
type openReplies struct{ topics []Topic[chat.Part] }

func openRepliesOf(r *runstate.Run) *openReplies {
	if r.Replies == nil {
		r.Replies = new(openReplies)
	}
	return r.Replies.(*openReplies)
}

// Returned ends the replies. After continue-as-new the stream stays open, so nothing else would tell their readers.
func (o *openReplies) Returned(ctx workflow.Context, err error) {
	for _, reply := range o.topics {
		if err := endReply(ctx, reply, outcomeOf(err, streambed.Ended)); err != nil {
			workflow.GetLogger(ctx).Error("streambed: the workflow returned during a reply, which cannot be ended", "Topic", reply.Name(), "Error", err)
		}
	}
}
