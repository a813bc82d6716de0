package agui

import (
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

// A Request is a RunAgentInput.
type Request struct {
	// Turn is what is new in it. Its ID is random: a client may use a runId twice, and would be given the earlier reply.
	Turn chat.Turn
	// Body is all of it, with the runId, the earlier messages, the client's tools, its state and its forwardedProps.
	Body json.RawMessage

	runID string
	// input is what the client had when it asked, which a snapshot must not take away.
	input *transcript
}

// ReadRequest reads what a client has posted, up to 16 MiB. If it returns an error, it has answered the request.
func ReadRequest(w http.ResponseWriter, r *http.Request) (*Request, error) {
	req := new(Request)
	if err := reply.ReadRequest(w, r, req.parse); err != nil {
		return nil, err
	}
	return req, nil
}

type postedMessage struct {
	ID         string          `json:"id"`
	Role       string          `json:"role"`
	Content    json.RawMessage `json:"content"`
	ToolCallID string          `json:"toolCallId"`
	Error      string          `json:"error"`
	ToolCalls  []struct {
		ID string `json:"id"`
	} `json:"toolCalls"`
}

type resumeEntry struct {
	InterruptID string          `json:"interruptId"`
	Status      string          `json:"status"`
	Payload     json.RawMessage `json:"payload"`
}

func (req *Request) parse(body []byte) (chat.Turn, error) {
	var posted struct {
		ThreadID string            `json:"threadId"`
		RunID    string            `json:"runId"`
		Messages []json.RawMessage `json:"messages"`
		State    json.RawMessage   `json:"state"`
		Resume   []resumeEntry     `json:"resume"`
	}
	if err := json.Unmarshal(body, &posted); err != nil {
		return chat.Turn{}, fmt.Errorf("the request is not a RunAgentInput: %w", err)
	}
	if posted.ThreadID == "" {
		return chat.Turn{}, errors.New(`the request has no "threadId"`)
	}
	req.Body, req.runID = body, posted.RunID
	req.Turn = chat.Turn{ID: uuid.NewString(), ChatID: posted.ThreadID}
	req.input = newTranscript()
	req.input.initialState = posted.State
	for i, raw := range posted.Messages {
		if err := req.readMessage(raw); err != nil {
			return chat.Turn{}, fmt.Errorf("message %d of the request: %w", i+1, err)
		}
	}
	for _, entry := range posted.Resume {
		approval, err := entry.approval()
		if err != nil {
			return chat.Turn{}, err
		}
		req.Turn.Approvals = append(req.Turn.Approvals, approval)
	}
	return req.Turn, nil
}

// readMessage takes the next message. What is new is what follows the assistant's last.
func (req *Request) readMessage(raw json.RawMessage) (err error) {
	var posted postedMessage
	if err := json.Unmarshal(raw, &posted); err != nil {
		return err
	}
	if posted.ID == "" {
		return errors.New(`it has no "id"`)
	}
	req.input.messages = append(req.input.messages, raw)
	switch turn := &req.Turn; posted.Role {
	case "assistant":
		turn.Message, turn.Results = nil, nil
		for _, call := range posted.ToolCalls {
			req.input.calls[call.ID] = nil
		}
	case "user":
		turn.Message, err = userMessage(&posted)
	case "tool":
		// The client sends back the server's own results too.
		if !strings.HasPrefix(posted.ID, reply.IDPrefix) {
			turn.Results = append(turn.Results, chat.ToolResult{CallID: posted.ToolCallID, Output: posted.Content, Error: posted.Error})
		}
	}
	return err
}

func userMessage(posted *postedMessage) (*chat.Message, error) {
	message := &chat.Message{ID: posted.ID}
	if json.Unmarshal(posted.Content, &message.Text) == nil {
		return message, nil
	}
	var parts []struct {
		Type   string `json:"type"`
		Text   string `json:"text"`
		Source struct {
			Type     string `json:"type"`
			Value    string `json:"value"`
			MimeType string `json:"mimeType"`
		} `json:"source"`
	}
	if err := json.Unmarshal(posted.Content, &parts); err != nil {
		return nil, errors.New(`its "content" is neither a string nor an array of parts`)
	}
	var texts []string
	for _, part := range parts {
		switch source := part.Source; {
		case part.Type == "text":
			texts = append(texts, part.Text)
		case source.Type == "data":
			message.Files = append(message.Files, chat.File{URL: "data:" + source.MimeType + ";base64," + source.Value, MediaType: source.MimeType})
		default:
			message.Files = append(message.Files, chat.File{URL: source.Value, MediaType: source.MimeType})
		}
	}
	message.Text = strings.Join(texts, "\n")
	return message, nil
}

// approval takes anything but a plain yes for a no. Request.Body has the answers to other kinds of interrupt.
func (entry *resumeEntry) approval() (chat.Approval, error) {
	if entry.InterruptID == "" || !slices.Contains([]string{"resolved", "cancelled"}, entry.Status) {
		return chat.Approval{}, errors.New(`each entry of "resume" needs an "interruptId", and a "status" of resolved or cancelled`)
	}
	var answer struct {
		Approved bool   `json:"approved"`
		Reason   string `json:"reason"`
	}
	approved := json.Unmarshal(entry.Payload, &answer) == nil && answer.Approved && entry.Status == "resolved"
	return chat.Approval{CallID: entry.InterruptID, Approved: approved, Reason: answer.Reason}, nil
}

// inputOf returns the messages that a client added for a turn.
func inputOf(turn *chat.Turn) *transcript {
	t := newTranscript()
	for i := range turn.Results {
		result := &turn.Results[i]
		id := fmt.Sprintf("%s%s-result-%d", reply.IDPrefix, turn.ID, i)
		t.addMessage(reply.Event{"id": id, "role": "tool", "toolCallId": result.CallID, "content": contentOf(result)}.With("error", result.Error))
	}
	if said := turn.Message; said != nil {
		t.addMessage(reply.Event{"id": said.ID, "role": "user", "content": userContent(said)})
	}
	return t
}

func userContent(said *chat.Message) any {
	if len(said.Files) == 0 {
		return said.Text
	}
	var parts []reply.Event
	if said.Text != "" {
		parts = append(parts, reply.Event{"type": "text", "text": said.Text})
	}
	for _, file := range said.Files {
		kind, _, _ := strings.Cut(file.MediaType, "/")
		if !slices.Contains([]string{"image", "audio", "video"}, kind) {
			kind = "document"
		}
		parts = append(parts, reply.Event{"type": kind, "source": reply.Event{"type": "url", "value": file.URL}.With("mimeType", file.MediaType)})
	}
	return parts
}
