package provider_test

import (
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
)

const naiveVar = "STREAMBED_TEST_NAIVE"

// A subject is a way to stream, for the two tests that say what a provider is for.
type subject interface {
	publish(ctx workflow.Context, topic provider.Topic[string], value string)
	// read takes the workflow's next token.
	read(ctx workflow.Context) string
	append(r *rig, values ...string)
	// all returns what a reader sees once the workflow has closed.
	all(r *rig) []string
}

func theSubject() subject {
	if os.Getenv(naiveVar) != "" {
		return &naive{positions: map[*workflow.Info]int{}}
	}
	return streambedSubject{}
}

type streambedSubject struct{}

func (streambedSubject) publish(ctx workflow.Context, topic provider.Topic[string], value string) {
	must(topic.Publish(ctx, value))
}

func (streambedSubject) read(ctx workflow.Context) string {
	record, err := tokens.Reader(ctx).Next(ctx)
	must(err)
	return record.Value
}

func (streambedSubject) append(r *rig, values ...string) { r.append(values...) }
func (streambedSubject) all(r *rig) []string             { return r.all(streambed.Beginning()) }

// naive is the obvious provider: a log in memory, visible at publish and forgotten at restart.
type naive struct {
	mu          sync.Mutex
	log, tokens []string
	positions   map[*workflow.Info]int
}

func (n *naive) publish(ctx workflow.Context, _ provider.Topic[string], value string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if !workflow.IsReplaying(ctx) {
		n.log = append(n.log, value)
	}
}

func (n *naive) read(ctx workflow.Context) string {
	for instance := workflow.GetInfo(ctx); ; must(workflow.Sleep(ctx, time.Second)) {
		n.mu.Lock()
		at, tokens := n.positions[instance], n.tokens
		n.positions[instance] = min(at+1, len(tokens))
		n.mu.Unlock()
		if at < len(tokens) {
			return tokens[at]
		}
	}
}

func (n *naive) append(_ *rig, values ...string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.log, n.tokens = append(n.log, values...), append(n.tokens, values...)
}

func (n *naive) all(*rig) []string {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.Clone(n.log)
}

func TestNaiveProviderFailsBoth(t *testing.T) {
	t.Parallel()
	for test, symptoms := range map[string][]string{
		"TestFailedTaskPublishesNothing": {
			"--- FAIL: TestFailedTaskPublishesNothing/panic", "--- FAIL: TestFailedTaskPublishesNothing/rejected_command",
			"--- FAIL: TestFailedTaskPublishesNothing/signal_races_completion", "--- FAIL: TestFailedTaskPublishesNothing/task_timeout",
			"readers see other than the accepted tasks' records",
		},
		"TestReplayResuppliesRecords": {"--- FAIL: TestReplayResuppliesRecords", "the History does not replay in a new process"},
	} {
		t.Run(test, func(t *testing.T) {
			t.Parallel()
			cmd := child(t, test)
			cmd.Env = append(cmd.Env, naiveVar+"=1")
			out, err := cmd.CombinedOutput()
			require.Error(t, err, "%s", out)
			for _, symptom := range symptoms {
				require.Contains(t, string(out), symptom)
			}
		})
	}
}
