package upgradetest

import (
	"context"
	"crypto/rand"
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/client"
)

const patience = time.Minute

// The rounds of a scenario. The old worker opens it and gives it "a". The upgrade comes around "b".
const (
	opening = iota
	roundA
	roundB
	roundC
)

// A scenario is a workflow of the worker program.
type scenario struct {
	workflow string
	// verb is the worker's command that gives it a value.
	verb string
	// records are what each round adds to its stream. A round with none is left out.
	records [4]string
}

var (
	reading = [4]string{"note ready", "in a, out a", "in b, out b", "in c, out c"}
	told    = [4]string{"note ready", "out a", "out b", "out c"}

	publish = scenario{"Publish", "signal", told}
	next    = scenario{"Next", "append", reading}
)

var scenarios = []scenario{
	publish,
	next,
	{"SecondStart", "append", reading},
	{"Select", "append", reading},
	{"Watch", "append", reading},
	{"Recorded", "append", reading},
	{"Until", "produce", [4]string{"note ready", "in a, out a", "in b, out b", "in c, out c, note superseded 1"}},
	{"CatchUp", "append", [4]string{"note ready", "in a, out a, note ready", "in b, out b, note ready", "in c, out c, note ready"}},
	{"Resume", "append", [4]string{"note ready", "in a, out a, note ready", "in b, out b, note ready", "in c, out c"}},
	{"NoStart", "append", [4]string{"note ready", "in a, out a", "in b, out b", "in c, out c, in d, out d"}},
	{"FromEnd", "append", [4]string{"in early, note ready", "", "in b, out b", "in c, out c"}},
	{"Closes", "append", [4]string{"note ready", "in a, out a", "in b, out b", ""}},
	{"Hooked", "append", [4]string{
		"note start, note enter",
		"in a, out a, note exit, note finish, note start, note enter",
		"in b, out b",
		"in c, out c, note finish inside, note exit",
	}},
	{"Subscribe", "notify", told},
	{"Linked", "notify-linked", [4]string{"note ready", "out a, note ready", "out b, note ready", "out c"}},
}

// recordsTo returns the stream as it is after a round.
func (s *scenario) recordsTo(round int) (records []string) {
	for _, added := range s.records[:round+1] {
		if added != "" {
			records = append(records, strings.Split(added, ", ")...)
		}
	}
	return records
}

// A chain is a scenario that is running.
type chain struct {
	scenario
	// fault is where the old worker holds it in round b, as testdata/worker/faults.go names them.
	fault        string
	id, firstRun string
	client       client.Client
}

func dial(t *testing.T) client.Client {
	c, err := client.Dial(temporal.ClientOptions())
	require.NoError(t, err)
	t.Cleanup(c.Close)
	return c
}

func (s *scenario) start(t *testing.T, c client.Client, fault string) *chain {
	id := s.workflow + "/" + fault + "/" + rand.Text()
	options := client.StartWorkflowOptions{ID: id, TaskQueue: t.Name(), WorkflowTaskTimeout: 5 * time.Second}
	run, err := c.ExecuteWorkflow(t.Context(), options, s.workflow, []string{})
	require.NoError(t, err)
	return &chain{*s, fault, run.GetID(), run.GetRunID(), c}
}

// give hands each chain a round's value.
func give(t *testing.T, w *worker, round int, chains ...*chain) {
	t.Helper()
	for _, c := range chains {
		if c.records[round] != "" {
			require.NoError(t, w.do(c.verb, c.id, string(rune('a'+round-roundA)), nil), c.id)
		}
	}
}

type status struct {
	End, Stages int
	Tripped     bool
}

// awaitStatus waits for every chain's stream to meet a condition, and names all that do not.
func awaitStatus(t *testing.T, w *worker, chains []*chain, what string, holds func(*chain, status) bool) {
	t.Helper()
	deadline := time.Now().Add(patience)
	var late []string
	for _, c := range chains {
		for {
			var now status
			err := w.do("status", c.id, c.firstRun, &now)
			if err == nil && holds(c, now) {
				break
			}
			if time.Now().After(deadline) {
				late = append(late, fmt.Sprintf("%s: %+v, error %v, failed tasks %q", c.id, now, err, c.failures(t)))
				break
			}
			time.Sleep(20 * time.Millisecond)
		}
	}
	if late != nil {
		t.Fatalf("waiting for %s:\n%s", what, strings.Join(late, "\n"))
	}
}

// awaitRound waits until each chain has committed a round. It does nothing that would help one along.
func awaitRound(t *testing.T, w *worker, round int, chains ...*chain) {
	t.Helper()
	awaitStatus(t, w, chains, fmt.Sprint("round ", round), func(c *chain, now status) bool {
		return now.End >= len(c.recordsTo(round)) && now.Stages == 0
	})
}

// play gives the chains a round's value, and waits until they have committed it.
func play(t *testing.T, w *worker, round int, chains ...*chain) {
	t.Helper()
	give(t, w, round, chains...)
	awaitRound(t, w, round, chains...)
}

// events returns the History of all the chain's runs.
func (c *chain) events(t require.TestingT) (all []*historypb.HistoryEvent) {
	for run := c.firstRun; run != ""; {
		for events := c.client.GetWorkflowHistory(context.Background(), c.id, run, false, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
			event, err := events.Next()
			require.NoError(t, err)
			all = append(all, event)
			run = event.GetWorkflowExecutionContinuedAsNewEventAttributes().GetNewExecutionRunId()
		}
	}
	return all
}

// failures returns the messages of the tasks that workers have failed.
func (c *chain) failures(t require.TestingT) (messages []string) {
	for _, event := range c.events(t) {
		if failure := event.GetWorkflowTaskFailedEventAttributes().GetFailure(); failure != nil {
			messages = append(messages, failure.GetMessage())
		}
	}
	return messages
}

var taskOfEcho = regexp.MustCompile(`@\d+$`)

// checkFinished checks a chain's result, its stream and its replays. An echo
// names the task that made it, so all agree on when each value was taken too.
func (c *chain) checkFinished(t *testing.T, w *worker) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	var result, stream, records, echoes []string
	require.NoError(t, c.client.GetWorkflow(ctx, c.id, c.firstRun).Get(ctx, &result), c.id)
	require.NoError(t, w.do("read", c.id, c.firstRun, &stream), c.id)
	for _, record := range stream {
		records = append(records, taskOfEcho.ReplaceAllString(record, ""))
		if echo, ok := strings.CutPrefix(record, "out "); ok {
			echoes = append(echoes, echo)
		}
	}
	assert.Equal(t, c.recordsTo(roundC), records, "the stream of %s", c.id)
	assert.Equal(t, echoes, result, "the result of %s", c.id)

	var replays struct{ Store, Export []string }
	if assert.NoError(t, w.do("replay", c.id, c.firstRun, &replays), c.id) {
		assert.Equal(t, echoes, replays.Store, "the replay of %s from the store", c.id)
		assert.Equal(t, echoes, replays.Export, "the replay of %s from an export", c.id)
	}
}
