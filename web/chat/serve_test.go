package chat_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/web"
	"github.com/streambed/streambed/web/agui"
	"github.com/streambed/streambed/web/aisdk"
	"github.com/streambed/streambed/web/chat"
)

func TestARetryOnTheWire(t *testing.T) {
	for name, want := range map[string]string{
		"aisdk": `
			{"type": "start", "messageId": "t"}
			{"type": "start-step"}
			{"type": "tool-input-available", "toolCallId": "1", "toolName": "look", "input": {}, "providerExecuted": true}
			{"type": "tool-output-available", "toolCallId": "1", "output": 7}
			{"type": "text-start", "id": "reply-t-4"}
			{"type": "text-delta", "id": "reply-t-4", "delta": "Wrong"}
			{"type": "reset-step"}
			{"type": "tool-input-available", "toolCallId": "1", "toolName": "look", "input": {}, "providerExecuted": true}
			{"type": "tool-output-available", "toolCallId": "1", "output": 7}
			{"type": "text-start", "id": "reply-t-6"}
			{"type": "text-delta", "id": "reply-t-6", "delta": "Right"}
			{"type": "text-end", "id": "reply-t-6"}
			{"type": "finish-step"}
			{"type": "finish", "finishReason": "stop"}
			"[DONE]"`,
		"agui": `
			{"type": "RUN_STARTED", "threadId": "c", "runId": "t", "protocolVersion": "1.0"}
			{"type": "TOOL_CALL_START", "toolCallId": "1", "toolCallName": "look", "parentMessageId": "reply-t-1"}
			{"type": "TOOL_CALL_ARGS", "toolCallId": "1", "delta": "{}"}
			{"type": "TOOL_CALL_END", "toolCallId": "1"}
			{"type": "TOOL_CALL_RESULT", "toolCallId": "1", "messageId": "reply-t-2", "role": "tool", "content": "7"}
			{"type": "TEXT_MESSAGE_START", "messageId": "reply-t-4", "role": "assistant"}
			{"type": "TEXT_MESSAGE_CONTENT", "messageId": "reply-t-4", "delta": "Wrong"}
			{"type": "TEXT_MESSAGE_END", "messageId": "reply-t-4"}
			{"type": "MESSAGES_SNAPSHOT", "metadata": {"@ag-ui/client": {"authoritativeActivityTypes": []}}, "messages": [` +
			`{"id": "reply-t-1", "role": "assistant", "toolCalls": [{"id": "1", "type": "function", "function": {"name": "look", "arguments": "{}"}}]},` +
			`{"id": "reply-t-2", "role": "tool", "toolCallId": "1", "content": "7"}, {"id": "reply-t-6", "role": "assistant", "content": "Right"}]}
			{"type": "TEXT_MESSAGE_START", "messageId": "reply-t-6", "role": "assistant"}
			{"type": "TEXT_MESSAGE_END", "messageId": "reply-t-6"}
			{"type": "RUN_FINISHED", "threadId": "c", "runId": "t", "outcome": {"type": "success"}}`,
	} {
		g := newRig(t)
		g.begin(said("t", "?"), chat.Part{ToolCall: &chat.ToolCall{ID: "1", Name: "look"}}, chat.Part{ToolResult: &chat.ToolResult{CallID: "1", Output: 7}})
		g.attempt(1, "Wr", "ong")
		requireEvents(t, want, g.get(protocols(g.turn)[name], func() { g.attempt(2, "Ri", "ght") }, g.finish))
	}
}

func TestStringsAndAFinishAreAWholeReply(t *testing.T) {
	g := newRig(t)
	g.turn = said("t", "?")
	g.publish("Hel", "lo", chat.Part{ToolResult: &chat.ToolResult{CallID: "never made"}})
	g.finish()
	requireEvents(t, `
		{"type": "start", "messageId": "t"}
		{"type": "start-step"}
		{"type": "text-start", "id": "reply-t-0"}
		{"type": "text-delta", "id": "reply-t-0", "delta": "Hello"}
		{"type": "text-end", "id": "reply-t-0"}
		{"type": "finish-step"}
		{"type": "finish", "finishReason": "stop"}
		"[DONE]"`, g.get(protocols(g.turn)["aisdk"]))
}

