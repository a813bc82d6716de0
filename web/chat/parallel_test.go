package chat_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
)

// forward writes a protocol's chunk as one of the turn's activities.
func (g *rig) forward(activity, chunk string) {
	g.appendAs(activity, g.entries(g.turn.Topic(), json.RawMessage(chunk))...)
}

// Models' libraries number the texts of each call from the same start.
func TestActivitiesThatUseOneTextIDStayApart(t *testing.T) {
	g := newRig(t)
	g.begin(said("t", "?"))
	g.forward("a", `{"type": "text-start", "id": "0"}`)
	g.forward("b", `{"type": "text-start", "id": "0"}`)
	g.forward("a", `{"type": "text-delta", "id": "0", "delta": "A"}`)
	g.forward("a", `{"type": "text-end", "id": "0"}`)
	g.forward("b", `{"type": "text-delta", "id": "0", "delta": "B"}`)
	g.forward("b", `{"type": "text-start", "id": "0"}`)
	g.forward("b", `{"type": "text-delta", "id": "0", "delta": "again"}`)
	g.finish()
	require.JSONEq(t, `[
		{"id": "m-t", "role": "user", "parts": [{"type": "text", "text": "?"}]},
		{"id": "t", "role": "assistant", "parts": [{"type": "step-start"},
			{"type": "text", "text": "A", "state": "done"}, {"type": "text", "text": "B", "state": "done"}, {"type": "text", "text": "again", "state": "done"}]}
	]`, g.history())
}

func TestAChunkWithNoIDContinuesItsOwnActivitysMessage(t *testing.T) {
	g := newRig(t)
	g.begin(said("t", "?"))
	g.forward("a", `{"type": "TEXT_MESSAGE_CHUNK", "messageId": "a", "delta": "A1"}`)
	g.forward("b", `{"type": "TEXT_MESSAGE_CHUNK", "messageId": "b", "delta": "B"}`)
	g.forward("a", `{"type": "TEXT_MESSAGE_CHUNK", "delta": "A2"}`)
	g.finish()
	requireEvents(t, `
		{"type": "RUN_STARTED", "threadId": "c", "runId": "t", "protocolVersion": "1.0"}
		{"type": "TEXT_MESSAGE_START", "messageId": "a"}
		{"type": "TEXT_MESSAGE_CONTENT", "messageId": "a", "delta": "A1"}
		{"type": "TEXT_MESSAGE_START", "messageId": "b"}
		{"type": "TEXT_MESSAGE_CONTENT", "messageId": "b", "delta": "B"}
		{"type": "TEXT_MESSAGE_CONTENT", "messageId": "a", "delta": "A2"}
		{"type": "TEXT_MESSAGE_END", "messageId": "b"}
		{"type": "TEXT_MESSAGE_END", "messageId": "a"}
		{"type": "RUN_FINISHED", "threadId": "c", "runId": "t", "outcome": {"type": "success"}}`, g.get(protocols(g.turn)["agui"]))
}
