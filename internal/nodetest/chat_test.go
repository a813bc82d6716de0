//go:build node

package nodetest

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"

	"github.com/streambed/streambed/engine"
	"github.com/streambed/streambed/internal/devserver"
	"github.com/streambed/streambed/provider"
	"github.com/streambed/streambed/remote"
	"github.com/streambed/streambed/web/agui"
	"github.com/streambed/streambed/web/aisdk"
	"github.com/streambed/streambed/web/chat"
)

// workerEnv makes the test's program a worker. It has Temporal's address, the namespace and the store's address.
const workerEnv, controlEnv = "STREAMBED_TEST_CHAT_WORKER", "STREAMBED_URL"

func TestMain(m *testing.M) {
	if config := strings.Fields(os.Getenv(workerEnv)); len(config) > 0 {
		fmt.Fprintln(os.Stderr, runChatWorker(config))
		os.Exit(1)
	}
	os.Exit(m.Run())
}

func TestUseChat(t *testing.T) {
	require.Equal(t, 18, vitest(t, "usechat.test.js", "", controlEnv+"="+serveChats(t)))
}

func TestAGUIClient(t *testing.T) {
	require.Equal(t, 18, vitest(t, "agui.test.js", "", controlEnv+"="+serveChats(t)))
}

func TestWebChatExample(t *testing.T) {
	// The server may have to be built, which takes longer than a test in vitest is given.
	server, err := devserver.Start(t.Context(), t.Output())
	require.NoError(t, err)
	require.NoError(t, server.Stop())

	program := filepath.Join(t.TempDir(), "webchat")
	build := exec.CommandContext(t.Context(), "go", "build", "-C", "../../examples/webchat", "-o", program, ".")
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOWORK=off")
	out, err := build.CombinedOutput()
	require.NoError(t, err, "%s", out)
	require.Equal(t, 2, vitest(t, "webchat.test.js", "", "WEBCHAT="+program))
}

// A chatHost is one process's connections. Its values go through a codec, so they are not JSON in the store.
type chatHost struct {
	store   *remote.Client
	streams *provider.Provider
	client.Client
}

func dialChats(config []string) (h chatHost, err error) {
	if h.store, err = remote.Dial(context.Background(), config[2], remote.Options{}); err != nil {
		return h, err
	}
	h.streams = provider.New(h.store)
	options := (&devserver.Server{Address: config[0], Namespace: config[1]}).ClientOptions(h.streams)
	options.Logger = log.NewStructuredLogger(slog.New(slog.DiscardHandler))
	options.DataConverter = converter.NewCodecDataConverter(converter.GetDefaultDataConverter(), converter.NewZlibCodec(converter.ZlibCodecOptions{AlwaysEncode: true}))
	h.Client, err = client.Dial(options)
	return h, err
}

func runChatWorker(config []string) error {
	h, err := dialChats(config)
	if err != nil {
		return err
	}
	w := worker.New(h.Client, "chat", worker.Options{StickyScheduleToStartTimeout: time.Second, MaxHeartbeatThrottleInterval: time.Second / 2})
	w.RegisterWorkflow(scriptedChat)
	w.RegisterWorkflow(subAgent)
	w.RegisterActivity(act)
	if err := w.Start(); err != nil {
		return err
	}
	// Standard input closes if the test dies.
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}

