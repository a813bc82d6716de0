//go:build node

package foreigntest

import (
	"context"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	failurepb "go.temporal.io/api/failure/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/engine"
	"github.com/streambed/streambed/internal/devserver"
	"github.com/streambed/streambed/provider"
	"github.com/streambed/streambed/web"
)

const (
	// The ids need escaping in a URL.
	workflowID, replyID = "chats/50% #1?", "reply & more ✓"
	goQueue, nodeQueue  = "go", "node"
	secret              = "secret"
)

type usage struct{ Tokens int }

var (
	tokens = provider.NewTopic[string]("tokens")
	usages = provider.NewTopic[usage]("usage")
	words  = []string{"Hello", ", ", "wörld", " \"👋\"", "\n", "<b>", "bye"}
)

// chat has one reply that is retried and one that is stopped. It returns what it had read of the first when it got its result.
func chat(ctx workflow.Context) (read []string, _ error) {
	options := workflow.ActivityOptions{
		TaskQueue: nodeQueue, ActivityID: replyID, StartToCloseTimeout: time.Minute, RetryPolicy: &temporal.RetryPolicy{InitialInterval: time.Millisecond},
	}
	ctx = workflow.WithActivityOptions(ctx, options)
	if err := tokens.Publish(ctx, "first"); err != nil {
		return nil, err
	}
	reader, reply := tokens.Reader(ctx), workflow.ExecuteActivity(ctx, "reply", words)
	for record, err := range reader.Until(ctx, reply) {
		if err != nil {
			return nil, err
		}
		read = append(read, show(record))
	}
	reader.Close()
	if err := reply.Get(ctx, nil); err != nil {
		return nil, err
	}

	turn, stop := workflow.WithCancel(ctx)
	workflow.ExecuteActivity(turn, "ramble")
	workflow.GetSignalChannel(ctx, "stop").Receive(ctx, nil)
	stop()
	err := tokens.Publish(ctx, "next")
	workflow.GetSignalChannel(ctx, "end").Receive(ctx, nil)
	return read, err
}

func show(record provider.Record[string]) string {
	switch record.Kind {
	case streambed.Data:
		return record.Value
	case streambed.Aborted:
		return "<" + string(record.Outcome) + ">"
	}
	return "<" + record.Kind.String() + ">"
}

func TestForeignActivity(t *testing.T) {
	t.Parallel()
	server, err := devserver.Start(t.Context(), t.Output())
	require.NoError(t, err)
	t.Cleanup(func() { _ = server.Stop() })
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	store, err := engine.Open(t.TempDir(), engine.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, store.Close()) })

	streams, c := connect(t, server, store)
	w := worker.New(c, goQueue, worker.Options{})
	w.RegisterWorkflow(chat)
	require.NoError(t, w.Start())
	t.Cleanup(w.Stop)
	network := &badNetwork{replicas: []http.Handler{replica(t, server, store), replica(t, server, store)}}
	site := httptest.NewServer(network)
	t.Cleanup(site.Close)
	startWorker(t, cancel, server.Address, server.Namespace, nodeQueue, site.URL, secret)

	run, err := c.ExecuteWorkflow(ctx, client.StartWorkflowOptions{ID: workflowID, TaskQueue: goQueue}, chat)
	require.NoError(t, err)
	var told []string
	for record, err := range tokens.Subscribe(ctx, streams.Workflow(workflowID)) {
		require.NoError(t, err, "after %q", told)
		shown := show(record)
		require.Equal(t, shown != "first" && shown != "next", record.ByActivity(replyID), shown)
		if shown == "more" && !slices.Contains(told, shown) {
			require.NoError(t, c.SignalWorkflow(ctx, workflowID, "", "stop", nil))
		}
		if shown == "next" {
			failure := awaitFailure(ctx, t, c).GetApplicationFailureInfo()
			require.Equal(t, "StreamAborted", failure.GetType())
			require.True(t, failure.GetNonRetryable())
			require.NoError(t, c.SignalWorkflow(ctx, workflowID, "", "end", nil))
		}
		if shown != "more" || told[len(told)-1] != shown {
			told = append(told, shown)
		}
	}

	firstReply := slices.Concat([]string{"first", "a", "draft", "<superseded>"}, words, []string{"<finish>"})
	require.Equal(t, slices.Concat(firstReply, []string{"more", "<canceled>", "next"}), told)
	var read []string
	require.NoError(t, run.Get(ctx, &read))
	require.Equal(t, firstReply, read, "the workflow sees the records before the result")
	var used []usage
	for record, err := range usages.Subscribe(ctx, streams.Workflow(workflowID)) {
		require.NoError(t, err)
		if record.Kind == streambed.Data {
			used = append(used, record.Value)
		}
	}
	require.Equal(t, []usage{{len(words)}}, used)
	require.Greater(t, network.requests.Load(), int64(2*faultEvery), "some requests met each fault")
}

// awaitFailure returns that of the first activity to fail for good.
func awaitFailure(ctx context.Context, t *testing.T, c client.Client) *failurepb.Failure {
	events := c.GetWorkflowHistory(ctx, workflowID, "", true, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT)
	for {
		require.True(t, events.HasNext())
		event, err := events.Next()
		require.NoError(t, err)
		if failed := event.GetActivityTaskFailedEventAttributes(); failed != nil {
			return failed.GetFailure()
		}
	}
}

// connect returns a provider on the store, as another process would have, and its client.
func connect(t *testing.T, server *devserver.Server, store streambed.Store) (*provider.Provider, client.Client) {
	streams := provider.New(store)
	c, err := client.Dial(server.ClientOptions(streams))
	require.NoError(t, err)
	t.Cleanup(func() {
		require.NoError(t, streams.Close())
		c.Close()
	})
	return streams, c
}

func replica(t *testing.T, server *devserver.Server, store streambed.Store) http.Handler {
	streams, _ := connect(t, server, store)
	handler, err := streams.Handler(func(r *http.Request, _ streambed.Name, action web.Action) error {
		if action == web.AppendAsActivity && r.Header.Get("Authorization") == "Bearer "+secret {
			return nil
		}
		return web.ErrForbidden
	}, web.Options{Activities: true})
	require.NoError(t, err)
	t.Cleanup(handler.Close)
	return handler
}

const faultEvery = 5

// A badNetwork gives each request to the next replica. In every few it loses one on its way there, and the answer to another.
type badNetwork struct {
	replicas []http.Handler
	requests atomic.Int64
}

func (n *badNetwork) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	number := int(n.requests.Add(1))
	replica := n.replicas[number%len(n.replicas)]
	switch number % faultEvery {
	case 1:
		replica.ServeHTTP(httptest.NewRecorder(), r)
		panic(http.ErrAbortHandler)
	case 3:
		http.Error(w, "<h1>Bad Gateway</h1>", http.StatusBadGateway)
	default:
		replica.ServeHTTP(w, r)
	}
}
