package chat_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed/web/chat"
)

func TestPartsAsJSON(t *testing.T) {
	for text, part := range map[string]chat.Part{
		`""`:                             {},
		`"a\n🐻"`:                         {Text: "a\n🐻"},
		`{"reasoning":"why","text":"a"}`: {Reasoning: "why", Text: "a"},
		`{"type":"start-step"}`:          {Chunk: json.RawMessage(`{"type":"start-step"}`)},

		`{"toolCall":{"id":"1","name":"look","input":{"type":"x"}}}`: {ToolCall: &chat.ToolCall{ID: "1", Name: "look", Input: json.RawMessage(`{"type":"x"}`)}},
		`{"toolResult":{"callId":"1","output":9007199254740993}}`:    {ToolResult: &chat.ToolResult{CallID: "1", Output: json.Number("9007199254740993")}},
	} {
		encoded, err := json.Marshal(part)
		require.NoError(t, err)
		require.Equal(t, text, string(encoded))
		decoded := chat.Part{Error: "left over"}
		require.NoError(t, json.Unmarshal(encoded, &decoded))
		require.Equal(t, part, decoded)
	}
}

func TestMalformedPartsAreRefused(t *testing.T) {
	for why, part := range map[string]chat.Part{
		"an ID and a Name": {ToolCall: &chat.ToolCall{ID: "1"}},
		"needs a CallID":   {ToolResult: &chat.ToolResult{}},
		"needs a Name":     {Data: &chat.Data{}},
		`with a "type"`:    {Chunk: json.RawMessage(`{}`)},
		"no other field":   {Chunk: json.RawMessage(`{"type":"x"}`), Text: "a"},
	} {
		_, err := json.Marshal(part)
		require.ErrorContains(t, err, why)
	}
	for _, text := range []string{`7`, `["a"]`, `{"token":"a"}`, `{"type":7}`, `{"approvalRequest":{}}`, `{"outcome":"fine"}`} {
		require.Error(t, json.Unmarshal([]byte(text), new(chat.Part)), text)
	}
}
