package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	"go.temporal.io/sdk/activity"

	"github.com/streambed/streambed/provider"
	"github.com/streambed/streambed/web/chat"
)

// Generate is the activity that asks the model. It streams the text to the reply's topic, and returns the whole message.
// If it is retried, readers are told to drop what it had sent.
func Generate(ctx context.Context, topic string, messages []Message) (Message, error) {
	tokens, err := provider.NewTopic[string](topic).Producer(ctx)
	if err != nil {
		return Message{}, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go heartbeat(ctx)

	// The client takes its address and key from the environment. Retrying is left to Temporal.
	model := openai.NewClient(option.WithMaxRetries(0))
	stream := model.Chat.Completions.NewStreaming(ctx, request(messages))
	defer func() { _ = stream.Close() }()
	var whole openai.ChatCompletionAccumulator
	for stream.Next() {
		chunk := stream.Current()
		if !whole.AddChunk(chunk) {
			return Message{}, errors.New("the model's chunks do not fit together")
		}
		if len(chunk.Choices) == 0 {
			continue
		}
		// Send does not wait for the disk. It fails once the user has stopped the reply.
		if err := tokens.Send(ctx, chunk.Choices[0].Delta.Content); err != nil {
			return Message{}, err
		}
	}
	if err := stream.Err(); err != nil {
		return Message{}, err
	}
	if len(whole.Choices) == 0 || whole.Choices[0].FinishReason == "" {
		return Message{}, errors.New("the model hung up before it had finished")
	}
	said, err := messageOf(whole.Choices[0].Message)
	if err != nil {
		return Message{}, err
	}
	return said, tokens.Finish(ctx)
}

// heartbeat does not go by tokens, since a model may think for long before its first.
func heartbeat(ctx context.Context) {
	for ticks := time.Tick(time.Second / 2); ctx.Err() == nil; <-ticks {
		activity.RecordHeartbeat(ctx)
	}
}

func request(messages []Message) openai.ChatCompletionNewParams {
	params := openai.ChatCompletionNewParams{Model: cmp.Or(os.Getenv("OPENAI_MODEL"), openai.ChatModelGPT5_4Mini), Tools: toolDefinitions()}
	params.Messages = append(params.Messages, openai.SystemMessage("Answer in plain text, with no Markdown."))
	for _, m := range messages {
		params.Messages = append(params.Messages, m.param())
	}
	return params
}

func (m Message) param() openai.ChatCompletionMessageParamUnion {
	switch m.Role {
	case "user":
		return openai.UserMessage(m.Text)
	case "tool":
		return openai.ToolMessage(m.Text, m.ID)
	}
	param := openai.AssistantMessage(m.Text)
	for _, call := range m.Calls {
		function := openai.ChatCompletionMessageFunctionToolCallFunctionParam{Name: call.Name, Arguments: string(call.Input)}
		param.OfAssistant.ToolCalls = append(param.OfAssistant.ToolCalls, openai.ChatCompletionMessageToolCallUnionParam{
			OfFunction: &openai.ChatCompletionMessageFunctionToolCallParam{ID: call.ID, Function: function},
		})
	}
	return param
}

func messageOf(said openai.ChatCompletionMessage) (Message, error) {
	message := Message{Role: "assistant", Text: said.Content}
	for _, call := range said.ToolCalls {
		input := json.RawMessage(cmp.Or(call.Function.Arguments, "{}"))
		if !json.Valid(input) {
			return Message{}, fmt.Errorf("the model's arguments for %q are not JSON", call.Function.Name)
		}
		message.Calls = append(message.Calls, chat.ToolCall{ID: call.ID, Name: call.Function.Name, Input: input})
	}
	return message, nil
}
