package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/workflow"
	"google.golang.org/grpc"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// idleFor is two of the server's long polls.
const idleFor = 40 * time.Second

// idle holds workflows open, each with a reader inside and a subscriber outside, and counts what that costs.
var idle = workload{name: "idle", entrants: tenfold(1000), temporal: true, once: true, run: func(t *trial) error {
	store, err := t.openStore()
	if err != nil {
		return err
	}
	var storeCalls, temporalCalls atomic.Int64
	h, err := t.host(countedStore{store, &storeCalls}, countCalls(&temporalCalls))
	if err == nil {
		err = h.serve(waiter)
	}
	if err != nil {
		return err
	}
	subscribers := make([]func() (event, error, bool), t.Size)
	err = each(t.Size, 16, func(i int) error {
		if _, err := h.start(strconv.Itoa(i)); err != nil {
			return err
		}
		subscribers[i], _ = iter.Pull2(streambedRelay{h}.subscribeTo(strconv.Itoa(i)))
		_, err, _ := subscribers[i]()
		return err
	})
	if err != nil {
		return err
	}
	// The last subscriber is kept back, to time the news that its workflow was terminated.
	last := t.Size - 1
	for _, next := range subscribers[:last] {
		go next() //nolint:errcheck // Nothing comes until the trial ends.
	}
	idleFor := time.Duration(t.Settings.scaled(int(idleFor)))
	if err := t.sleep(idleFor / 2); err != nil {
		return err
	}
	storeCalls.Store(0)
	temporalCalls.Store(0)
	before := cpuTime()
	took, err := t.timed(func() error { return t.sleep(idleFor) })
	t.report("/cpu", 100*(cpuTime()-before).Seconds()/took.Seconds(), percentOfCore)
	t.report("/store", float64(storeCalls.Load())/took.Seconds(), callsPerSecond)
	t.report("/temporal", float64(temporalCalls.Load())/took.Seconds(), callsPerSecond)
	if err := errors.Join(err, t.reportMemory("/memory"), h.TerminateWorkflow(t.ctx, strconv.Itoa(last), "", "")); err != nil {
		return err
	}
	start := time.Now()
	if e, err, more := subscribers[last](); more {
		return errors.Join(err, fmt.Errorf("the subscriber of a terminated workflow got %+v", e))
	}
	t.reportTime("/terminate", time.Since(start))
	return nil
}}

// waiter says that it has started, and then waits for a record that never comes.
func waiter(ctx workflow.Context) error {
	err := eventTopic.Publish(ctx, event{Text: "ready"})
	if err == nil {
		_, err = eventTopic.Reader(ctx, streambed.End()).Next(ctx)
	}
	return err
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // It fails only on a bad argument.
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// countCalls leaves out the worker's own polls.
func countCalls(calls *atomic.Int64) func(*client.Options) {
	count := func(ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		if !strings.HasSuffix(method, "TaskQueue") {
			calls.Add(1)
		}
		return invoke(ctx, method, req, reply, conn, opts...)
	}
	return func(o *client.Options) {
		o.ConnectionOptions.DialOptions = []grpc.DialOption{grpc.WithChainUnaryInterceptor(count)}
	}
}

// A countedStore counts the calls with which a provider could poll.
type countedStore struct {
	protocol.Store
	calls *atomic.Int64
}

func (s countedStore) counted() protocol.Store {
	s.calls.Add(1)
	return s.Store
}

func (s countedStore) Describe(ctx context.Context, id streambed.StreamID) (streambed.Info, error) {
	return s.counted().Describe(ctx, id)
}

func (s countedStore) Read(ctx context.Context, req streambed.ReadRequest) (streambed.Page, error) {
	return s.counted().Read(ctx, req)
}

func (s countedStore) Follow(ctx context.Context, req streambed.ReadRequest) iter.Seq2[streambed.Page, error] {
	return s.counted().Follow(ctx, req)
}

func (s countedStore) AwaitRun(ctx context.Context, req protocol.RunRequest) (protocol.RunStatus, error) {
	return s.counted().AwaitRun(ctx, req)
}

func (s countedStore) Pending(ctx context.Context, after streambed.StreamID) ([]protocol.Pending, error) {
	return s.counted().Pending(ctx, after)
}

func (s countedStore) DueForReview(ctx context.Context, req protocol.DueRequest) ([]streambed.StreamID, error) {
	return s.counted().DueForReview(ctx, req)
}