// serveChats starts Temporal, a store, a worker and two replicas of a web server, and returns the URL of a balancer in front of those.
func serveChats(t *testing.T) string {
	temporal, err := devserver.Start(t.Context(), t.Output())
	require.NoError(t, err)
	t.Cleanup(func() { _ = temporal.Stop() })
	store, err := engine.Open(t.TempDir(), engine.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, store.Close()) })
	shared, err := remote.Serve(t.Context(), store, "127.0.0.1:0", remote.ServerOptions{})
	require.NoError(t, err)
	t.Cleanup(func() { _ = shared.Close() })
	config := []string{temporal.Address, temporal.Namespace, shared.Addr().String()}

	// One replica gets each POST and the other each GET, so no reply is resumed where it was started.
	replicas := map[string]http.Handler{}
	for _, method := range []string{http.MethodPost, http.MethodGet} {
		h, err := dialChats(config)
		require.NoError(t, err)
		t.Cleanup(func() {
			_ = h.streams.Close()
			h.Close()
			_ = h.store.Close()
		})
		replicas[method] = h.routes(t)
	}
	mux := http.NewServeMux()
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) { replicas[r.Method].ServeHTTP(w, r) })
	mux.HandleFunc("/gate/", serveGates())

	var running atomic.Pointer[exec.Cmd]
	replaceWorker := func(next *exec.Cmd) {
		if old := running.Swap(next); old != nil {
			_, _ = old.Process.Kill(), old.Wait()
		}
	}
	startWorker := func(http.ResponseWriter, *http.Request) {
		replaceWorker(nil)
		cmd := exec.Command(os.Args[0])
		cmd.Env, cmd.Stderr = append(os.Environ(), workerEnv+"="+strings.Join(config, " "), controlEnv+"="+server.URL), os.Stderr
		if _, err := cmd.StdinPipe(); assert.NoError(t, err) && assert.NoError(t, cmd.Start()) {
			replaceWorker(cmd)
		}
	}
	mux.HandleFunc("POST /kill-worker", startWorker)
	startWorker(nil, nil)
	t.Cleanup(func() { replaceWorker(nil) })
	return server.URL
}

// serveGates holds each GET until its path has had a POST.
func serveGates() http.HandlerFunc {
	var gates sync.Map
	return func(_ http.ResponseWriter, r *http.Request) {
		gate, _ := gates.LoadOrStore(r.URL.Path, make(chan struct{}))
		if r.Method == http.MethodPost {
			close(gate.(chan struct{}))
		}
		select {
		case <-gate.(chan struct{}):
		case <-r.Context().Done():
		}
	}
}

func (h chatHost) routes(t *testing.T) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /api/chat", func(w http.ResponseWriter, r *http.Request) {
		if req, err := aisdk.ReadRequest(w, r); assert.NoError(t, err) && assert.NoError(t, h.startTurn(r.Context(), req.Turn)) {
			aisdk.Serve(w, r, h.streams.Chat(req.Turn.ChatID), req)
		}
	})
	mux.HandleFunc("POST /agent", func(w http.ResponseWriter, r *http.Request) {
		if req, err := agui.ReadRequest(w, r); assert.NoError(t, err) && assert.NoError(t, h.startTurn(r.Context(), req.Turn)) {
			agui.Serve(w, r, h.streams.Chat(req.Turn.ChatID), req)
		}
	})
	for pattern, serve := range map[string]func(http.ResponseWriter, *http.Request, chat.Conversation){
		"GET /api/chat/{id}/stream": aisdk.Resume, "GET /api/chat/{id}": aisdk.History, "/agent/{id}/stream": agui.Resume,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			conversation := h.streams.Chat(r.PathValue("id"))
			conversation.FollowReuse = strings.HasPrefix(r.PathValue("id"), "outliving-")
			serve(w, r, conversation)
		})
	}
	mux.HandleFunc("POST /control/{id}/{action}", func(_ http.ResponseWriter, r *http.Request) {
		switch id, action := r.PathValue("id"), r.PathValue("action"); action {
		case "terminate":
			assert.NoError(t, h.TerminateWorkflow(r.Context(), id, "", secretCause))
		case "cancel":
			assert.NoError(t, h.CancelWorkflow(r.Context(), id, ""))
		default:
			assert.NoError(t, h.SignalWorkflow(r.Context(), id, "", "control", action))
		}
	})
	return mux
}

func (h chatHost) startTurn(ctx context.Context, turn chat.Turn) error {
	start := client.StartWorkflowOptions{ID: turn.ChatID, TaskQueue: "chat", WorkflowIDConflictPolicy: enumspb.WORKFLOW_ID_CONFLICT_POLICY_USE_EXISTING}
	_, err := h.UpdateWithStartWorkflow(ctx, client.UpdateWithStartWorkflowOptions{
		StartWorkflowOperation: h.NewWithStartWorkflowOperation(start, scriptedChat),
		UpdateOptions:          client.UpdateWorkflowOptions{UpdateID: turn.ID, UpdateName: "turn", Args: []any{turn}, WaitForStage: client.WorkflowUpdateStageAccepted},
	})
	return err
}
