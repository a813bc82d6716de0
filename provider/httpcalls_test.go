package provider_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
)

// countDescribes counts a rig's calls of DescribeWorkflowExecution.
func countDescribes(calls *atomic.Int64) option {
	return withNetwork(func(_ *workflowservice.DescribeWorkflowExecutionRequest, send func() error) error {
		calls.Add(1)
		return send()
	})
}

// requireOneASecond runs f, and checks that it caused one call a second at most, besides a fixed number.
func requireOneASecond(t *testing.T, calls *atomic.Int64, besides int64, f func() (what string)) {
	t.Helper()
	before, began := calls.Load(), time.Now()
	what := f()
	made, took := calls.Load()-before, time.Since(began)
	t.Logf("%s in %.1f s: %d calls", what, took.Seconds(), made)
	require.LessOrEqual(t, made, int64(took/time.Second)+1+besides)
}

// poll makes one long poll, and returns its body and the next offset.
func (s *site) poll(path, offset string) (body, next string) {
	header, rest := s.open(http.StatusOK, "GET", path+"?live=long-poll&offset="+offset, "")
	return rest(), header.Get("Stream-Next-Offset")
}

func TestLongPollsAskTemporalOnceASecond(t *testing.T) {
	t.Parallel()
	const readers, records = 20, 100
	var calls atomic.Int64
	r := newRig(t, countDescribes(&calls)).serve(idle)
	s, path := r.site(), "/v1/workflow/"+r.queue
	r.start()
	// The producer is in another process, so that its own calls are not counted.
	other := newRig(t, onQueue(r.queue), onStore(r.store))
	producer := other.producer(streambed.ProducerOptions{})
	require.NoError(t, producer.Send(r.ctx, "first"))
	_, start := s.poll(path, "-1")

	// The watch on the workflow's end asks when it begins.
	requireOneASecond(t, &calls, 1, func() string {
		var polls atomic.Int64
		var all sync.WaitGroup
		for range readers {
			all.Go(func() {
				for got, offset := 0, start; got < records; polls.Add(1) {
					var body string
					body, offset = s.poll(path, offset)
					got += strings.Count(body, `"value"`)
				}
			})
		}
		for _, value := range numbered("token", records) {
			time.Sleep(50 * time.Millisecond)
			assert.NoError(t, producer.Send(r.ctx, value))
		}
		all.Wait()
		return fmt.Sprintf("%d long polls of %d readers", polls.Load(), readers)
	})

	r.signal("stop")
	r.all(streambed.Beginning())
	// Another process reads, since the first may still be reconciling the close.
	var laterCalls atomic.Int64
	s = newRig(t, onStore(r.store), countDescribes(&laterCalls)).site()
	began := time.Now()
	for range 200 {
		require.Contains(t, s.get(200, path+"?offset="+start), `"token99"`)
	}
	t.Logf("200 reads of a closed stream: %d calls", laterCalls.Load())
	// It takes two calls to be sure that no retry or reset has followed a closed run.
	require.LessOrEqual(t, laterCalls.Load(), 2*int64(time.Since(began)/time.Second+1))
}

func TestReadersOfAWorkflowToComeAskTemporalOnceASecond(t *testing.T) {
	t.Parallel()
	const readers = 50
	var calls atomic.Int64
	r := newRig(t, countDescribes(&calls)).serve(func(ctx workflow.Context) error { return tokens.Publish(ctx, "a") })
	s, path := r.site(), "/v1/workflow/"+r.queue
	var all sync.WaitGroup
	requireOneASecond(t, &calls, 0, func() string {
		for range readers / 2 {
			_, events := s.open(200, "GET", path+"?offset=-1&live=sse", "")
			all.Go(func() { assert.Equal(t, []string{`"a"`}, valuesIn(t, events())) })
			all.Go(func() { assert.Contains(t, s.get(200, path+"?offset=-1&live=long-poll"), `"value":"a"`) })
			time.Sleep(200 * time.Millisecond)
		}
		return fmt.Sprintf("%d waiting readers", readers)
	})
	r.start()
	s.get(200, path)
	all.Wait()
}

func TestAReadFromTheStartAlwaysNoticesAReusedID(t *testing.T) {
	t.Parallel()
	r := newRig(t).serve(tokens.Publish)
	s, path := r.site(), "/v1/workflow/"+r.queue
	require.Equal(t, "[]", s.get(200, path+"?offset=-1"))
	for _, word := range numbered("run", 10) {
		require.NoError(t, r.start(word).Get(r.ctx, nil))
		var all sync.WaitGroup
		for range 5 {
			all.Go(func() { assert.Contains(t, s.get(200, path+"?offset=-1"), `"value":"`+word+`"`) })
		}
		all.Wait()
	}
}

func TestAReadThatContinuesSeesEveryAcceptedTask(t *testing.T) {
	t.Parallel()
	accepted, release := make(chan struct{}, 1), make(chan struct{})
	var holds atomic.Bool
	// The worker does not hear that its task was accepted, so the task stays staged.
	r := newRig(t, withNetwork(func(_ *completion, send func() error) error {
		err := send()
		if holds.Swap(false) {
			accepted <- struct{}{}
			<-release
		}
		return err
	})).serve(func(ctx workflow.Context) error {
		must(tokens.Publish(ctx, "a"))
		awaitSignal(ctx, "go")
		must(tokens.Publish(ctx, "b"))
		return idle(ctx)
	})
	defer close(release)
	s, path := newRig(t, onStore(r.store)).site(), "/v1/workflow/"+r.queue
	r.start()
	_, offset := s.poll(path, "-1")
	r.eventually(func() bool { return len(r.describe().Stages) == 0 }, "the first task is settled")
	s.get(200, path)
	holds.Store(true)
	r.signal("go")
	<-accepted
	require.Contains(t, s.get(200, path+"?offset="+offset), `"value":"b"`)
}
