package agui

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/streambed/streambed/web/internal/reply"
)

// A span is something that one event opens and another must close before the run can finish.
type span struct {
	// idMember names the member that both events have.
	idMember, closer string
}

// spans are by the types of their openers.
var spans = map[string]span{
	"TEXT_MESSAGE_START":      {"messageId", "TEXT_MESSAGE_END"},
	"REASONING_START":         {"messageId", "REASONING_END"},
	"REASONING_MESSAGE_START": {"messageId", "REASONING_MESSAGE_END"},
	"TOOL_CALL_START":         {"toolCallId", "TOOL_CALL_END"},
	"STEP_STARTED":            {"stepName", "STEP_FINISHED"},
}

// openers has the type of the event that must be open for each of these.
var openers = map[string]string{
	"TEXT_MESSAGE_CONTENT": "TEXT_MESSAGE_START", "TEXT_MESSAGE_END": "TEXT_MESSAGE_START",
	"REASONING_MESSAGE_CONTENT": "REASONING_MESSAGE_START", "REASONING_MESSAGE_END": "REASONING_MESSAGE_START",
	"TOOL_CALL_ARGS": "TOOL_CALL_START", "TOOL_CALL_END": "TOOL_CALL_START",
	"REASONING_END": "REASONING_START", "STEP_FINISHED": "STEP_STARTED",
}

func closerOf(opener reply.Event) reply.Event {
	s := spans[opener.Type()]
	return reply.Event{"type": s.closer}.Copy(opener, s.idMember, "subagentRunId")
}

// A transcript is what some events have done to a client, which a snapshot must be able to say again.
type transcript struct {
	// messages are Events, or else JSON as the client posted it.
	messages []any
	byID     map[string]reply.Event
	// replaces says that a producer's own snapshot has replaced all earlier messages.
	replaces bool
	// calls has each call's function, or nil if the client posted it.
	calls map[string]reply.Event
	// results has the id of each answered call's message.
	results map[string]string
	// open has the openers of the spans that have not closed.
	open []reply.Event

	// initialState is the client's, and state has the events that have changed it.
	initialState json.RawMessage
	state        []reply.Event
	// patches has the deltas that each activity message has had since its last snapshot.
	patches map[string][]reply.Event
}

func newTranscript() *transcript {
	return &transcript{byID: map[string]reply.Event{}, calls: map[string]reply.Event{}, results: map[string]string{}, patches: map[string][]reply.Event{}}
}

// findOpen returns the index of the open span, with an opener of this type, that an event is of, or -1.
func (t *transcript) findOpen(openerType string, event reply.Event) int {
	member := spans[openerType].idMember
	return slices.IndexFunc(t.open, func(opener reply.Event) bool {
		sameOwner := openerType != "STEP_STARTED" || opener.Get("subagentRunId") == event.Get("subagentRunId")
		return opener.Type() == openerType && opener.Get(member) == event.Get(member) && sameOwner
	})
}

// apply takes an event, or reports false if the client would refuse it.
func (t *transcript) apply(event reply.Event) bool {
	if _, opens := spans[event.Type()]; opens {
		if t.findOpen(event.Type(), event) >= 0 {
			return false
		}
		t.open = append(t.open, event)
	}
	if openerType, ok := openers[event.Type()]; ok {
		at := t.findOpen(openerType, event)
		if at < 0 {
			return false
		}
		if event.Type() == spans[openerType].closer {
			t.open = slices.Delete(t.open, at, at+1)
		}
	}
	t.record(event)
	return true
}

func (t *transcript) record(event reply.Event) {
	switch id := event.Get("messageId"); event.Type() {
	case "TEXT_MESSAGE_START":
		t.message(id, cmp.Or(event.Get("role"), "assistant"), event).Copy(event, "name").Append("content", "")
	case "REASONING_MESSAGE_START":
		t.message(id, "reasoning", event).Append("content", "")
	case "TEXT_MESSAGE_CONTENT", "REASONING_MESSAGE_CONTENT":
		t.message(id, "assistant", event).Append("content", event.Get("delta"))
	case "REASONING_ENCRYPTED_VALUE":
		if message := t.byID[event.Get("entityId")]; message != nil {
			message.Copy(event, "encryptedValue")
		}
	case "TOOL_CALL_START":
		t.addCall(event)
	case "TOOL_CALL_ARGS":
		t.calls[event.Get("toolCallId")].Append("arguments", event.Get("delta"))
	case "TOOL_CALL_RESULT":
		t.message(id, "tool", event).Copy(event, "toolCallId", "content")
		t.results[event.Get("toolCallId")] = id
	case "ACTIVITY_SNAPSHOT":
		if t.byID[id] == nil || event["replace"] != false {
			t.message(id, "activity", event).Copy(event, "activityType", "content")
			delete(t.patches, id)
		}
	case "ACTIVITY_DELTA":
		t.patches[id] = append(t.patches[id], event)
	case "STATE_SNAPSHOT":
		t.state = []reply.Event{event}
	case "STATE_DELTA":
		t.state = append(t.state, event)
	case "MESSAGES_SNAPSHOT":
		messages, _ := event["messages"].([]any)
		t.messages, t.byID, t.replaces = slices.Clone(messages), map[string]reply.Event{}, true
	}
}

// message returns the message with an id, which it adds if need be.
func (t *transcript) message(id, role string, event reply.Event) reply.Event {
	if t.byID[id] == nil {
		t.addMessage(reply.Event{"id": id, "role": role}.Copy(event, "subagentRunId", "metadata"))
	}
	return t.byID[id]
}

func (t *transcript) addMessage(message reply.Event) {
	t.messages, t.byID[message.Get("id")] = append(t.messages, message), message
}

func (t *transcript) addCall(event reply.Event) {
	id := event.Get("toolCallId")
	if function := t.calls[id]; function != nil {
		// The client takes the arguments that follow in place of those that it has.
		function["arguments"] = ""
		return
	}
	t.calls[id] = reply.Event{"name": event.Get("toolCallName"), "arguments": ""}
	parent := t.message(cmp.Or(event.Get("parentMessageId"), id), "assistant", event)
	calls, _ := parent["toolCalls"].([]reply.Event)
	parent["toolCalls"] = append(calls, reply.Event{"id": id, "type": "function", "function": t.calls[id]})
}
