package agui

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/streambed/streambed/web/internal/reply"
)

// Restart sends a snapshot in which the reply is only what stands.
func (e *encoder) Restart(standing []reply.Piece) {
	before := e.transcript
	e.current = newCurrent()
	var unsent []reply.Event
	e.diverting(func(event reply.Event) {
		// A snapshot has no place for these.
		if event.Type() == "CUSTOM" || event.Type() == "RAW" {
			unsent = append(unsent, event)
		}
	}, func() {
		for _, piece := range standing {
			sent := len(unsent)
			if e.Add(piece); piece.Repeat {
				unsent = unsent[:sent]
			}
		}
	})
	for _, opener := range slices.Backward(before.open) {
		if e.findOpen(opener.Type(), opener) < 0 {
			e.send(closerOf(opener))
		}
	}
	e.sendMessages(before)
	e.sendState(before)
	for _, opener := range e.open {
		if before.findOpen(opener.Type(), opener) < 0 {
			e.reopen(opener)
		}
	}
	for _, event := range unsent {
		e.send(event)
	}
}

// diverting runs f with its events going elsewhere than to the client.
func (e *encoder) diverting(to func(reply.Event), f func()) {
	send, subagents := e.send, e.subagents
	e.send, e.subagents = to, map[string]bool{}
	f()
	e.send, e.subagents = send, subagents
}

// all returns the transcripts of the whole conversation.
func (e *encoder) all() []*transcript { return append(slices.Clip(e.past), e.transcript) }

func (e *encoder) sendMessages(before *transcript) {
	messages := []any{}
	var patches []reply.Event
	for _, t := range e.all() {
		if t.replaces {
			messages = messages[:0]
		}
		messages = append(messages, t.messages...)
		for _, id := range slices.Sorted(maps.Keys(t.patches)) {
			patches = append(patches, t.patches[id]...)
		}
	}
	// The client keeps reasoning and activity that a snapshot leaves out, in case the server does not know of them.
	// So one snapshot turns those that were taken back into ordinary messages, and the next removes them.
	var disguised []any
	for _, id := range slices.Sorted(maps.Keys(before.byID)) {
		if role := before.byID[id].Get("role"); e.byID[id] == nil && (role == "reasoning" || role == "activity") {
			disguised = append(disguised, reply.Event{"id": id, "role": "assistant"})
		}
	}
	if len(disguised) > 0 {
		e.send(snapshotOf(slices.Concat(messages, disguised)))
	}
	e.send(snapshotOf(messages))
	for _, patch := range patches {
		e.send(patch)
	}
}

// snapshotOf tells the client to keep the activity of earlier runs, which it leaves out of its requests.
func snapshotOf(messages []any) reply.Event {
	return reply.Event{"type": "MESSAGES_SNAPSHOT", "messages": messages, "metadata": json.RawMessage(`{"@ag-ui/client":{"authoritativeActivityTypes":[]}}`)}
}

// sendState makes the client's state again from its start, if any event has changed it.
func (e *encoder) sendState(before *transcript) {
	initial := json.RawMessage("{}")
	var changes []reply.Event
	for _, t := range e.all() {
		if t.initialState != nil {
			initial = t.initialState
		}
		changes = append(changes, t.state...)
	}
	if len(changes) == 0 && len(before.state) == 0 {
		return
	}
	e.send(reply.Event{"type": "STATE_SNAPSHOT", "snapshot": initial})
	for _, change := range changes {
		e.send(change)
	}
}

// reopen opens a span whose content so far was in the snapshot.
func (e *encoder) reopen(opener reply.Event) {
	e.send(opener)
	if opener.Type() == "TOOL_CALL_START" {
		// The client takes the first arguments after a start in place of those that it has.
		arguments := e.calls[opener.Get("toolCallId")]["arguments"]
		e.send(reply.Event{"type": "TOOL_CALL_ARGS", "delta": arguments}.Copy(opener, "toolCallId", "subagentRunId"))
	}
}
