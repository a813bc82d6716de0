package provider_test

import (
	"bufio"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/remote"
)

// A process is a child that runs until it is killed.
type process struct {
	// ready is the line that it printed once it was working.
	ready string
	kill  func()
	ended chan struct{}
}

func startProcess(t *testing.T, role ...string) *process {
	cmd := child(t, t.Name(), role...)
	// The child ends with this pipe, however the test does.
	_, err := cmd.StdinPipe()
	require.NoError(t, err)
	out, err := cmd.StdoutPipe()
	require.NoError(t, err)
	cmd.Stderr = os.Stderr
	require.NoError(t, cmd.Start())
	p := &process{ended: make(chan struct{})}
	p.kill = func() {
		_ = cmd.Process.Kill()
		<-p.ended
	}
	t.Cleanup(p.kill)
	line, _ := bufio.NewReader(out).ReadString('\n')
	go func() {
		_ = cmd.Wait()
		close(p.ended)
	}()
	var ok bool
	p.ready, ok = strings.CutPrefix(strings.TrimSpace(line), "ready ")
	require.True(t, ok, line)
	return p
}

func (p *process) hasEnded() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

func stayReady(what string) {
	fmt.Println("ready", what)
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func dialStore(t *testing.T, address string) *remote.Client {
	store, err := remote.Dial(t.Context(), address, remote.Options{Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, store.Close()) })
	return store
}

func onStore(store protocol.Store) option {
	return withStore(func(protocol.Store) protocol.Store { return store })
}

// A trap kills the first process to reach the point that it is set at.
type trap string

func (dir trap) set(t *testing.T, point string) {
	require.NoError(t, os.WriteFile(filepath.Join(string(dir), point), nil, 0o600))
}

func (dir trap) reach(point string) {
	if os.Remove(filepath.Join(string(dir), point)) == nil {
		die()
	}
}

type trapped struct {
	protocol.Store
	trap       trap
	publishing sync.Map
}

func (s *trapped) Stage(ctx context.Context, id streambed.StreamID, task streambed.Task, effects protocol.Effects) error {
	err := s.Store.Stage(ctx, id, task, effects)
	if len(effects.Entries) > 0 {
		s.trap.reach("after the stage")
		s.publishing.Store(task.ID, true)
	}
	return err
}

func (s *trapped) Promote(ctx context.Context, id streambed.StreamID, task streambed.Task) (protocol.Receipt, error) {
	if _, own := s.publishing.Load(task.ID); own {
		s.trap.reach("before the promotion")
	}
	return s.Store.Promote(ctx, id, task)
}

// echoing answers each token, and signs the answer, until the token "end".
func echoing(signature string) func(workflow.Context) error {
	return func(ctx workflow.Context) error {
		for value, err := range tokens.Reader(ctx).Pace(time.Millisecond).Values(ctx) {
			if err != nil || value == "end" {
				return err
			}
			must(decisions.Publish(ctx, value+signature))
		}
		return nil
	}
}

