package aisdk

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/web/chat"
	"github.com/streambed/streambed/web/internal/reply"
)

// An encoder sends the chunks of one message. The client throws on a chunk for a text or a call that
// it does not have, so the encoder knows which those are.
//
// Each reply is one step. reset-step clears only the last step, and until the reply
// ends any of its activities may be retried, so no earlier point is safe to start another.
type encoder struct {
	send func(reply.Event)
	// earlier has the calls of the steps before this one, and calls those of this one and the changes to the others.
	earlier, calls calls
	// open has the texts that have started and not ended.
	open map[textKey]bool
	// textIDs has the id that the client knows each producer's text by, and usedIDs has all of those.
	textIDs      map[producersText]string
	usedIDs      map[string]bool
	finishReason string
}

// calls are by their ids.
type calls map[string]call

type call struct {
	approvalID string
	// settled says that the call has a result, or has been denied.
	settled bool
}

// A textKey's kind is "text" or "reasoning".
type textKey struct{ kind, id string }

// A producersText is a text that a producer has named in its own chunks.
type producersText struct{ producer, id string }

func newEncoder(send func(reply.Event), known calls) *encoder {
	return &encoder{send: send, earlier: calls{}, calls: known}
}

func (e *encoder) startStep() {
	maps.Copy(e.earlier, e.calls)
	e.clear()
	e.send(reply.Event{"type": "start-step"})
}

func (e *encoder) clear() {
	e.calls, e.open, e.finishReason = calls{}, map[textKey]bool{}, ""
	e.textIDs, e.usedIDs = map[producersText]string{}, map[string]bool{}
}

// addEnded sends the step of a reply that has ended.
func (e *encoder) addEnded(fold *reply.Fold) {
	e.startStep()
	fold.Update(e)
	e.finishStep(fold.Ending())
}

func (e *encoder) Restart(standing []reply.Piece) {
	e.clear()
	e.send(reply.Event{"type": "reset-step"})
	for _, piece := range standing {
		e.Add(piece)
	}
}

func (e *encoder) Add(piece reply.Piece) {
	switch value := piece.Value.(type) {
	case reply.Text:
		e.addText(piece.ID, value)
	case *chat.Turn:
		e.addAnswers(value)
	case *chat.ToolCall:
		input := value.Input
		if input == nil {
			input = json.RawMessage("{}")
		}
		// Without providerExecuted, the client takes the call for its own to run.
		e.emit(reply.Event{"type": "tool-input-available", "toolCallId": value.ID, "toolName": value.Name, "input": input, "providerExecuted": !value.Client})
	case *chat.ApprovalRequest:
		e.emit(reply.Event{"type": "tool-approval-request", "toolCallId": value.CallID, "approvalId": value.CallID}.With("reason", value.Prompt))
	case *chat.ToolResult:
		e.emit(resultChunk(value))
	case *chat.Data:
		chunk := reply.Event{"type": "data-" + value.Name, "data": value.Value}.With("id", value.ID)
		if value.Transient {
			chunk["transient"] = true
		}
		e.pass(chunk, piece.Repeat)
	case reply.Event:
		if !value.IsAGUI() {
			e.pass(e.keptApart(piece, value), piece.Repeat)
		}
	}
}

// keptApart gives a text's chunk another id if a second producer has used its own. Many libraries call every text "0".
func (e *encoder) keptApart(piece reply.Piece, chunk reply.Event) reply.Event {
	if !isOfText(chunk) {
		return chunk
	}
	text := producersText{piece.Producer, chunk.Get("id")}
	id, known := e.textIDs[text]
	if !known {
		id = text.id
		if e.usedIDs[id] {
			id = piece.ID
		}
		e.textIDs[text], e.usedIDs[id] = id, true
	}
	return maps.Clone(chunk).With("id", id)
}

// isOfText reports whether a chunk starts, adds to or ends a text or reasoning.
func isOfText(chunk reply.Event) bool {
	kind, action, _ := strings.Cut(chunk.Type(), "-")
	return (kind == "text" || kind == "reasoning") && action != "file"
}

func (e *encoder) addText(id string, text reply.Text) {
	kind := "text"
	if text.Reasoning {
		kind = "reasoning"
	}
	if text.Ends {
		e.emit(reply.Event{"type": kind + "-end", "id": id})
	} else {
		e.emit(reply.Event{"type": kind + "-delta", "id": id, "delta": text.Delta})
	}
}

// addAnswers shows a turn's approvals and results, which only the tab that sent them has.
func (e *encoder) addAnswers(turn *chat.Turn) {
	for _, approval := range turn.Approvals {
		c, _ := e.findCall(approval.CallID)
		if c.approvalID == "" {
			continue
		}
		e.emit(reply.Event{"type": "tool-approval-response", "approvalId": c.approvalID, "approved": approval.Approved}.With("reason", approval.Reason))
		if !approval.Approved {
			e.emit(reply.Event{"type": "tool-output-denied", "toolCallId": approval.CallID})
		}
	}
	for i := range turn.Results {
		e.emit(resultChunk(&turn.Results[i]))
	}
}

