package aisdk

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/streambed/streambed/web/chat"
	"github.com/streambed/streambed/web/internal/reply"
)

// A Request is what useChat has posted.
type Request struct {
	// Turn is what is new in it. Its ID is random.
	Turn chat.Turn
	// Body is all of it, with the client's earlier messages and any fields that the page has added.
	Body json.RawMessage

	// continued is the id of the assistant's message that the reply adds to, if any, and calls are that message's.
	continued string
	calls     calls
}

// ReadRequest reads what useChat has posted, up to 16 MiB. If it returns an error, it has answered the request.
func ReadRequest(w http.ResponseWriter, r *http.Request) (*Request, error) {
	req := new(Request)
	if err := reply.ReadRequest(w, r, req.parse); err != nil {
		return nil, err
	}
	return req, nil
}

type postedMessage struct {
	ID    string `json:"id"`
	Role  string `json:"role"`
	Parts []struct {
		Type string `json:"type"`
		Text string `json:"text"`

		URL       string `json:"url"`
		MediaType string `json:"mediaType"`
		Filename  string `json:"filename"`

		ToolCallID       string          `json:"toolCallId"`
		State            string          `json:"state"`
		ProviderExecuted bool            `json:"providerExecuted"`
		Output           json.RawMessage `json:"output"`
		ErrorText        string          `json:"errorText"`
		Approval         struct {
			ID       string `json:"id"`
			Approved bool   `json:"approved"`
			Reason   string `json:"reason"`
		} `json:"approval"`
	} `json:"parts"`
}

func (req *Request) parse(body []byte) (chat.Turn, error) {
	var posted struct {
		ID        string            `json:"id"`
		MessageID string            `json:"messageId"`
		Messages  []json.RawMessage `json:"messages"`
	}
	if err := json.Unmarshal(body, &posted); err != nil {
		return chat.Turn{}, fmt.Errorf("the request is not useChat's: %w", err)
	}
	message, err := findMessage(posted.Messages, posted.MessageID)
	if err != nil {
		return chat.Turn{}, err
	}
	req.Body, req.Turn = body, chat.Turn{ID: uuid.NewString(), ChatID: posted.ID}
	switch message.Role {
	case "user":
		req.readUser(&message)
	case "assistant":
		req.readAnswers(&message)
	default:
		err = fmt.Errorf("the last message has the role %.40q, not user or assistant", message.Role)
	}
	return req.Turn, err
}

// findMessage returns the message with an id, or else the last. An approval can be of an earlier one.
func findMessage(messages []json.RawMessage, id string) (message postedMessage, _ error) {
	if len(messages) == 0 {
		return message, errors.New(`the request has no "messages"`)
	}
	found := messages[len(messages)-1]
	for _, raw := range slices.Backward(messages) {
		var head struct {
			ID string `json:"id"`
		}
		if id != "" && json.Unmarshal(raw, &head) == nil && head.ID == id {
			found = raw
			break
		}
	}
	if err := json.Unmarshal(found, &message); err != nil {
		return message, fmt.Errorf("the request's message is not useChat's: %w", err)
	}
	return message, nil
}

func (req *Request) readUser(posted *postedMessage) {
	message := &chat.Message{ID: cmp.Or(posted.ID, uuid.NewString())}
	var texts []string
	for _, part := range posted.Parts {
		switch part.Type {
		case "text":
			texts = append(texts, part.Text)
		case "file":
			message.Files = append(message.Files, chat.File{URL: part.URL, MediaType: part.MediaType, Name: part.Filename})
		}
	}
	message.Text = strings.Join(texts, "\n")
	req.Turn.Message = message
}

// readAnswers takes what the client has added to the last step of an assistant's message.
func (req *Request) readAnswers(posted *postedMessage) {
	req.continued, req.calls = posted.ID, calls{}
	turn := &req.Turn
	for _, part := range posted.Parts {
		if part.Type == "step-start" {
			turn.Approvals, turn.Results = nil, nil
		}
		if part.ToolCallID == "" {
			continue
		}
		answered := part.State == "output-available" || part.State == "output-error"
		req.calls[part.ToolCallID] = call{approvalID: part.Approval.ID, settled: answered || part.State == "output-denied"}
		switch {
		case part.State == "approval-responded":
			turn.Approvals = append(turn.Approvals, chat.Approval{CallID: part.ToolCallID, Approved: part.Approval.Approved, Reason: part.Approval.Reason})
		case answered && !part.ProviderExecuted:
			turn.Results = append(turn.Results, chat.ToolResult{CallID: part.ToolCallID, Output: part.Output, Error: part.ErrorText})
		}
	}
}
