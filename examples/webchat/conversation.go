package main

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed/provider"
	"github.com/streambed/streambed/web/chat"
)

const (
	taskQueue, turnUpdate, stopSignal = "webchat", "turn", "stop"
	// maxSteps ends a reply whose model keeps calling tools.
	maxSteps = 8
)

// State is what the model must be told of a conversation. What the user sees is in the stream.
type State struct {
	Messages []Message
	// Pending are the calls that have no result yet.
	Pending []chat.ToolCall
}

// A Message is the user's, the model's, or a tool's result.
type Message struct {
	Role, Text string
	// ID is that of a user's message, or of the call that a result is for.
	ID    string
	Calls []chat.ToolCall
}

type conversation struct {
	State
	// replies counts those that have not ended, and writing is held by the one that may change the state.
	replies int
	writing workflow.Mutex
	// stop cancels the newest reply.
	stop workflow.CancelFunc
}

// Conversation is the workflow. Each turn is an update.
func Conversation(ctx workflow.Context, state State) error {
	c := &conversation{State: state, writing: workflow.NewMutex(ctx), stop: func() {}}
	if err := workflow.SetUpdateHandlerWithOptions(ctx, turnUpdate, c.takeTurn, workflow.UpdateHandlerOptions{Validator: c.checkTurn}); err != nil {
		return err
	}
	workflow.Go(ctx, func(ctx workflow.Context) {
		for stops := workflow.GetSignalChannel(ctx, stopSignal); stops.Receive(ctx, nil); {
			c.stop()
		}
	})
	err := workflow.Await(ctx, func() bool {
		return workflow.GetInfo(ctx).GetContinueAsNewSuggested() && c.replies == 0
	})
	if err != nil {
		return err
	}
	return workflow.NewContinueAsNewError(ctx, Conversation, c.State)
}

// checkTurn refuses an answer that another tab has already given. It would stop the approved call, or deny a later one.
func (c *conversation) checkTurn(turn chat.Turn) error {
	if turn.Message == nil && (c.replies > 0 || !slices.ContainsFunc(turn.Approvals, c.isAwaited)) {
		return errors.New("no call awaits this answer")
	}
	return nil
}

func (c *conversation) isAwaited(approval chat.Approval) bool {
	return slices.ContainsFunc(c.Pending, func(call chat.ToolCall) bool { return call.ID == approval.CallID })
}

// takeTurn begins a reply, and does not wait for it. A turn that comes during a reply, as from another tab, stops that one.
func (c *conversation) takeTurn(ctx workflow.Context, turn chat.Turn) error {
	c.stop()
	ctx, c.stop = workflow.WithCancel(withOptions(ctx))
	c.replies++
	workflow.Go(ctx, func(ctx workflow.Context) {
		err := provider.Reply(ctx, turn, func(reply provider.Topic[chat.Part]) error { return c.write(ctx, turn, reply) })
		if err != nil && !temporal.IsCanceledError(err) {
			workflow.GetLogger(ctx).Error("A reply failed", "Error", err)
		}
		c.replies--
	})
	return nil
}

func (c *conversation) write(ctx workflow.Context, turn chat.Turn, reply provider.Topic[chat.Part]) error {
	if err := c.writing.Lock(ctx); err != nil {
		return err
	}
	defer c.writing.Unlock()
	err := c.answer(ctx, turn, reply)
	if temporal.IsCanceledError(err) {
		// The page shows this, in every tab and after a reload.
		return cmp.Or(reply.Publish(ctx, chat.Part{Data: &chat.Data{Name: "stopped"}}), err)
	}
	return err
}

func withOptions(ctx workflow.Context) workflow.Context {
	return workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		StartToCloseTimeout: 10 * time.Minute,
		HeartbeatTimeout:    3 * time.Second, // This is how Temporal notices a dead worker.
		RetryPolicy:         &temporal.RetryPolicy{InitialInterval: 200 * time.Millisecond, MaximumAttempts: 5},
	})
}

// answer goes between the model and its tools, until the model is done or needs an approval.
func (c *conversation) answer(ctx workflow.Context, turn chat.Turn, reply provider.Topic[chat.Part]) error {
	if err := c.settlePending(ctx, turn.Approvals, reply); err != nil {
		return err
	}
	if turn.Message != nil {
		c.addUserMessage(turn.Message)
	}
	for range maxSteps {
		var said Message
		if err := workflow.ExecuteActivity(ctx, Generate, reply.Name(), c.Messages).Get(ctx, &said); err != nil {
			return err
		}
		c.Messages, c.Pending = append(c.Messages, said), slices.Clone(said.Calls)
		// Calls are shown once the model has finished, since a retry may make others.
		for _, call := range said.Calls {
			if err := c.startCall(ctx, call, reply); err != nil {
				return err
			}
		}
		if len(said.Calls) == 0 || len(c.Pending) > 0 {
			return nil
		}
	}
	return reply.Publish(ctx, chat.Part{Error: "The model called too many tools."})
}

// addUserMessage forgets what followed the message, if it is an edit or a request for another reply.
func (c *conversation) addUserMessage(message *chat.Message) {
	if at := slices.IndexFunc(c.Messages, func(m Message) bool { return m.Role == "user" && m.ID == message.ID }); at >= 0 {
		c.Messages = c.Messages[:at]
	}
	c.Messages = append(c.Messages, Message{Role: "user", ID: message.ID, Text: message.Text})
}

func (c *conversation) startCall(ctx workflow.Context, call chat.ToolCall, reply provider.Topic[chat.Part]) error {
	if err := reply.Publish(ctx, chat.Part{ToolCall: &call}); err != nil {
		return err
	}
	if question := tools[call.Name].question; question != "" {
		return reply.Publish(ctx, chat.Part{ApprovalRequest: &chat.ApprovalRequest{CallID: call.ID, Prompt: question}})
	}
	return c.runCall(ctx, call, reply)
}

// settlePending runs the calls that the user has approved. The model must have a result for the others too.
func (c *conversation) settlePending(ctx workflow.Context, approvals []chat.Approval, reply provider.Topic[chat.Part]) error {
	for _, call := range slices.Clone(c.Pending) {
		if !slices.ContainsFunc(approvals, func(a chat.Approval) bool { return a.CallID == call.ID && a.Approved }) {
			c.addResult(call, notAllowed)
		} else if err := c.runCall(ctx, call, reply); err != nil {
			return err
		}
	}
	return nil
}

func (c *conversation) runCall(ctx workflow.Context, call chat.ToolCall, reply provider.Topic[chat.Part]) error {
	output := "It is not known whether the tool ran."
	err := workflow.ExecuteActivity(ctx, RunTool, call).Get(ctx, &output)
	c.addResult(call, output)
	if err != nil {
		return err
	}
	return reply.Publish(ctx, chat.Part{ToolResult: &chat.ToolResult{CallID: call.ID, Output: output}})
}

func (c *conversation) addResult(call chat.ToolCall, text string) {
	c.Messages = append(c.Messages, Message{Role: "tool", ID: call.ID, Text: text})
	c.Pending = slices.DeleteFunc(c.Pending, func(pending chat.ToolCall) bool { return pending.ID == call.ID })
}
