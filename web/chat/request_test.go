package chat_test

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed/web/agui"
	"github.com/streambed/streambed/web/aisdk"
	"github.com/streambed/streambed/web/chat"
)

// read returns the turn in a request, or else the answer that refused it.
func read(protocol, contentType string, body io.Reader) (*chat.Turn, *httptest.ResponseRecorder) {
	w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", body)
	r.Header.Set("Content-Type", contentType)
	if protocol == "agui" {
		if req, err := agui.ReadRequest(w, r); err == nil {
			return &req.Turn, w
		}
	} else if req, err := aisdk.ReadRequest(w, r); err == nil {
		return &req.Turn, w
	}
	return nil, w
}

func TestTurnsAreRead(t *testing.T) {
	message := `"message": {"id": "m", "text": "a\nb", "files": [{"url": "data:image/png;base64,AA==", "mediaType": "image/png"}]}`
	answers := `"approvals": [{"callId": "a", "approved": true}, {"callId": "b", "approved": false, "reason": "no"}], "results": [{"callId": "mine", "output": "Oslo"}]`
	for _, c := range []struct{ protocol, body, want string }{
		{"aisdk", `{"id": "c", "messages": [{"id": "old", "role": "user", "parts": []}, {"id": "m", "role": "user", "parts": [
			{"type": "file", "url": "data:image/png;base64,AA==", "mediaType": "image/png"}, {"type": "text", "text": "a"}, {"type": "text", "text": "b"}]}]}`, message},
		{"agui", `{"threadId": "c", "runId": "r", "messages": [{"id": "old", "role": "user", "content": "x"}, {"id": "m", "role": "user", "content": [
			{"type": "image", "source": {"type": "data", "value": "AA==", "mimeType": "image/png"}}, {"type": "text", "text": "a"}, {"type": "text", "text": "b"}]}]}`, message},
		{"aisdk", `{"id": "c", "messageId": "earlier", "messages": [{"id": "earlier", "role": "assistant", "parts": [
			{"type": "tool-x", "toolCallId": "old", "state": "output-available", "output": 1}, {"type": "step-start"},
			{"type": "tool-x", "toolCallId": "server", "state": "output-available", "output": 1, "providerExecuted": true},
			{"type": "tool-x", "toolCallId": "mine", "state": "output-available", "output": "Oslo"},
			{"type": "tool-x", "toolCallId": "a", "state": "approval-responded", "approval": {"id": "a", "approved": true}},
			{"type": "tool-x", "toolCallId": "b", "state": "approval-responded", "approval": {"id": "b", "approved": false, "reason": "no"}}]},
			{"id": "later", "role": "user", "parts": []}]}`, answers},
		{"agui", `{"threadId": "c", "messages": [{"id": "m", "role": "user", "content": "x"}, {"id": "n", "role": "assistant"},
			{"id": "reply-1", "role": "tool", "toolCallId": "server", "content": "1"}, {"id": "o", "role": "tool", "toolCallId": "mine", "content": "Oslo"}],
			"resume": [{"interruptId": "a", "status": "resolved", "payload": {"approved": true}},
			{"interruptId": "b", "status": "cancelled", "payload": {"approved": true, "reason": "no"}}]}`, answers},
	} {
		turn, w := read(c.protocol, "application/json; charset=utf-8", strings.NewReader(c.body))
		require.NotNil(t, turn, w.Body.String())
		require.NotEmpty(t, turn.ID)
		turn.ID = ""
		got, err := json.Marshal(turn)
		require.NoError(t, err)
		require.JSONEq(t, `{"id": "", "chatId": "c", `+c.want+`}`, string(got))
	}
}

func TestBadRequestsAreAnswered(t *testing.T) {
	long := strings.Repeat("x", 2<<20)
	for _, c := range []struct {
		protocol, body string
		status         int
		why            string
	}{
		{"aisdk", `{`, 400, "not useChat's"},
		{"aisdk", `{"id": "c"}`, 400, `no "messages"`},
		{"aisdk", `{"messages": [{"role": "user"}]}`, 400, "chat's id is empty"},
		{"aisdk", `{"id": "c", "messages": [{"role": "system"}]}`, 400, `role "system"`},
		{"aisdk", `{"id": "c", "messages": [{"role": "user", "parts": [{"type": "text", "text": "` + long + `"}]}]}`, 413, "the message is over"},
		{"aisdk", strings.Repeat(long, 9), 413, "over 16 MiB"},
		{"agui", `[]`, 400, "not a RunAgentInput"},
		{"agui", `{"id": "c"}`, 400, `no "threadId"`},
		{"agui", `{"threadId": "a\nb"}`, 400, "control character"},
		{"agui", `{"threadId": "c", "messages": [null]}`, 400, "message 1"},
		{"agui", `{"threadId": "c", "messages": [{"id": "m", "role": "user", "content": 7}]}`, 400, "neither a string"},
		{"agui", `{"threadId": "c", "resume": [{"interruptId": "a"}]}`, 400, `"status"`},
	} {
		// The wrapper hides the length, so the limit is met while reading.
		turn, w := read(c.protocol, "application/json", io.MultiReader(strings.NewReader(c.body)))
		require.Nil(t, turn, c.why)
		require.Equal(t, c.status, w.Code, c.why)
		require.Contains(t, w.Body.String(), c.why)
	}
	_, w := read("agui", "text/plain", strings.NewReader(`{"threadId": "c"}`))
	require.Equal(t, http.StatusUnsupportedMediaType, w.Code)
}