func resultChunk(result *chat.ToolResult) reply.Event {
	if result.Error != "" {
		return reply.Event{"type": "tool-output-error", "toolCallId": result.CallID, "errorText": result.Error}
	}
	return reply.Event{"type": "tool-output-available", "toolCallId": result.CallID, "output": result.Output}
}

// pass sends a producer's own chunk, unless it would start or end the message or its step.
func (e *encoder) pass(chunk reply.Event, repeat bool) {
	switch chunk.Type() {
	case "start", "finish":
		e.finishReason = cmp.Or(chunk.Get("finishReason"), e.finishReason)
		if chunk["messageMetadata"] != nil {
			e.emit(reply.Event{"type": "message-metadata"}.Copy(chunk, "messageMetadata"))
		}
	case "finish-step", "abort":
	case "tool-output-available", "tool-output-error":
		// The producer's later steps are not shown as such, so a client might otherwise post this result back.
		chunk = maps.Clone(chunk)
		chunk["providerExecuted"] = true
		e.emit(chunk)
	default:
		// reset-step has not undone a call of onData.
		if !repeat || chunk["transient"] != true {
			e.emit(chunk)
		}
	}
}

// emit sends a chunk if the client can take it.
func (e *encoder) emit(chunk reply.Event) {
	switch kind, action, _ := strings.Cut(chunk.Type(), "-"); {
	case isOfText(chunk):
		e.emitText(textKey{kind, chunk.Get("id")}, action, chunk)
	case kind == "tool" && action != "approval-response":
		e.emitTool(action, chunk)
	default:
		e.send(chunk)
	}
}

func (e *encoder) emitText(key textKey, action string, chunk reply.Event) {
	switch open := e.open[key]; {
	case action == "end" && !open:
		return
	case action == "delta" && !open:
		e.send(reply.Event{"type": key.kind + "-start", "id": key.id})
	case action == "start" && open:
		// The client would otherwise show the earlier text as streaming for ever.
		e.send(reply.Event{"type": key.kind + "-end", "id": key.id})
	}
	if action == "end" {
		delete(e.open, key)
	} else {
		e.open[key] = true
	}
	e.send(chunk)
}

func (e *encoder) emitTool(action string, chunk reply.Event) {
	id := chunk.Get("toolCallId")
	c, known := e.findCall(id)
	switch {
	case action == "input-start", action == "input-available":
		c = call{}
	case action == "input-error":
		c = call{settled: true}
	case !known:
		// The call was taken back.
		return
	case action == "approval-request":
		c.approvalID = chunk.Get("approvalId")
	case action != "input-delta":
		c.settled = chunk["preliminary"] != true
	}
	e.calls[id] = c
	e.send(chunk)
}

func (e *encoder) findCall(id string) (c call, known bool) {
	if c, known = e.calls[id]; !known {
		c, known = e.earlier[id]
	}
	return c, known
}

// unsettled returns the ids of the calls that have no result.
func (e *encoder) unsettled() (ids []string) {
	all := maps.Clone(e.earlier)
	maps.Copy(all, e.calls)
	maps.DeleteFunc(all, func(_ string, c call) bool { return c.settled })
	return slices.Sorted(maps.Keys(all))
}

// finishStep leaves no part that a page would show as in progress, unless the reply is complete and that part awaits the client.
func (e *encoder) finishStep(ending reply.Ending) {
	byID := func(a, b textKey) int { return cmp.Or(cmp.Compare(a.id, b.id), cmp.Compare(a.kind, b.kind)) }
	for _, key := range slices.SortedFunc(maps.Keys(e.open), byID) {
		e.emit(reply.Event{"type": key.kind + "-end", "id": key.id})
	}
	if ending.Outcome != streambed.Completed {
		for _, id := range e.unsettled() {
			e.pass(resultChunk(&chat.ToolResult{CallID: id, Error: ending.Message}), false)
		}
	}
	e.send(reply.Event{"type": "finish-step"})
}

func (e *encoder) End(ending reply.Ending) {
	e.finishStep(ending)
	switch {
	case ending.Outcome == streambed.Canceled:
		e.send(reply.Event{"type": "abort", "reason": ending.Message})
	case ending.Outcome != streambed.Completed:
		e.send(reply.Event{"type": "error", "errorText": ending.Message})
	case len(e.unsettled()) > 0:
		e.send(reply.Event{"type": "finish", "finishReason": "tool-calls"})
	default:
		e.send(reply.Event{"type": "finish", "finishReason": cmp.Or(e.finishReason, "stop")})
	}
}
