package chat_test

import (
	"encoding/json"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/engine"
	"github.com/streambed/streambed/web/agui"
	"github.com/streambed/streambed/web/aisdk"
	"github.com/streambed/streambed/web/chat"
)

// A rig is a conversation on a store alone, which the test writes as a workflow would.
type rig struct {
	chat.Conversation
	t      *testing.T
	stream streambed.StreamID
	logged strings.Builder
	turn   chat.Turn
}

func newRig(t *testing.T) *rig {
	store, err := engine.Open("streams", engine.Options{FS: vfs.NewMem()})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, store.Close()) })
	g := &rig{t: t}
	g.Conversation = chat.Conversation{Store: store, Name: streambed.Name{ID: "c"}, Logger: slog.New(slog.NewTextHandler(&g.logged, nil))}
	info, err := store.Create(t.Context(), g.Name, streambed.CreateOptions{})
	require.NoError(t, err)
	g.stream = info.ID
	return g
}

func (g *rig) entries(topic string, values ...any) (entries []streambed.Entry) {
	for _, value := range values {
		body, err := json.Marshal(value)
		require.NoError(g.t, err)
		entries = append(entries, streambed.Entry{Topic: topic, Body: body})
	}
	return entries
}

func (g *rig) appendAs(producer string, entries ...streambed.Entry) {
	before, err := g.Store.DescribeProducer(g.t.Context(), g.stream, producer)
	require.NoError(g.t, err)
	_, err = g.Store.Append(g.t.Context(), streambed.AppendRequest{Stream: g.stream, Producer: producer, Attempt: 1, Sequence: before.Next, Entries: entries})
	require.NoError(g.t, err)
}

func (g *rig) write(entries ...streambed.Entry) {
	// Only a task can write to a workflow's stream with no producer.
	if g.Name.Owner == streambed.OwnerWorkflow {
		g.appendAs("sub-agent", entries...)
		return
	}
	_, err := g.Store.Write(g.t.Context(), streambed.WriteRequest{Stream: g.stream, Entries: entries})
	require.NoError(g.t, err)
}

func (g *rig) begin(turn chat.Turn, values ...any) {
	g.turn = turn
	g.publish(append([]any{chat.Part{Turn: &turn}}, values...)...)
	g.write(g.entries(chat.TurnsTopic, turn.ID)...)
}

func (g *rig) publish(values ...any) { g.write(g.entries(g.turn.Topic(), values...)...) }

func (g *rig) finish() { g.write(streambed.Entry{Kind: streambed.Finish, Topic: g.turn.Topic()}) }

// attempt writes as an attempt of the turn's one activity, which supersedes the earlier ones.
func (g *rig) attempt(n int64, values ...any) {
	_, err := g.Store.Append(g.t.Context(), streambed.AppendRequest{Stream: g.stream, Producer: g.turn.ID, Attempt: n, Entries: g.entries(g.turn.Topic(), values...)})
	require.NoError(g.t, err)
}

// A steppedWriter takes the next of the test's steps each time that the handler has sent all it has.
type steppedWriter struct {
	*httptest.ResponseRecorder
	steps []func()
}

func (w *steppedWriter) Flush() {
	if len(w.steps) > 0 {
		w.steps[0]()
		w.steps = w.steps[1:]
	}
}

type handler func(http.ResponseWriter, *http.Request, chat.Conversation)

func (g *rig) get(handle handler, steps ...func()) *httptest.ResponseRecorder {
	w := &steppedWriter{httptest.NewRecorder(), steps}
	handle(w, httptest.NewRequestWithContext(g.t.Context(), http.MethodGet, "/", nil), g.Conversation)
	return w.ResponseRecorder
}

func (g *rig) history() string { return g.get(aisdk.History).Body.String() }

// protocols serve the reply to a turn, as to the request that started it.
func protocols(turn chat.Turn) map[string]handler {
	return map[string]handler{
		"aisdk": func(w http.ResponseWriter, r *http.Request, c chat.Conversation) {
			aisdk.Serve(w, r, c, &aisdk.Request{Turn: turn})
		},
		"agui": func(w http.ResponseWriter, r *http.Request, c chat.Conversation) {
			agui.Serve(w, r, c, &agui.Request{Turn: turn})
		},
	}
}

// requireEvents compares a response's events with those on the lines of want.
func requireEvents(t *testing.T, want string, w *httptest.ResponseRecorder) {
	t.Helper()
	require.Equal(t, "text/event-stream", w.Header().Get("Content-Type"))
	events := strings.ReplaceAll(strings.TrimPrefix(strings.TrimSuffix(w.Body.String(), "\n\n"), "data: "), "\n\ndata: ", ",")
	require.JSONEq(t, "["+strings.ReplaceAll(strings.TrimSpace(want), "\n", ",")+"]", "["+strings.Replace(events, "[DONE]", `"[DONE]"`, 1)+"]")
}

func said(id, text string) chat.Turn {
	return chat.Turn{ID: id, ChatID: "c", Message: &chat.Message{ID: "m-" + id, Text: text}}
}
