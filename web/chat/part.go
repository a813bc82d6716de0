package chat

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/streambed/streambed"
)

// A Part is one record of a reply. If it has several fields set, they count in their order here.
//
// In JSON, a Part with only Text is a string and one with a Chunk is that chunk. So a
// topic of strings, or of a protocol's chunks, is a topic of Parts too.
type Part struct {
	// Reasoning and Text each continue the last of their kind from the same producer.
	Reasoning       string           `json:"reasoning,omitempty"`
	Text            string           `json:"text,omitempty"`
	ToolCall        *ToolCall        `json:"toolCall,omitempty"`
	ApprovalRequest *ApprovalRequest `json:"approvalRequest,omitempty"`
	ToolResult      *ToolResult      `json:"toolResult,omitempty"`
	Data            *Data            `json:"data,omitempty"`
	// Error, unless a retry takes it back, makes the reply fail when it ends. The user sees this text.
	Error string `json:"error,omitempty"`

	// Chunk is a UI message chunk of the AI SDK, or an event of AG-UI. Only that protocol's clients get it. It goes with no other field.
	Chunk json.RawMessage `json:"-"`

	// Turn begins a reply, and Outcome says how it ended. provider.Reply writes both.
	Turn    *Turn             `json:"turn,omitempty"`
	Outcome streambed.Outcome `json:"outcome,omitempty"`
}

// A ToolCall says that the model has called a tool.
type ToolCall struct {
	ID    string          `json:"id"`
	Name  string          `json:"name"`
	Input json.RawMessage `json:"input,omitempty"`
	// Client says that the client is to run the tool. The result then comes in the next [Turn].
	Client bool `json:"client,omitempty"`
}

// An ApprovalRequest asks the user whether a call may run. End the reply after it: the answer comes in the next [Turn].
type ApprovalRequest struct {
	CallID string `json:"callId"`
	// Prompt is shown to the user.
	Prompt string `json:"prompt,omitempty"`
}

// A ToolResult is the result of a call, in this reply or in one that this continues. A later one replaces it.
type ToolResult struct {
	CallID string `json:"callId"`
	Output any    `json:"output,omitempty"`
	// Error, if set, says that the tool failed. The user sees this text.
	Error string `json:"error,omitempty"`
}

// Data is a value of the application's own, such as a progress report or a card to show.
type Data struct {
	Name  string `json:"name"`
	Value any    `json:"value"`
	// ID, if set, makes this replace the reply's earlier Data with the same Name and ID.
	ID string `json:"id,omitempty"`
	// Transient data is given to the client's callback, and does not stay in its messages.
	Transient bool `json:"transient,omitempty"`
}

// partFields is a Part without its methods.
type partFields Part

// MarshalJSON refuses a Part that no client could show.
func (p Part) MarshalJSON() ([]byte, error) {
	switch {
	case p.Chunk != nil && !isChunk(p.Chunk):
		return nil, errors.New(`a chat.Part's Chunk must be a JSON object with a "type"`)
	case p.Chunk != nil && !reflect.DeepEqual(p, Part{Chunk: p.Chunk}):
		return nil, errors.New("a chat.Part with a Chunk can have no other field")
	case p.Chunk != nil:
		return p.Chunk, nil
	case reflect.DeepEqual(p, Part{Text: p.Text}):
		return json.Marshal(p.Text)
	}
	if err := p.validate(); err != nil {
		return nil, err
	}
	return json.Marshal(partFields(p))
}

// UnmarshalJSON takes a string, a protocol's chunk, or an object of a Part's fields.
func (p *Part) UnmarshalJSON(data []byte) error {
	// Nearly every record is a token.
	if text, err := jsontext.AppendUnquote(nil, data); err == nil {
		*p = Part{Text: string(text)}
		return nil
	}
	*p = Part{}
	if bytes.HasPrefix(data, []byte(`"`)) {
		return json.Unmarshal(data, &p.Text)
	}
	if isChunk(data) {
		p.Chunk = bytes.Clone(data)
		return nil
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	decoder.DisallowUnknownFields()
	if err := decoder.Decode((*partFields)(p)); err != nil {
		return fmt.Errorf(`the value is not a string, a chunk with a "type", or a chat.Part: %w`, err)
	}
	return p.validate()
}

func isChunk(data []byte) bool {
	var chunk struct {
		Type string `json:"type"`
	}
	return json.Unmarshal(data, &chunk) == nil && chunk.Type != ""
}

func (p *Part) validate() error {
	switch {
	case p.ToolCall != nil && (p.ToolCall.ID == "" || p.ToolCall.Name == ""):
		return errors.New("a chat.ToolCall needs an ID and a Name")
	case p.ApprovalRequest != nil && p.ApprovalRequest.CallID == "":
		return errors.New("a chat.ApprovalRequest needs a CallID")
	case p.ToolResult != nil && p.ToolResult.CallID == "":
		return errors.New("a chat.ToolResult needs a CallID")
	case p.Data != nil && p.Data.Name == "":
		return errors.New("a chat.Data needs a Name")
	}
	return p.Outcome.Validate()
}
