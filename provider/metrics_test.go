package provider_test

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// A capture keeps a client's log, and every value of each metric under its name and the provider's own tag.
type capture struct {
	mu     sync.Mutex
	values map[string][]float64
	log    strings.Builder
}

func newCapture() (*capture, option) {
	c := &capture{values: map[string][]float64{}}
	return c, withClient(func(o *client.Options) {
		o.MetricsHandler, o.Logger = capturing{capture: c}, log.NewStructuredLogger(slog.New(slog.NewTextHandler(c, nil)))
	})
}

func (c *capture) Write(line []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.log.Write(line)
}

func (c *capture) logged() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.log.String()
}

func (c *capture) of(metric string) []float64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.values[temporalServer.Namespace+" "+metric])
}

// lastIs returns a condition on the latest value of a gauge.
func (c *capture) lastIs(metric string, want func(float64) bool) func() bool {
	return func() bool {
		values := c.of(metric)
		return len(values) > 0 && want(values[len(values)-1])
	}
}

type capturing struct {
	*capture
	tags map[string]string
	name string
}

func (h capturing) WithTags(tags map[string]string) client.MetricsHandler {
	all := maps.Collect(maps.All(h.tags))
	maps.Copy(all, tags)
	return capturing{capture: h.capture, tags: all}
}

func (h capturing) named(name string) capturing {
	h.name = strings.TrimSpace(h.tags["namespace"] + " " + name + " " + h.tags["reason"] + h.tags["outcome"] + h.tags["work"] + h.tags["kind"])
	return h
}

func (h capturing) Counter(name string) client.MetricsCounter { return h.named(name) }
func (h capturing) Gauge(name string) client.MetricsGauge     { return h.named(name) }
func (h capturing) Timer(name string) client.MetricsTimer     { return h.named(name) }
func (h capturing) Inc(n int64)                               { h.Update(float64(n)) }
func (h capturing) Record(d time.Duration)                    { h.Update(d.Seconds()) }
func (h capturing) Update(value float64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.values[h.name] = append(h.values[h.name], value)
}

// An ailing store is slow, and can be made to refuse stages or fail promotions.
type ailing struct {
	protocol.Store
	full, stuck atomic.Bool
}

const ailingDelay = 20 * time.Millisecond

func (a *ailing) on(store protocol.Store) protocol.Store {
	a.Store = store
	return a
}

func (a *ailing) Stage(ctx context.Context, id streambed.StreamID, task streambed.Task, effects protocol.Effects) error {
	if time.Sleep(ailingDelay); a.full.Swap(false) {
		return &streambed.NoSpaceError{FloorBytes: 1}
	}
	return a.Store.Stage(ctx, id, task, effects)
}

func (a *ailing) Promote(ctx context.Context, id streambed.StreamID, task streambed.Task) (protocol.Receipt, error) {
	if time.Sleep(ailingDelay); a.stuck.Load() {
		return protocol.Receipt{}, errors.New("stuck")
	}
	return a.Store.Promote(ctx, id, task)
}

func TestMetricsOfCommitsWakesAndRefusals(t *testing.T) {
	t.Parallel()
	seen, captured := newCapture()
	store := new(ailing)
	store.full.Store(true)
	r := newRig(t, captured, withStore(store.on)).serve(echoing(""))
	run := r.start()
	r.awaitReader()
	r.append("private", "end")
	require.NoError(t, run.Get(r.ctx, nil))

	r.eventually(func() bool {
		return len(seen.of("streambed_commit_latency")) == r.count(enumspb.EVENT_TYPE_WORKFLOW_TASK_COMPLETED) && len(seen.of("streambed_wakes_sent")) > 0
	}, "each task is timed, and the wake counted")
	require.GreaterOrEqual(t, slices.Min(seen.of("streambed_commit_latency")), 2*ailingDelay.Seconds(), "the stage and the promotion both count")
	require.Equal(t, []float64{1}, seen.of("streambed_tasks_refused no_space"))
	require.Regexp(t, "WARN.*refused to complete a Workflow Task.*bytes free", seen.logged())
	require.NotContains(t, seen.logged(), "private")
}

func TestRefusedAppendsAreCounted(t *testing.T) {
	t.Parallel()
	seen, captured := newCapture()
	r := newRig(t, captured)
	stream := r.streams.Standalone("s")
	require.NoError(t, stream.Create(r.ctx, streambed.Policy{}))
	try := func(options streambed.ProducerOptions, value string) error {
		p, err := tokens.ProducerOn(r.ctx, stream, options)
		require.NoError(t, err)
		_, err = p.Append(r.ctx, value)
		return err
	}
	second := streambed.ProducerOptions{ID: "p", Attempt: 2}
	require.NoError(t, errors.Join(try(second, "a"), try(second, "a")))
	require.Error(t, try(second, "b"))
	require.Error(t, try(streambed.ProducerOptions{ID: "p", Attempt: 1}, "a"))
	require.NoError(t, stream.Close(r.ctx))
	require.Error(t, try(streambed.ProducerOptions{}, "c"))
	for _, reason := range []string{"conflict", "stale_attempt", "closed"} {
		require.Equal(t, []float64{1}, seen.of("streambed_appends_refused "+reason), reason)
	}
	require.Empty(t, seen.of("streambed_appends_refused other"))
}

func TestMetricsOfUnsettledStages(t *testing.T) {
	t.Parallel()
	seen, captured := newCapture()
	store := new(ailing)
	store.stuck.Store(true)
	r := newRig(t, captured, withStore(store.on)).serve(func(ctx workflow.Context) error { return tokens.Publish(ctx, "a") })
	require.NoError(t, r.start().Get(r.ctx, nil))
	lastIs := seen.lastIs

	r.eventually(lastIs("streambed_oldest_stage_seconds", func(age float64) bool { return age > 1 }), "the stage ages")
	require.Equal(t, 1.0, slices.Max(seen.of("streambed_stages_unsettled")))
	require.NotEmpty(t, seen.of("streambed_background_failures settling a task"))

	store.stuck.Store(false)
	r.eventually(lastIs("streambed_oldest_stage_seconds", func(age float64) bool { return age == 0 }), "the stage is settled")
	require.True(t, lastIs("streambed_stages_unsettled", func(n float64) bool { return n == 0 })())
	r.eventually(func() bool { return strings.Contains(seen.logged(), "settled a staged task") }, "it is logged")
	require.Equal(t, []float64{1}, seen.of("streambed_stages_settled promoted"))
}
