package fuzz

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"

	"github.com/streambed/streambed/engine"
	"github.com/streambed/streambed/internal/devserver"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider"
	"github.com/streambed/streambed/remote"
)

var (
	chaosKills = flag.Int("kills", 10, "how many times TestChaos kills a worker; 10 are enough for every kind of fault")
	chaosSeed  = flag.Uint64("chaos-seed", 1, "the seed of TestChaos's faults; the scheduler and the server add their own chance")
)

// chaosPatience bounds each wait, so that a stall is reported as one.
const chaosPatience = 3 * time.Minute

var chaosSilent = log.NewStructuredLogger(slog.New(slog.DiscardHandler))

func chaosID(i int) string { return fmt.Sprint("chaos-", i) }

// A chaosStore is the store as the test itself has it.
type chaosStore interface {
	protocol.Store
	Tidy(context.Context) error
}

// TestChaos has one worker, with the store embedded. It is also the entry point of every worker process.
func TestChaos(t *testing.T) {
	if config := os.Getenv(chaosWorkerVar); config != "" {
		runChaosWorker(t, config)
		return
	}
	dir := t.TempDir()
	run := startChaos(t, 1, chaosWorker{Kind: "embedded", Store: dir, Workflows: 5})
	run.killWorkers()
	run.finish()
	run.check(openChaosEngine(t, dir))
}

func TestChaosOverGRPC(t *testing.T) {
	store, address := serveChaosStore(t)
	runSharedChaos(t, store, chaosWorker{Kind: "grpc", Store: address})
}

// runSharedChaos has three workers. Conversations, which fail and are retried and reset, run beside the other workflows.
func runSharedChaos(t *testing.T, store chaosStore, config chaosWorker) {
	config.Workflows = 2
	run := startChaos(t, 3, config)
	operator := startChaosOperator(t, run.direct, run.server.Namespace, store)
	run.killWorkers()
	operator.await(func(a *chaosAudit) bool { return len(a.missing()) == 0 && run.fleet.hasSeenRefusals() })
	run.network.arm(nil)
	operator.finish()
	run.finish()

	audit := operator.audit(run.check(store))
	t.Logf("%d conversations: %v", len(operator.finished), audit.events)
	require.Empty(t, audit.findings)
	require.Empty(t, audit.missing(), "these never happened")
	require.True(t, run.fleet.hasSeenRefusals(), "writes that were refused: %v", run.fleet.refusals)
}

func openChaosEngine(t *testing.T, dir string) chaosStore {
	store, err := engine.Open(dir, engine.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, store.Close()) })
	return store
}

func serveChaosStore(t *testing.T) (store chaosStore, address string) {
	store = openChaosEngine(t, t.TempDir())
	server, err := remote.Serve(t.Context(), store, "127.0.0.1:0", remote.ServerOptions{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, server.Close()) })
	return store, server.Addr().String()
}

func startChaosServer(t *testing.T) (*devserver.Server, client.Client) {
	server, err := devserver.Start(t.Context(), os.Stderr, `history.workflowIdReuseMinimalInterval="0s"`,
		"matching.numTaskqueueReadPartitions=1", "matching.numTaskqueueWritePartitions=1",
		// By default no timer, and so no retry, comes in less than a second.
		`history.timerProcessorMaxTimeShift="20ms"`)
	require.NoError(t, err)
	t.Cleanup(func() { _ = server.Stop() })
	direct, err := client.Dial(server.ClientOptions())
	require.NoError(t, err)
	t.Cleanup(direct.Close)
	return server, direct
}

func dialChaos(t *testing.T, server *devserver.Server, store protocol.Store) (*provider.Provider, client.Client) {
	streams := provider.New(store)
	c, err := client.Dial(server.ClientOptions(streams))
	require.NoError(t, err)
	t.Cleanup(func() {
		c.Close()
		require.NoError(t, streams.Close())
	})
	return streams, c
}

