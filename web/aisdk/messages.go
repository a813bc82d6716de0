package aisdk

import (
	"cmp"
	"maps"
	"strings"

	"github.com/streambed/streambed/web/chat"
	"github.com/streambed/streambed/web/internal/reply"
)

// A message is a UIMessage, as the client would have made it from the chunks.
type message struct {
	ID       string         `json:"id"`
	Role     string         `json:"role"`
	Metadata map[string]any `json:"metadata,omitempty"`
	Parts    []reply.Event  `json:"parts"`

	// named has the parts that a later chunk can change.
	named map[partKey]reply.Event
}

type partKey struct{ kind, id string }

// messagesOf returns the messages of a conversation's turns and replies.
func messagesOf(folds []*reply.Fold) []*message {
	messages := []*message{}
	var e *encoder
	for i, fold := range folds {
		said := fold.Turn().Message
		if said != nil {
			messages = append(messages, userMessage(said))
		}
		if said != nil || e == nil {
			answer := &message{ID: fold.TurnID(), Role: "assistant", named: map[partKey]reply.Event{}}
			messages = append(messages, answer)
			e = newEncoder(answer.apply, nil)
		}
		if fold.Ended() || i < len(folds)-1 {
			e.addEnded(fold)
		} else {
			e.startStep()
			fold.Update(e)
		}
	}
	return messages
}

func userMessage(said *chat.Message) *message {
	m := &message{ID: said.ID, Role: "user"}
	for _, file := range said.Files {
		m.Parts = append(m.Parts, reply.Event{"type": "file", "url": file.URL, "mediaType": file.MediaType}.With("filename", file.Name))
	}
	if said.Text != "" || len(m.Parts) == 0 {
		m.Parts = append(m.Parts, reply.Event{"type": "text", "text": said.Text})
	}
	return m
}

// apply takes a chunk that an encoder has sent.
func (m *message) apply(chunk reply.Event) {
	switch kind, action, _ := strings.Cut(chunk.Type(), "-"); {
	case chunk.Type() == "start-step":
		m.Parts = append(m.Parts, reply.Event{"type": "step-start"})
	case chunk.Type() == "finish-step", chunk["transient"] == true:
	case chunk.Type() == "message-metadata":
		if more, ok := chunk["messageMetadata"].(map[string]any); ok {
			m.Metadata = merged(m.Metadata, more)
		}
	case isOfText(chunk):
		m.applyText(partKey{kind, chunk.Get("id")}, action, chunk)
	case kind == "tool":
		m.applyTool(action, chunk)
	case kind == "data" && chunk.Get("id") != "":
		key := partKey{chunk.Type(), chunk.Get("id")}
		if m.named[key] == nil {
			m.add(key, maps.Clone(chunk))
		}
		m.named[key].Copy(chunk, "data")
	default:
		// A file, a source and the like are the same as a chunk and as a part.
		m.Parts = append(m.Parts, chunk)
	}
}

func (m *message) add(key partKey, part reply.Event) {
	m.Parts, m.named[key] = append(m.Parts, part), part
}

// merged returns an object with the members of both, at every depth. Those of more win.
func merged(base, more map[string]any) map[string]any {
	all := map[string]any{}
	maps.Copy(all, base)
	for name, value := range more {
		before, wasObject := all[name].(map[string]any)
		if object, isObject := value.(map[string]any); wasObject && isObject {
			value = merged(before, object)
		}
		all[name] = value
	}
	return all
}

func (m *message) applyText(key partKey, action string, chunk reply.Event) {
	if action == "start" {
		m.add(key, reply.Event{"type": key.kind, "text": "", "state": "streaming"})
	}
	part := m.named[key]
	if part == nil {
		return
	}
	if key.kind == "reasoning" {
		part["id"] = key.id
	}
	part.Copy(chunk, "providerMetadata", "citations").Append("text", chunk.Get("delta"))
	if action == "end" {
		part["state"] = "done"
	}
}

// toolStates has the state that each chunk leaves a call in, if that is not named as the chunk is.
var toolStates = map[string]string{
	"input-start": "input-streaming", "input-delta": "input-streaming", "input-error": "output-error",
	"approval-request": "approval-requested", "approval-response": "approval-responded",
}

func (m *message) applyTool(action string, chunk reply.Event) {
	key := partKey{"tool", chunk.Get("toolCallId")}
	if action == "approval-response" {
		key = partKey{"approval", chunk.Get("approvalId")}
	}
	if name := chunk.Get("toolName"); name != "" && m.named[key].Get("state") != "input-streaming" {
		if chunk["dynamic"] == true {
			m.add(key, reply.Event{"type": "dynamic-tool", "toolName": name})
		} else {
			m.add(key, reply.Event{"type": "tool-" + name})
		}
	}
	part := m.named[key]
	if part == nil {
		return
	}
	part["state"] = cmp.Or(toolStates[action], action)
	for _, replaced := range []string{"output", "errorText", "preliminary"} {
		delete(part, replaced)
	}
	part.Copy(chunk, "toolCallId", "input", "output", "errorText", "preliminary", "providerExecuted", "title", "toolMetadata")
	switch action {
	case "approval-request":
		part["approval"] = reply.Event{"id": chunk["approvalId"]}.With("requestReason", chunk.Get("reason"))
		m.named[partKey{"approval", chunk.Get("approvalId")}] = part
	case "approval-response":
		part["approval"].(reply.Event).Copy(chunk, "approved", "reason")
	}
}
