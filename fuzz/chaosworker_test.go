package fuzz

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider"
	"github.com/streambed/streambed/remote"
)

const (
	chaosWorkerVar = "STREAMBED_CHAOS_WORKER"
	// chaosNotifier is the slot of the one worker that notifies channels.
	chaosNotifier = 0
)

// A chaosWorker is the configuration of a worker process.
type chaosWorker struct {
	// Kind is "embedded" or a key of chaosSharedStores, and Store says where that store is.
	Kind, Store         string
	Temporal, Namespace string
	// Hook is the callback of the channels' audience, if there is one.
	Hook string
	// Workflows is how many run chaosWorkflow.
	Workflows int
	// Planted is a key of chaosPlantedFaults, or empty.
	Planted string
	Slot    int
	// Last says that the run is ending.
	Last bool
}

var chaosSharedStores = map[string]func(t *testing.T, address string) protocol.Store{
	"grpc": func(t *testing.T, address string) protocol.Store {
		store, err := remote.Dial(t.Context(), address, remote.Options{})
		require.NoError(t, err)
		return store
	},
}

func (config *chaosWorker) open(t *testing.T) *provider.Provider {
	var options []provider.Option
	if config.Hook != "" {
		options = append(options, provider.AllowCallbacks(config.Hook))
	}
	if config.Kind == "embedded" {
		streams, err := provider.Open(config.Store, options...)
		require.NoError(t, err)
		return streams
	}
	store := chaosSharedStores[config.Kind](t, config.Store)
	if config.Planted != "" {
		store = faultyStore{store, chaosPlantedFaults[config.Planted].spoil}
	}
	return provider.New(store, options...)
}

