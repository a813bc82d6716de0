package fuzz

import (
	"context"
	"crypto/rand"
	"fmt"
	"time"

	"github.com/cespare/xxhash/v2"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
)

const (
	chaosStepsPerRun = 3
	chaosTokens      = 20
)

var (
	chaosTokenTopic = provider.NewTopic[string]("tokens")
	chaosOwnTopics  = []provider.Topic[string]{provider.NewTopic[string]("steps"), provider.NewTopic[string]("echoes")}
)

// A chaosResult is an activity's word, in History, on which of its attempts counted.
type chaosResult struct {
	Producer string
	Attempt  int64
}

// A chaosTrace is what a run did. A replay fills one from History, which makes it the oracle.
type chaosTrace struct {
	published []string
	results   []chaosResult
	truncated int64
}

// chaosWorkflow publishes a nonce that only an accepted task leaves in History,
// and a hash of all that it reads, so a wrong read shows as a wrong publish.
func chaosWorkflow(newTrace func() *chaosTrace) func(workflow.Context) error {
	return func(ctx workflow.Context) error {
		trace := newTrace()
		must := func(err error) {
			if err != nil {
				panic(err)
			}
		}
		publish := func(value string) {
			for _, topic := range chaosOwnTopics {
				must(topic.Publish(ctx, value))
				trace.published = append(trace.published, value)
			}
		}
		nonce := func() (value string) {
			must(workflow.SideEffect(ctx, func(workflow.Context) any { return rand.Text() }).Get(&value))
			return value
		}
		ctx = withChaosActivityOptions(ctx)
		log, err := provider.Watch(ctx)
		must(err)
		reader := chaosTokenTopic.Reader(ctx).Pace(time.Millisecond)
		for range chaosStepsPerRun {
			cause, from := nonce(), log.EndOffset()
			publish(cause)
			running, read := workflow.ExecuteActivity(ctx, "chaos", cause), xxhash.New()
			for record, err := range reader.Until(ctx, running) {
				must(err)
				_, _ = fmt.Fprint(read, record.Kind, record.Offset, record.Value, log.EndOffset())
				if record.Sequence%7 == 0 {
					publish(fmt.Sprint("read ", read.Sum64()))
				}
			}
			var result chaosResult
			must(running.Get(ctx, &result))
			for record, err := range chaosOwnTopics[0].Snapshot(ctx, log, 0) {
				must(err)
				_, _ = fmt.Fprint(read, record.Offset, record.Value)
			}
			publish(fmt.Sprint("saw ", read.Sum64(), " from ", log.BaseOffset()))
			must(log.Truncate(ctx, from))
			trace.results, trace.truncated = append(trace.results, result), from
		}
		publish(nonce())
		if workflow.GetSignalChannel(ctx, "stop").ReceiveAsync(nil) {
			return nil
		}
		return workflow.NewContinueAsNewError(ctx, "chaos")
	}
}

func withChaosActivityOptions(ctx workflow.Context) workflow.Context {
	return workflow.WithActivityOptions(ctx, workflow.ActivityOptions{
		StartToCloseTimeout: 2 * time.Second, RetryPolicy: &temporal.RetryPolicy{InitialInterval: time.Millisecond, MaximumInterval: 10 * time.Millisecond},
	})
}

func chaosActivity(ctx context.Context, cause string) (chaosResult, error) {
	p, err := chaosTokenTopic.Producer(ctx)
	if err != nil {
		return chaosResult{}, err
	}
	attempt := int64(activity.GetInfo(ctx).Attempt)
	for sequence := int64(0); sequence < chaosTokens && err == nil; sequence++ {
		err = p.Send(ctx, chaosToken(cause, attempt, sequence))
		time.Sleep(time.Millisecond)
	}
	return chaosResult{p.ID(), attempt}, err
}

func chaosToken(cause string, attempt, sequence int64) string {
	return fmt.Sprint(cause, " ", attempt, " ", sequence)
}

// chaosLine is how a reader in the worker reports a record, and how the stream's is compared with it.
func chaosLine(workflowID string, kind streambed.Kind, offset int64, value string) string {
	return fmt.Sprintf("saw %s %s %d %q", workflowID, kind, offset, value)
}