// The test's own process has no provider, so whatever is settled or woken, a surviving worker did it.
func TestWorkersShareStore(t *testing.T) {
	t.Parallel()
	if args := role(); len(args) > 0 {
		traps := trap(args[2])
		newRig(t, onQueue(args[1]), onStore(&trapped{Store: dialStore(t, args[0]), trap: traps}), withNetwork(func(_ *updateRequest, send func() error) error {
			traps.reach("before the wake")
			return send()
		})).serve(echoing(" by " + args[3]))
		stayReady(args[3])
		return
	}
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	defer cancel()
	store := openServed(t, t.TempDir()).(*served)
	t.Cleanup(func() { require.NoError(t, store.Close()) })
	queue, traps := rand.Text(), trap(t.TempDir())
	hire := func(n int) *process {
		return startProcess(t, store.server.Addr().String(), queue, string(traps), strconv.Itoa(n))
	}
	workers := []*process{hire(0), hire(1), hire(2)}

	// No task times out within the test, so only a survivor's fence moves a dead worker's task on.
	c := dial(t, clientOptions())
	run, err := c.ExecuteWorkflow(ctx, client.StartWorkflowOptions{ID: queue, TaskQueue: queue, WorkflowTaskTimeout: 2 * patience}, "wf")
	require.NoError(t, err)
	var stream streambed.Info
	require.Eventually(t, func() bool {
		stream, _ = store.Lookup(ctx, streambed.Name{Owner: streambed.OwnerWorkflow, Namespace: temporalServer.Namespace, ID: queue, Run: run.GetRunID()})
		return stream.Watcher != ""
	}, patience, 10*time.Millisecond)
	producer := streambed.NewProducer(store, stream.ID, streambed.ProducerOptions{})
	say := func(value string) {
		payload, err := converter.GetDefaultDataConverter().ToPayload(value)
		require.NoError(t, err)
		_, err = producer.Append(ctx, streambed.Entry{Topic: tokens.Name(), Metadata: streambed.NewMetadata(payload.GetMetadata()), Body: payload.GetData()})
		require.NoError(t, err)
	}
	answers := func() (all []string) {
		page, _ := store.Read(ctx, streambed.ReadRequest{Stream: stream.ID, Topics: []string{decisions.Name()}})
		for _, record := range page.Records {
			all = append(all, strings.Trim(string(record.Body), `"`))
		}
		return all
	}

	points := []string{"after the stage", "before the wake", "before the promotion"}
	for i, point := range points {
		// A task that is under way would read the record with no wake.
		require.Eventually(t, func() bool {
			described, err := c.DescribeWorkflow(ctx, queue, "")
			return err == nil && described.RawResponse.GetPendingWorkflowTask() == nil
		}, patience, 10*time.Millisecond)
		traps.set(t, point)
		say(point)
		require.Eventually(t, func() bool { return len(answers()) > i && slices.ContainsFunc(workers, (*process).hasEnded) }, patience, 10*time.Millisecond, point)
		dead := slices.IndexFunc(workers, (*process).hasEnded)
		value, author, _ := strings.Cut(answers()[i], " by ")
		require.Equal(t, point, value)
		require.Equal(t, point == "before the promotion", author == workers[dead].ready, "%s: only a task that Temporal had accepted counts", point)
		workers[dead] = hire(3 + i)
	}
	// The last victim took the run's next task with it.
	require.NoError(t, c.TerminateWorkflow(ctx, queue, "", "test"))
	require.Len(t, answers(), len(points))
	require.Eventually(t, func() bool {
		stream, _ = store.Describe(ctx, stream.ID)
		return stream.Closed == streambed.Terminated && len(stream.Stages) == 0
	}, patience, 10*time.Millisecond)
}

func TestOneOfManyProvidersSendsEachWake(t *testing.T) {
	t.Parallel()
	var wakes atomic.Int32
	counted := withNetwork(func(_ *updateRequest, send func() error) error {
		wakes.Add(1)
		return send()
	})
	r := newRig(t, counted).serve(echoing(""))
	run := r.start()
	r.awaitReader()
	var waiting sync.WaitGroup
	for range 3 {
		waiting.Add(1)
		newRig(t, counted, onStore(awaited{r.store, sync.OnceFunc(waiting.Done)}))
	}
	waiting.Wait()

	for _, value := range numbered("v", 20) {
		cursor := r.append(value)
		_, err := first(decisions.Subscribe(r.ctx, r.stream(), streambed.After(cursor)))
		require.NoError(t, err)
	}
	r.append("end")
	require.NoError(t, run.Get(r.ctx, nil))
	require.Less(t, int(wakes.Load()), 2*21, "four would send each")
}

// An awaited store says when its provider waits for a run to fall behind.
type awaited struct {
	protocol.Store
	waits func()
}

func (s awaited) AwaitRun(ctx context.Context, req protocol.RunRequest) (protocol.RunStatus, error) {
	s.waits()
	return s.Store.AwaitRun(ctx, req)
}