// runChaosWorker is the process that gets killed. Its readers report what they see.
func runChaosWorker(t *testing.T, encoded string) {
	var config chaosWorker
	require.NoError(t, json.Unmarshal([]byte(encoded), &config))
	streams := config.open(t)
	c, err := client.Dial(client.Options{
		HostPort: config.Temporal, Namespace: config.Namespace, Identity: fmt.Sprint("worker-", config.Slot),
		Logger: chaosSilent, Plugins: []client.Plugin{streams},
	})
	require.NoError(t, err)
	w := worker.New(c, "chaos", worker.Options{
		StickyScheduleToStartTimeout: 200 * time.Millisecond, DeadlockDetectionTimeout: time.Minute, MaxHeartbeatThrottleInterval: 100 * time.Millisecond,
	})
	w.RegisterWorkflowWithOptions(chaosWorkflow(func() *chaosTrace { return new(chaosTrace) }), workflow.RegisterOptions{Name: "chaos"})
	w.RegisterActivityWithOptions(chaosActivity, activity.RegisterOptions{Name: "chaos"})
	w.RegisterWorkflowWithOptions(chaosListener, workflow.RegisterOptions{Name: "listener"})
	w.RegisterWorkflowWithOptions(chaosConversation, workflow.RegisterOptions{Name: "conversation"})
	w.RegisterActivityWithOptions(chaosAnswer, activity.RegisterOptions{Name: "answer"})
	w.RegisterWorkflowWithOptions(chaosAgent, workflow.RegisterOptions{Name: "agent"})
	w.RegisterWorkflowWithOptions(chaosFollower, workflow.RegisterOptions{Name: "follower"})
	require.NoError(t, w.Start())
	if config.Hook != "" && config.Slot == chaosNotifier {
		go notifyChaos(t.Context(), c, streams.Channels(), config.Hook, config.Last)
	}
	for i := range config.Workflows {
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
	// The process ends with this pipe, however the test does.
	_, _ = io.Copy(io.Discard, os.Stdin)
}

// A chaosFleet is the worker processes, one in each slot, and what they have printed.
type chaosFleet struct {
	t        *testing.T
	direct   client.Client
	audience *chaosAudience
	config   chaosWorker

	mu    sync.Mutex
	slots []*chaosProcess
	// seen has each chaosLine that a reader reported, and resets each request for an activity's reset.
	seen, resets map[string]bool
	// refusals counts, by reason, the writes of activities that were refused.
	refusals map[string]int
}

type chaosProcess struct {
	*os.Process
	ended chan struct{}
}

func startChaosFleet(t *testing.T, direct client.Client, audience *chaosAudience, workers int, config chaosWorker) *chaosFleet {
	f := &chaosFleet{
		t: t, direct: direct, audience: audience, config: config, slots: make([]*chaosProcess, workers),
		seen: map[string]bool{}, resets: map[string]bool{}, refusals: map[string]int{},
	}
	t.Cleanup(f.stop)
	for slot := range workers {
		f.restart(slot)
	}
	return f
}

// restart kills the process in a slot, if any, and starts another.
func (f *chaosFleet) restart(slot int) {
	f.slots[slot].stop()
	f.config.Slot = slot
	config, err := json.Marshal(f.config)
	require.NoError(f.t, err)
	cmd := exec.Command(os.Args[0], "-test.run=^TestChaos$")
	cmd.Env, cmd.Stderr = append(os.Environ(), chaosWorkerVar+"="+string(config)), os.Stderr
	_, err = cmd.StdinPipe()
	require.NoError(f.t, err)
	out, err := cmd.StdoutPipe()
	require.NoError(f.t, err)
	f.mu.Lock()
	defer f.mu.Unlock()
	require.NoError(f.t, cmd.Start())
	process := &chaosProcess{cmd.Process, make(chan struct{})}
	f.slots[slot] = process
	go func() {
		defer close(process.ended)
		lines := bufio.NewReader(out)
		// A line that a kill cut short comes with an error.
		for line, err := lines.ReadString('\n'); err == nil; line, err = lines.ReadString('\n') {
			f.note(line)
		}
		assert.ErrorContains(f.t, cmd.Wait(), "killed", "a worker stopped by itself")
	}()
}

func (p *chaosProcess) stop() {
	if p != nil {
		_ = p.Kill()
		<-p.ended
	}
}

func (f *chaosFleet) stop() {
	for _, process := range f.slots {
		process.stop()
	}
}

// kill kills the worker with an identity, and returns its slot.
func (f *chaosFleet) kill(identity string) (slot int) {
	_, err := fmt.Sscanf(identity, "worker-%d", &slot)
	assert.NoError(f.t, err)
	f.mu.Lock()
	defer f.mu.Unlock()
	_ = f.slots[slot].Kill()
	return slot
}

// note takes a line that a worker printed.
func (f *chaosFleet) note(line string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch verb, rest, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " "); verb {
	case "saw":
		f.seen[verb+" "+rest] = true
	case "refused":
		f.refusals[rest]++
	case "reset":
		// Each rerun asks again, and would never end if it got its way.
		if !f.resets[rest] {
			f.resets[rest] = true
			go f.resetActivity(strings.Fields(rest))
		}
	default:
		assert.True(f.t, f.audience.note(line), "a worker printed: %s", line)
	}
}

// resetActivity takes the ids of a workflow, a run and an activity. It may come too late: the audit counts the resets that showed.
func (f *chaosFleet) resetActivity(ids []string) {
	_, _ = f.direct.WorkflowService().ResetActivity(f.t.Context(), &workflowservice.ResetActivityRequest{
		Namespace: f.config.Namespace, Execution: &commonpb.WorkflowExecution{WorkflowId: ids[0], RunId: ids[1]},
		Activity: &workflowservice.ResetActivityRequest_Id{Id: ids[2]},
	})
}

// hasSeenRefusals reports whether each kind of fence has had an attempt to stop.
func (f *chaosFleet) hasSeenRefusals() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.refusals["stale"] > 0 && f.refusals[string(streambed.Canceled)] > 0 && f.refusals[string(streambed.TimedOut)] > 0
}
