package agui

import (
	"maps"

	"github.com/streambed/streambed/web/internal/reply"
)

// shorthands has the opener and the delta that each CHUNK event stands for.
var shorthands = map[string]struct{ opener, delta string }{
	"TEXT_MESSAGE_CHUNK":      {"TEXT_MESSAGE_START", "TEXT_MESSAGE_CONTENT"},
	"REASONING_MESSAGE_CHUNK": {"REASONING_MESSAGE_START", "REASONING_MESSAGE_CONTENT"},
	"TOOL_CALL_CHUNK":         {"TOOL_CALL_START", "TOOL_CALL_ARGS"},
}

// pass sends a producer's own event, unless it would start or end the run.
func (e *encoder) pass(producer string, event reply.Event) {
	if _, ok := shorthands[event.Type()]; ok {
		e.passChunk(producer, event)
		return
	}
	e.closeChunked(producer)
	switch event.Type() {
	case "RUN_STARTED":
	case "RUN_FINISHED":
		e.finish = event
	case "SUBAGENT_STARTED", "SUBAGENT_FINISHED", "SUBAGENT_ERROR":
		e.passSubagent(event)
	default:
		e.passPlain(event)
	}
}

func (e *encoder) passPlain(event reply.Event) {
	if event.Type() == "TOOL_CALL_START" {
		e.awaited = append(e.awaited, event.Get("toolCallId"))
	}
	e.emit(event)
}

// passChunk spells a CHUNK event out. Left to the client, a snapshot would end its message, and the next chunk might not say which it continues.
func (e *encoder) passChunk(producer string, chunk reply.Event) {
	long, opener := shorthands[chunk.Type()], e.chunked[producer]
	idMember := spans[long.opener].idMember
	if id := chunk.Get(idMember); opener.Type() != long.opener || (id != "" && id != opener.Get(idMember)) {
		e.closeChunked(producer)
		opener = maps.Clone(chunk).With("type", long.opener)
		delete(opener, "delta")
		if long.opener == "REASONING_MESSAGE_START" {
			opener["role"] = "reasoning"
		}
		e.chunked[producer] = opener
		e.passPlain(opener)
	}
	if delta := chunk.Get("delta"); delta != "" {
		e.emit(reply.Event{"type": long.delta, "delta": delta}.Copy(opener, idMember, "subagentRunId"))
	}
}

func (e *encoder) closeChunked(producer string) {
	if opener, ok := e.chunked[producer]; ok {
		e.emit(closerOf(opener))
		delete(e.chunked, producer)
	}
}

// passSubagent sends a subagent's first start and first end. A retry's are left out, since the client would refuse them.
func (e *encoder) passSubagent(event reply.Event) {
	id, starts := event.Get("subagentRunId"), event.Type() == "SUBAGENT_STARTED"
	if running, known := e.subagents[id]; (starts && !known) || (!starts && running) {
		e.subagents[id] = starts
		e.send(event)
	}
}