// A chaosRun is a server, its workers behind a proxy, and the workflows that run until they are told to stop.
type chaosRun struct {
	t        *testing.T
	server   *devserver.Server
	direct   client.Client
	network  *chaosProxy
	fleet    *chaosFleet
	audience *chaosAudience
	// firstRuns are by workflow id.
	firstRuns map[string]string
	// tree and follower are the first runs of the tree's root, and of the workflow that reads its stream.
	tree, follower string
}

func startChaos(t *testing.T, workers int, config chaosWorker) *chaosRun {
	r := &chaosRun{t: t, firstRuns: map[string]string{}}
	r.server, r.direct = startChaosServer(t)
	r.network = startChaosProxy(t, r.server.Address, *chaosSeed, func(resource string) {
		_ = r.direct.SignalWorkflow(t.Context(), resource[max(strings.Index(resource, "chaos-"), 0):], "", "race", nil)
	})
	for i := range config.Workflows {
		r.firstRuns[chaosID(i)] = r.start(chaosID(i), "chaos")
	}
	r.tree, r.follower = r.start(chaosTreeID, "agent", roleRoot), r.start(chaosFollowerID, "follower")
	r.audience = startChaosAudience(t, r.direct)
	config.Temporal, config.Namespace, config.Hook = r.network.address, r.server.Namespace, r.audience.hook.URL
	r.fleet = startChaosFleet(t, r.direct, r.audience, workers, config)
	return r
}

// start returns the workflow's first run.
func (r *chaosRun) start(id, workflowType string, args ...any) string {
	options := client.StartWorkflowOptions{ID: id, TaskQueue: "chaos", WorkflowTaskTimeout: 2 * time.Second}
	run, err := r.direct.ExecuteWorkflow(r.t.Context(), options, workflowType, args...)
	require.NoError(r.t, err)
	return run.GetRunID()
}

// killWorkers has the proxy kill workers, one at a time, and replaces each. The proxy's other faults go on afterwards.
func (r *chaosRun) killWorkers() {
	killed := make(chan int, 1)
	for range *chaosKills {
		r.network.arm(func(identity string) { killed <- r.fleet.kill(identity) })
		select {
		case slot := <-killed:
			r.fleet.restart(slot)
		case <-time.After(chaosPatience):
			require.FailNow(r.t, "the workers have stopped completing tasks")
		}
	}
}

// finish ends the faults, lets the workflows complete, and kills the workers.
func (r *chaosRun) finish() {
	ctx, cancel := context.WithTimeout(r.t.Context(), chaosPatience)
	defer cancel()
	r.network.arm(nil)
	r.fleet.config.Last = true
	r.fleet.restart(chaosNotifier)
	for id := range r.firstRuns {
		require.NoError(r.t, r.direct.SignalWorkflow(ctx, id, "", "stop", nil))
	}
	require.NoError(r.t, r.direct.SignalWorkflow(ctx, chaosTreeID, "", "stop", nil))
	for id, first := range r.firstRuns {
		require.NoError(r.t, r.direct.GetWorkflow(ctx, id, first).Get(ctx, nil))
	}
	require.NoError(r.t, r.direct.GetWorkflow(ctx, chaosTreeID, r.tree).Get(ctx, nil))
	require.NoError(r.t, r.direct.GetWorkflow(ctx, chaosFollowerID, r.follower).Get(ctx, nil))
	require.NoError(r.t, r.audience.finish(ctx))
	r.fleet.stop()
}

// check returns the provider that it checked with.
func (r *chaosRun) check(store chaosStore) *provider.Provider {
	streams, c := dialChaos(r.t, r.server, store)
	r.audience.check(r.t)
	totals := checkChaos(r.t, c, streams, store, r.firstRuns, r.fleet.seen)
	checkChaosTree(r.t, c, streams, store, r.tree, r.follower)
	r.t.Logf("%d kills; faults: %v", *chaosKills, r.network.faults)
	r.t.Logf("%+v", totals)
	r.network.requireEveryFault(r.t, *chaosKills)
	return streams
}