func TestALateReaderGetsOnlyWhatStands(t *testing.T) {
	g := newRig(t)
	g.begin(said("t", "?"))
	for attempt := range int64(20) {
		g.attempt(attempt+1, slices.Repeat([]any{fmt.Sprint("attempt", attempt+1)}, 5000)...)
	}
	g.publish(slices.Repeat([]any{json.RawMessage(`{"type":"text-delta","id":"0","delta":"x"}`)}, 100)...)
	g.publish(slices.Repeat([]any{json.RawMessage(`{"type":"TEXT_MESSAGE_CHUNK","messageId":"0","delta":"x"}`)}, 100)...)
	g.finish()
	for name, serve := range protocols(g.turn) {
		body := g.get(serve).Body.String()
		require.Equal(t, 5000, strings.Count(body, "attempt"), name)
		require.True(t, strings.Contains(body, strings.Repeat("attempt20", 5000)), name)
		require.Equal(t, 1, strings.Count(body, strings.Repeat("x", 100)), name)
		require.Less(t, strings.Count(body, "data: "), 12, name)
	}
}

func TestNoneUnderWay(t *testing.T) {
	g := newRig(t)
	for _, then := range []func(){
		func() { g.Name.ID = "no such stream" },
		func() { g.Name.ID = "c" },
	} {
		then()
		require.Equal(t, http.StatusNoContent, g.get(aisdk.Resume).Code)
		require.Equal(t, "[]", g.history())
		require.Regexp(t, `^data: .*"RUN_STARTED"}\n\ndata: .*"success".*"RUN_FINISHED"}\n\n$`, g.get(agui.Resume).Body.String())
	}
	g.begin(said("t", "?"))
	g.finish()
	g.write(g.entries("another topic", 7)...)
	require.Equal(t, http.StatusNoContent, g.get(aisdk.Resume).Code)
	require.Empty(t, g.logged.String())
}

func TestHistoryFollowsEditsAndOutlastsABadRecord(t *testing.T) {
	g := newRig(t)
	edited := chat.Turn{ID: "4", Message: &chat.Message{ID: "m-2", Text: "edited", Files: []chat.File{{URL: "data:,", MediaType: "image/png"}}}}
	for _, turn := range []chat.Turn{said("1", "first"), said("2", "second"), said("3", "third"), edited} {
		if g.begin(turn, "to "+turn.Message.Text); turn.ID == "1" {
			g.publish(7)
		}
		g.finish()
	}
	require.JSONEq(t, `[
		{"id": "m-1", "role": "user", "parts": [{"type": "text", "text": "first"}]},
		{"id": "1", "role": "assistant", "parts": [{"type": "step-start"}, {"type": "text", "text": "to first", "state": "done"}]},
		{"id": "m-2", "role": "user", "parts": [{"type": "file", "url": "data:,", "mediaType": "image/png"}, {"type": "text", "text": "edited"}]},
		{"id": "4", "role": "assistant", "parts": [{"type": "step-start"}, {"type": "text", "text": "to edited", "state": "done"}]}
	]`, g.history())
	require.Contains(t, g.logged.String(), "offset 3")
}

// A brittleProvider's codec fails on the value "secret".
type brittleProvider struct {
	web.Provider
	store streambed.Store
}

func (p brittleProvider) Find(ctx context.Context, name streambed.Name) (streambed.Info, error) {
	return p.store.Lookup(ctx, name)
}

func (brittleProvider) Decoder(streambed.Name) (web.Decoder, error) {
	return func(entries []streambed.Entry) (int, error) {
		if at := slices.IndexFunc(entries, func(e streambed.Entry) bool { return string(e.Body) == `"secret"` }); at >= 0 {
			return at, errors.New("the secret key is away")
		}
		return len(entries), nil
	}, nil
}

