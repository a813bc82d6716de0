package main

import (
	"context"
	"crypto/rand"
	"io"
	"log"
	"net"
	"os"
	"os/exec"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/devserver"
	"github.com/streambed/streambed/provider"
	"github.com/streambed/streambed/remote"
)

var words = provider.NewTopic[string]("words")

// say is a workflow that publishes a word and, if it stays, never ends by itself.
func say(ctx workflow.Context, word string, stays bool) error {
	if err := words.Publish(ctx, word); err != nil {
		return err
	}
	return workflow.Await(ctx, func() bool { return !stays })
}

// A cluster is one namespace of a real Temporal server, with a client that has no provider.
type cluster struct {
	devserver.Server
	client.Client
}

func startCluster(t *testing.T) *cluster {
	server, err := devserver.Start(t.Context(), t.Output(),
		`system.namespaceMinRetentionLocal="1s"`, `history.retentionTimerJitterDuration="1ms"`, `history.workflowIdReuseMinimalInterval="0s"`,
		"matching.numTaskqueueReadPartitions=1", "matching.numTaskqueueWritePartitions=1")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, server.Stop()) })
	return &cluster{*server, dialTemporal(t, server.ClientOptions())}
}

func dialTemporal(t *testing.T, options client.Options) client.Client {
	c, err := client.Dial(options)
	require.NoError(t, err)
	t.Cleanup(c.Close)
	return c
}

// sibling returns a new namespace of the same server.
func (c *cluster) sibling(t *testing.T, retention time.Duration) *cluster {
	server := c.Server
	server.Namespace = rand.Text()
	_, err := c.WorkflowService().RegisterNamespace(t.Context(), &workflowservice.RegisterNamespaceRequest{
		Namespace: server.Namespace, WorkflowExecutionRetentionPeriod: durationpb.New(retention),
	})
	require.NoError(t, err)
	return &cluster{server, dialTemporal(t, server.ClientOptions())}
}

// serve starts a server that finds the cluster by its environment.
func (c *cluster) serve(t *testing.T, dir string, args ...string) *server {
	sh := shell{t, []string{"TEMPORAL_ADDRESS=" + c.Address, "TEMPORAL_NAMESPACE=" + c.Namespace}}
	return sh.prepareServer(dir, append([]string{"--http", ":0", "--grpc", ":0", "--temporal"}, args...)...).ready()
}

// say starts that workflow, on the task queue that has its id.
func (c *cluster) say(t *testing.T, id, word string, stays bool) client.WorkflowRun {
	run, err := c.ExecuteWorkflow(t.Context(), client.StartWorkflowOptions{ID: id, TaskQueue: id}, say, word, stays)
	require.NoError(t, err)
	return run
}

// work runs a worker on a store until stop is called, or the test ends.
func work(t *testing.T, options client.Options, store streambed.Store, queue string, workflows ...any) (stop func()) {
	streams := provider.New(store)
	options.Plugins = []client.Plugin{streams}
	w := worker.New(dialTemporal(t, options), queue, worker.Options{LocalActivityWorkerOnly: true})
	for _, wf := range append(workflows, say) {
		w.RegisterWorkflow(wf)
	}
	require.NoError(t, w.Start())
	stop = func() {
		w.Stop()
		require.NoError(t, streams.Close())
	}
	t.Cleanup(stop)
	return stop
}

func (s *server) store(token string) *remote.Client {
	store, err := remote.Dial(s.t.Context(), s.grpc, remote.Options{Token: token})
	require.NoError(s.t, err)
	s.t.Cleanup(func() { require.NoError(s.t, store.Close()) })
	return store
}

// afterCompletions calls f each time that Temporal has accepted a task, before the provider hears of it.
func afterCompletions(options client.Options, f func()) client.Options {
	options.ConnectionOptions.DialOptions = []grpc.DialOption{grpc.WithChainUnaryInterceptor(
		func(ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
			err := invoke(ctx, method, req, reply, conn, opts...)
			if _, completes := req.(*workflowservice.RespondWorkflowTaskCompletedRequest); completes && err == nil {
				f()
			}
			return err
		})}
	return options
}

// dyingWorkerVariable makes the test binary a worker, and has the arguments of runDyingWorker.
const dyingWorkerVariable = "STREAMBED_TEST_DYING_WORKER"

// runDyingWorker kills its process when Temporal has accepted its first task.
func runDyingWorker(temporalAddress, namespace, storeAddress, queue string) {
	store, err := remote.Dial(context.Background(), storeAddress, remote.Options{})
	if err != nil {
		log.Fatal(err)
	}
	server := devserver.Server{Address: temporalAddress, Namespace: namespace}
	c, err := client.Dial(afterCompletions(server.ClientOptions(provider.New(store)), func() {
		self, _ := os.FindProcess(os.Getpid()) // It exists.
		_ = self.Kill()
		select {}
	}))
	if err != nil {
		log.Fatal(err)
	}
	w := worker.New(c, queue, worker.Options{LocalActivityWorkerOnly: true})
	w.RegisterWorkflow(say)
	log.Fatal(w.Run(nil))
}

// workUntilKilled returns when that worker has died.
func (c *cluster) workUntilKilled(s *server, queue string) {
	ctx, cancel := context.WithTimeout(s.t.Context(), patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, os.Args[0])
	cmd.Env = []string{dyingWorkerVariable + "=" + c.Address + " " + c.Namespace + " " + s.grpc + " " + queue}
	out, err := cmd.CombinedOutput()
	require.NoError(s.t, ctx.Err(), "%s", out)
	require.ErrorContains(s.t, err, "killed", "%s", out)
}

// A gate is an address that drops every connection, until it is given a server to pass them to.
type gate struct {
	address     string
	to          atomic.Pointer[string]
	connections atomic.Int32
}

func newGate(t *testing.T) *gate {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, listener.Close()) })
	g := &gate{address: listener.Addr().String()}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			g.connections.Add(1)
			go g.pass(conn)
		}
	}()
	return g
}

func (g *gate) pass(conn net.Conn) {
	defer func() { _ = conn.Close() }()
	to := g.to.Load()
	if to == nil {
		return
	}
	server, err := net.Dial("tcp", *to)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(server, conn)
		_ = server.Close()
	}()
	_, _ = io.Copy(conn, server)
}
