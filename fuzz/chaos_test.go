package fuzz

import (
	"bufio"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/devserver"
	"github.com/streambed/streambed/provider"
)

var (
	chaosKills = flag.Int("kills", 10, "how many times TestChaos kills its worker; 10 are enough for every kind of fault")
	chaosSeed  = flag.Uint64("chaos-seed", 1, "the seed of TestChaos's faults; the scheduler and the server add their own chance")
)

const (
	chaosWorkerVar = "STREAMBED_CHAOS_WORKER"
	chaosWorkflows = 8
)

var chaosSilent = log.NewStructuredLogger(slog.New(slog.DiscardHandler))

func chaosID(i int) string { return fmt.Sprint("chaos-", i) }

func TestChaos(t *testing.T) {
	if args := strings.Split(os.Getenv(chaosWorkerVar), "\n"); len(args) == 5 {
		runChaosWorker(t, args[0], args[1], args[2], args[3], args[4] == "true")
		return
	}
	ctx, dir := t.Context(), t.TempDir()
	server, err := devserver.Start(ctx, os.Stderr, `history.workflowIdReuseMinimalInterval="0s"`,
		"matching.numTaskqueueReadPartitions=1", "matching.numTaskqueueWritePartitions=1")
	require.NoError(t, err)
	t.Cleanup(func() { _ = server.Stop() })
	direct, err := client.Dial(server.ClientOptions())
	require.NoError(t, err)
	t.Cleanup(direct.Close)
	network := startChaosProxy(t, server.Address, *chaosSeed, func(resource string) {
		_ = direct.SignalWorkflow(ctx, resource[max(strings.Index(resource, "chaos-"), 0):], "", "race", nil)
	})

	var runs []client.WorkflowRun
	firstRuns := map[string]string{}
	for i := range chaosWorkflows {
		run, err := direct.ExecuteWorkflow(ctx, client.StartWorkflowOptions{ID: chaosID(i), TaskQueue: "chaos", WorkflowTaskTimeout: 2 * time.Second}, "chaos")
		require.NoError(t, err)
		runs, firstRuns[run.GetID()] = append(runs, run), run.GetRunID()
	}

	audience := startChaosAudience(t, direct)
	seen, last := map[string]bool{}, false
	// work runs a worker until it is killed.
	work := func(started func(kill func())) {
		cmd := exec.CommandContext(ctx, os.Args[0], "-test.run=^TestChaos$", "-test.timeout=2m")
		cmd.Env, cmd.Stderr = append(os.Environ(), chaosWorkerVar+"="+strings.Join([]string{dir, network.address, server.Namespace, audience.hook.URL, fmt.Sprint(last)}, "\n")), os.Stderr
		out, err := cmd.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, cmd.Start())
		started(func() { _ = cmd.Process.Kill() })
		var other []string
		for lines := bufio.NewReader(out); ; {
			line, err := lines.ReadString('\n')
			if err == io.EOF {
				break
			}
			require.NoError(t, err)
			if strings.HasPrefix(line, "saw ") {
				seen[strings.TrimSuffix(line, "\n")] = true
			} else if !audience.note(line) {
				other = append(other, line)
			}
		}
		require.ErrorContains(t, cmd.Wait(), "killed", "the worker stopped by itself: %s", other)
		require.Empty(t, other)
	}
	for range *chaosKills {
		work(network.arm)
	}
	network.arm(nil)
	last = true
	finished := make(chan error, 1)
	work(func(kill func()) {
		go func() {
			defer kill()
			finished <- errors.Join(finishChaos(ctx, direct, runs), audience.finish(ctx))
		}()
	})
	require.NoError(t, <-finished)

	audience.check(t)
	totals := checkChaos(t, server, dir, firstRuns, seen)
	t.Logf("%d kills; faults: %v", *chaosKills, network.faults)
	t.Logf("%+v", totals)
	network.requireEveryFault(t, *chaosKills)
}

func finishChaos(ctx context.Context, c client.Client, runs []client.WorkflowRun) error {
	for _, run := range runs {
		if err := c.SignalWorkflow(ctx, run.GetID(), "", "stop", nil); err != nil {
			return err
		}
	}
	for _, run := range runs {
		if err := run.Get(ctx, nil); err != nil {
			return err
		}
	}
	return nil
}

// runChaosWorker is the process that gets killed. Its readers report what they see.
func runChaosWorker(t *testing.T, dir, address, namespace, hook string, last bool) {
	streams, err := provider.Open(dir, provider.AllowCallbacks(hook))
	require.NoError(t, err)
	c, err := client.Dial(client.Options{HostPort: address, Namespace: namespace, Logger: chaosSilent, Plugins: []client.Plugin{streams}})
	require.NoError(t, err)
	w := worker.New(c, "chaos", worker.Options{StickyScheduleToStartTimeout: 200 * time.Millisecond, DeadlockDetectionTimeout: time.Minute})
	w.RegisterWorkflowWithOptions(chaosWorkflow(func() *chaosTrace { return new(chaosTrace) }), workflow.RegisterOptions{Name: "chaos"})
	w.RegisterActivityWithOptions(chaosActivity, activity.RegisterOptions{Name: "chaos"})
	w.RegisterWorkflowWithOptions(chaosListener, workflow.RegisterOptions{Name: "listener"})
	require.NoError(t, w.Start())
	go notifyChaos(t.Context(), c, streams.Channels(), hook, last)
	for i := range chaosWorkflows {
		go func() {
			for record, err := range streams.Workflow(chaosID(i)).Subscribe(t.Context(), streambed.Beginning().SkipTruncated()) {
				var value string
				if err == nil && record.Value.HasValue() {
					err = record.Value.Get(&value)
				}
				if err != nil {
					fmt.Println("a reader failed:", err)
				} else if record.Kind != streambed.Gap {
					fmt.Println(chaosLine(chaosID(i), record.Kind, record.Offset, value))
				}
			}
		}()
	}
	<-t.Context().Done()
}