func TestAFailureHalfWayEndsTheReply(t *testing.T) {
	for logged, spoil := range map[string]func(*rig){
		"secret key": func(g *rig) { g.publish("secret") },
		"chat.Part":  func(g *rig) { g.publish(map[string]int{"secret": 1}) },
		"not found":  func(g *rig) { require.NoError(t, g.Store.Delete(t.Context(), g.stream)) },
	} {
		for name, ending := range map[string]string{"aisdk": `(?s)"text-end".*"error"}\n\ndata: \[DONE]\n\n$`, "agui": `(?s)"TEXT_MESSAGE_END".*"RUN_ERROR"}\n\n$`} {
			g := newRig(t)
			g.Provider = brittleProvider{store: g.Store}
			g.begin(said("t", "?"), "Half")
			body := g.get(protocols(g.turn)[name], func() { spoil(g) }).Body.String()
			require.Regexp(t, ending, body)
			require.NotContains(t, body, "secret")
			require.Contains(t, g.logged.String(), logged)

			w := g.get(protocols(g.turn)[name])
			require.GreaterOrEqual(t, w.Code, http.StatusBadRequest)
			require.NotContains(t, w.Body.String(), "secret")
		}
	}
}

func TestAReplyWithoutItsBeginningIsNotShown(t *testing.T) {
	g := newRig(t)
	g.begin(said("t", "?"), "Do not", " delete it")
	g.finish()
	require.NoError(t, g.Store.Truncate(t.Context(), g.stream, 2))
	for name, serve := range protocols(g.turn) {
		body := g.get(serve).Body.String()
		require.NotContains(t, body, "delete it", name)
		require.Contains(t, body, "cannot be read", name)
	}
	require.Contains(t, g.logged.String(), "truncated")
	require.Equal(t, "[]", g.history())
}

// Some clients give every run the same id.
func TestARunIDThatIsUsedAgainGetsItsOwnReply(t *testing.T) {
	g := newRig(t)
	for _, text := range []string{"first", "second"} {
		body := fmt.Sprintf(`{"threadId": "c", "runId": "run", "messages": [{"id": %[1]q, "role": "user", "content": %[1]q}]}`, text)
		w, r := httptest.NewRecorder(), httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/", strings.NewReader(body))
		r.Header.Set("Content-Type", "application/json")
		req, err := agui.ReadRequest(w, r)
		require.NoError(t, err)
		g.begin(req.Turn, "to "+text)
		g.finish()
		agui.Serve(w, r, g.Conversation, req)
		require.Contains(t, w.Body.String(), `"to `+text+`"`)
		require.Equal(t, 2, strings.Count(w.Body.String(), `"runId":"run"`))
	}
}

// A countingStore counts the pages that are read.
type countingStore struct {
	streambed.Store
	reads *int
}

func (s countingStore) Read(ctx context.Context, req streambed.ReadRequest) (streambed.Page, error) {
	*s.reads++
	return s.Store.Read(ctx, req)
}

// Each read from the beginning passes all of the conversation's notices.
func TestResumingAMessageOfManyRepliesDoesNotReadForEach(t *testing.T) {
	g := newRig(t)
	g.begin(said("earlier", "?"), "Another message")
	g.finish()
	g.begin(said("t", "?"), "Step")
	for i := range 50 {
		g.finish()
		g.begin(chat.Turn{ID: fmt.Sprint(i)}, "Step")
	}
	var reads int
	g.Store = countingStore{g.Store, &reads}
	body := g.get(aisdk.Resume, g.finish).Body.String()
	require.Contains(t, body, `"messageId":"t"`)
	require.Equal(t, 51, strings.Count(body, `"Step"`))
	require.NotContains(t, body, "Another message")
	require.Less(t, reads, 10)
}
