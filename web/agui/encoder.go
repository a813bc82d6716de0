package agui

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/web/chat"
	"github.com/streambed/streambed/web/internal/reply"
)

// approvalSchema describes the payload that answers a request for approval.
var approvalSchema = json.RawMessage(`{"type":"object","properties":{"approved":{"type":"boolean"},"reason":{"type":"string"}},"required":["approved"]}`)

// An encoder sends the events of one run.
type encoder struct {
	send            func(reply.Event)
	threadID, runID string
	// past is the conversation before the reply, and pastCalls has the ids of its calls.
	past      []*transcript
	pastCalls map[string]bool
	// subagents has those that the client has heard of, and whether each is still running. None can start twice in a run.
	subagents map[string]bool
	current
}

// current is what an encoder has made of the reply, which a restart replaces.
type current struct {
	*transcript
	// turnPiece is the id of the reply's first piece, from which ids are made for what has no record.
	turnPiece string
	// parent is the id of the assistant's message that the next call belongs to, if any.
	parent string
	// awaited has the ids of the calls that are to get a result.
	awaited    []string
	interrupts []reply.Event
	// dataIDs has the id of the message that each named value is in.
	dataIDs map[[2]string]string
	// chunked has the opener that each producer's last CHUNK event stood for, while that is open.
	chunked map[string]reply.Event
	// finish is a producer's own RUN_FINISHED, if any.
	finish reply.Event
}

func newCurrent() current {
	return current{transcript: newTranscript(), turnPiece: reply.IDPrefix, dataIDs: map[[2]string]string{}, chunked: map[string]reply.Event{}}
}

func startRun(send func(reply.Event), threadID, runID string) *encoder {
	send(reply.Event{"type": "RUN_STARTED", "threadId": threadID, "runId": runID, "protocolVersion": "1.0"})
	return &encoder{send: send, threadID: threadID, runID: runID, pastCalls: map[string]bool{}, subagents: map[string]bool{}, current: newCurrent()}
}

func (e *encoder) addPast(t *transcript) {
	e.past = append(e.past, t)
	for id := range t.calls {
		e.pastCalls[id] = true
	}
}

// addEnded makes a reply part of the past, and sends nothing.
func (e *encoder) addEnded(fold *reply.Fold) {
	e.diverting(func(reply.Event) {}, func() {
		fold.Update(e)
		e.settle(fold.Ending())
	})
	e.addPast(e.transcript)
	e.current = newCurrent()
}

func (e *encoder) emit(event reply.Event) {
	if e.apply(event) {
		e.send(event)
	}
}

func (e *encoder) Add(piece reply.Piece) {
	switch value := piece.Value.(type) {
	case reply.Text:
		e.addText(piece.ID, value)
	case *chat.Turn:
		e.turnPiece = piece.ID
		e.addApprovals(piece.ID, value.Approvals)
	case *chat.ToolCall:
		e.parent = cmp.Or(e.parent, piece.ID)
		e.awaited = append(e.awaited, value.ID)
		e.emit(reply.Event{"type": "TOOL_CALL_START", "toolCallId": value.ID, "toolCallName": value.Name, "parentMessageId": e.parent})
		e.emit(reply.Event{"type": "TOOL_CALL_ARGS", "toolCallId": value.ID, "delta": cmp.Or(string(value.Input), "{}")})
		e.emit(reply.Event{"type": "TOOL_CALL_END", "toolCallId": value.ID})
	case *chat.ApprovalRequest:
		if e.hasCall(value.CallID) {
			interrupt := reply.Event{"id": value.CallID, "reason": "tool_call", "toolCallId": value.CallID, "responseSchema": approvalSchema}
			e.interrupts = append(e.interrupts, interrupt.With("message", value.Prompt))
		}
	case *chat.ToolResult:
		e.addResult(piece.ID, value)
	case *chat.Data:
		e.addData(piece.ID, value)
	case reply.Event:
		if value.IsAGUI() {
			e.pass(piece.Producer, value)
		}
	}
}

func (e *encoder) addText(id string, text reply.Text) {
	event := func(eventType string) reply.Event { return reply.Event{"type": eventType, "messageId": id} }
	switch isNew := e.byID[id] == nil; {
	case text.Reasoning && text.Ends:
		e.emit(event("REASONING_MESSAGE_END"))
		e.emit(event("REASONING_END"))
	case text.Reasoning:
		if isNew {
			e.parent = ""
			e.emit(event("REASONING_START"))
			e.emit(event("REASONING_MESSAGE_START").With("role", "reasoning"))
		}
		e.emit(event("REASONING_MESSAGE_CONTENT").With("delta", text.Delta))
	case text.Ends:
		e.emit(event("TEXT_MESSAGE_END"))
	default:
		if isNew {
			e.parent = id
			e.emit(event("TEXT_MESSAGE_START").With("role", "assistant"))
		}
		e.emit(event("TEXT_MESSAGE_CONTENT").With("delta", text.Delta))
	}
}

