package fuzz

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
)

const (
	chaosConversationsAtOnce = 12
	chaosTurnsPerRun         = 2
)

// A chaosOperator keeps some conversations running, and resets them.
type chaosOperator struct {
	t         *testing.T
	direct    client.Client
	namespace string
	store     chaosStore

	started  atomic.Int64
	stopping atomic.Bool
	lanes    sync.WaitGroup

	mu       sync.Mutex
	finished []*chaosChain
	// early is the audit of each conversation as it finished. Its last task may not have reached the stream by then.
	early chaosAudit
}

func startChaosOperator(t *testing.T, direct client.Client, namespace string, store chaosStore) *chaosOperator {
	o := &chaosOperator{t: t, direct: direct, namespace: namespace, store: store}
	for range chaosConversationsAtOnce {
		o.lanes.Go(func() {
			for !o.stopping.Load() {
				n := int(o.started.Add(1))
				if err := o.converse(n); err != nil {
					t.Errorf("conversation %d: %v", n, err)
					return
				}
			}
		})
	}
	t.Cleanup(o.lanes.Wait)
	return o
}

// chaosScriptFor deals out the fates in rotation, so that a few conversations have them all.
func chaosScriptFor(n int, random *rand.Rand) *chaosScript {
	script := new(chaosScript)
	for i := range chaosTurnsPerRun {
		fate := chaosFate(n*(chaosTurnsPerRun+1)+i*3) % fateAbandoned
		script.Turns = append(script.Turns, chaosTurn{Fate: fate, Publishes: random.IntN(2) == 0})
	}
	if n%2 == 1 {
		script.Turns = append(script.Turns, chaosTurn{Fate: fateAbandoned})
	}
	script.Turns = append(script.Turns, chaosTurn{Fate: fateNone, Publishes: random.IntN(2) == 0})
	return script
}

// converse runs the nth conversation to its end.
func (o *chaosOperator) converse(n int) error {
	ctx, cancel := context.WithTimeout(o.t.Context(), chaosPatience)
	defer cancel()
	random := rand.New(rand.NewPCG(*chaosSeed, uint64(n)))
	script := chaosScriptFor(n, random)
	last := script
	if n%4 == 1 || n%8 == 0 {
		script.Next = chaosScriptFor(n+1, random)
		last = script.Next
	}
	last.Fails = n%4 == 0
	options := client.StartWorkflowOptions{
		ID: fmt.Sprint("chaos-conversation-", n), TaskQueue: "chaos", WorkflowTaskTimeout: 2 * time.Second,
		RetryPolicy: &temporal.RetryPolicy{InitialInterval: time.Millisecond},
	}
	first, err := o.direct.ExecuteWorkflow(ctx, options, "conversation", script)
	if err != nil {
		return err
	}
	chain := &chaosChain{client: o.direct, id: options.ID, first: first.GetRunID()}
	for i := range n % 3 {
		delay, pick := time.Duration(random.Int64N(int64(4*time.Second))), random.IntN
		if n%6 == 2 {
			// Chance seldom gives a second reset that keeps an activity, and goes back past the first.
			delay, pick = chaosPatience, func(tasks int) int { return max(tasks-1-i, 0) }
		}
		// The reset comes sooner if the conversation ends.
		wait, stop := context.WithTimeout(ctx, delay)
		_ = o.direct.GetWorkflow(wait, chain.id, "").Get(wait, nil)
		stop()
		if err := o.reset(ctx, chain, pick); err != nil {
			return err
		}
	}
	if err := o.direct.GetWorkflow(ctx, chain.id, "").Get(ctx, nil); err != nil {
		return err
	}
	if err := chain.load(ctx); err != nil {
		return err
	}
	records, _ := o.read(ctx, chain) // The stream may not be there yet.
	o.mu.Lock()
	defer o.mu.Unlock()
	o.finished = append(o.finished, chain)
	o.early.check(chain, records)
	return nil
}

// reset resets a conversation to one of the tasks that Temporal has kept so far, if there is one.
func (o *chaosOperator) reset(ctx context.Context, chain *chaosChain, pick func(tasks int) int) error {
	if err := chain.load(ctx); err != nil {
		return err
	}
	var requests []*workflowservice.ResetWorkflowExecutionRequest
	for _, run := range chain.kept {
		for _, event := range run.events {
			// A run that is to fail could be retried first, and nothing brings back what a retry has superseded.
			if event.GetWorkflowTaskCompletedEventAttributes() != nil && !run.isToFail() {
				requests = append(requests, &workflowservice.ResetWorkflowExecutionRequest{
					Namespace: o.namespace, WorkflowExecution: &commonpb.WorkflowExecution{WorkflowId: chain.id, RunId: run.id},
					WorkflowTaskFinishEventId: event.GetEventId(), Reason: "chaos",
				})
			}
		}
	}
	if len(requests) == 0 {
		return nil
	}
	_, err := o.direct.ResetWorkflowExecution(ctx, requests[pick(len(requests))])
	return err
}

// read returns all that a conversation's stream has, straight from the store.
func (o *chaosOperator) read(ctx context.Context, chain *chaosChain) (records []streambed.Record, _ error) {
	info, err := o.store.Lookup(ctx, streambed.Name{Namespace: o.namespace, Owner: streambed.OwnerWorkflow, ID: chain.id, Run: chain.first})
	for start := streambed.Beginning(); err == nil; {
		var page streambed.Page
		page, err = o.store.Read(ctx, streambed.ReadRequest{Stream: info.ID, Start: start})
		if len(page.Records) == 0 {
			break
		}
		records = append(records, page.Records...)
		start = streambed.After(records[len(records)-1].Cursor(info.ID))
	}
	return records, err
}

// await returns once the early audit is enough, or it has waited too long.
func (o *chaosOperator) await(enough func(*chaosAudit) bool) {
	assert.Eventually(o.t, func() bool {
		o.mu.Lock()
		defer o.mu.Unlock()
		return enough(&o.early) || o.t.Failed()
	}, chaosPatience, 50*time.Millisecond)
}

// finish starts no more conversations, and waits for the others.
func (o *chaosOperator) finish() {
	o.stopping.Store(true)
	o.lanes.Wait()
}

// audit checks every conversation, once a client has opened its stream.
func (o *chaosOperator) audit(streams *provider.Provider) *chaosAudit {
	audit := new(chaosAudit)
	for _, chain := range o.finished {
		info, err := streams.Workflow(chain.id).Describe(o.t.Context())
		require.NoError(o.t, err)
		require.Equal(o.t, streambed.Completed, info.Closed, chain.id)
		records, err := o.read(o.t.Context(), chain)
		require.NoError(o.t, err)
		audit.check(chain, records)
	}
	return audit
}