func (e *encoder) hasCall(id string) bool { return e.pastCalls[id] || e.calls[id] != nil }

// addApprovals gives each denied call a result, since a page shows a call that has none as running.
func (e *encoder) addApprovals(id string, approvals []chat.Approval) {
	for i, approval := range approvals {
		if approval.Approved {
			e.awaited = append(e.awaited, approval.CallID)
			continue
		}
		denial := reply.Event{"denied": true}.With("reason", approval.Reason)
		e.addResult(fmt.Sprint(id, "-denial-", i), &chat.ToolResult{CallID: approval.CallID, Output: denial})
	}
}

func (e *encoder) addResult(id string, result *chat.ToolResult) {
	if !e.hasCall(result.CallID) {
		// The call was taken back.
		return
	}
	e.parent = ""
	id = cmp.Or(e.results[result.CallID], id)
	e.emit(reply.Event{"type": "TOOL_CALL_RESULT", "messageId": id, "toolCallId": result.CallID, "content": contentOf(result), "role": "tool"})
}

// contentOf returns a result as text, which is all that a TOOL_CALL_RESULT has room for.
func contentOf(result *chat.ToolResult) string {
	output := result.Output
	if result.Error != "" {
		output = reply.Event{"error": result.Error}
	}
	if text, ok := output.(string); ok {
		return text
	}
	text, _ := json.Marshal(output) // It came from JSON.
	return string(text)
}

func (e *encoder) addData(id string, data *chat.Data) {
	if data.Transient {
		e.emit(reply.Event{"type": "CUSTOM", "name": data.Name, "value": data.Value})
		return
	}
	if key := [2]string{data.Name, data.ID}; data.ID != "" {
		id = cmp.Or(e.dataIDs[key], id)
		e.dataIDs[key] = id
	}
	content, isObject := data.Value.(map[string]any)
	if !isObject {
		content = map[string]any{"value": data.Value}
	}
	e.emit(reply.Event{"type": "ACTIVITY_SNAPSHOT", "messageId": id, "activityType": data.Name, "content": content})
}

// unanswered returns the ids of the calls that still await a result.
func (e *encoder) unanswered() []string {
	return slices.DeleteFunc(slices.Clone(e.awaited), func(id string) bool { return e.results[id] != "" || !e.hasCall(id) })
}

// settle closes all that is open. Unless the reply is complete, it also gives each call a result.
func (e *encoder) settle(ending reply.Ending) {
	for len(e.open) > 0 {
		e.emit(closerOf(e.open[len(e.open)-1]))
	}
	for _, id := range slices.Sorted(maps.Keys(e.subagents)) {
		e.passSubagent(reply.Event{"type": "SUBAGENT_ERROR", "subagentRunId": id, "message": cmp.Or(ending.Message, "It did not finish.")})
	}
	if ending.Outcome == streambed.Completed {
		return
	}
	for _, id := range e.unanswered() {
		e.addResult(e.turnPiece+"-unanswered-"+id, &chat.ToolResult{CallID: id, Error: ending.Message})
	}
}

func (e *encoder) End(ending reply.Ending) {
	e.settle(ending)
	if ending.Outcome == streambed.Failed {
		e.send(reply.Event{"type": "RUN_ERROR", "message": ending.Message})
		return
	}
	finish := reply.Event{"type": "RUN_FINISHED", "threadId": e.threadID, "runId": e.runID, "outcome": reply.Event{"type": "success"}}
	interrupts := slices.DeleteFunc(e.interrupts, func(interrupt reply.Event) bool { return e.results[interrupt.Get("id")] != "" })
	switch pending := e.unanswered(); {
	case ending.Outcome == streambed.Canceled:
		finish["outcome"] = reply.Event{"type": "cancelled"}
	case len(interrupts) > 0:
		finish["outcome"] = reply.Event{"type": "interrupt", "interrupts": interrupts}
	case e.finish != nil:
		finish.Copy(e.finish, "outcome", "result", "usage")
	case len(pending) > 0:
		// A client that had the calls from a snapshot could not work this out.
		finish["outcome"] = reply.Event{"type": "success", "pendingToolCallIds": pending}
	}
	e.send(finish)
}
