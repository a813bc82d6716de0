package provider_test

import (
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider"
	"github.com/streambed/streambed/web/aisdk"
	"github.com/streambed/streambed/web/chat"
)

// A stallingClient takes nothing while its mutex is locked.
type stallingClient struct {
	*httptest.ResponseRecorder
	stalled *sync.Mutex
}

func (c stallingClient) Flush() {
	c.stalled.Lock()
	defer c.stalled.Unlock()
}

func TestSubscribersAndTheirLagAreReported(t *testing.T) {
	t.Parallel()
	turn := chat.Turn{ID: "turn"}
	parts := provider.NewTopic[chat.Part](turn.Topic())
	for kind, subscribe := range map[string]func(context.Context, *rig, stallingClient){
		"go": func(ctx context.Context, r *rig, c stallingClient) {
			for _, err := range parts.Subscribe(ctx, r.stream()) {
				if err != nil {
					return
				}
				c.Flush()
			}
		},
		"http": func(ctx context.Context, r *rig, c stallingClient) {
			r.site().Config.Handler.ServeHTTP(c, httptest.NewRequestWithContext(ctx, http.MethodGet, "/v1/workflow/"+r.queue+"?offset=-1&live=sse", nil))
		},
		"chat": func(ctx context.Context, r *rig, c stallingClient) {
			aisdk.Serve(c, httptest.NewRequestWithContext(ctx, http.MethodPost, "/", nil), r.streams.Chat(r.queue), &aisdk.Request{Turn: turn})
		},
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			seen, captured := newCapture()
			// This process runs no worker.
			r := newRig(t, captured)
			r.start()
			p, err := parts.ProducerOn(r.ctx, r.stream(), streambed.ProducerOptions{})
			require.NoError(t, err)
			require.NoError(t, second(p.Append(r.ctx, chat.Part{Turn: &turn})))
			count, lag := "streambed_subscribers "+kind, "streambed_subscriber_lag_seconds "+kind
			is := func(want float64) func(float64) bool { return func(value float64) bool { return value == want } }

			var stalled sync.Mutex
			var subscribers sync.WaitGroup
			ctx, leave := context.WithCancel(r.ctx)
			defer leave()
			subscribers.Go(func() { subscribe(ctx, r, stallingClient{httptest.NewRecorder(), &stalled}) })
			subscribers.Go(func() { subscribe(ctx, r, stallingClient{httptest.NewRecorder(), new(sync.Mutex)}) })
			r.eventually(seen.lastIs(count, is(2)), "both are counted")
			r.eventually(seen.lastIs(lag, is(0)), "neither is behind")

			stalled.Lock()
			resume := sync.OnceFunc(stalled.Unlock)
			defer resume()
			require.NoError(t, second(p.Append(r.ctx, chat.Part{Text: "word"})))
			r.eventually(seen.lastIs(lag, func(seconds float64) bool { return seconds > 1 }), "the lag grows while one is stuck")
			resume()
			r.eventually(seen.lastIs(lag, is(0)), "it catches up")

			leave()
			subscribers.Wait()
			r.eventually(seen.lastIs(count, is(0)), "both have left")
		})
	}
}

// A slowAppender adds ailingDelay to each append.
type slowAppender struct{ protocol.Store }

func (s slowAppender) Append(ctx context.Context, req streambed.AppendRequest) (streambed.Cursor, error) {
	time.Sleep(ailingDelay)
	return s.Store.Append(ctx, req)
}

func TestAppendsAreCountedAndTimed(t *testing.T) {
	t.Parallel()
	seen, captured := newCapture()
	r := newRig(t, captured, withStore(func(store protocol.Store) protocol.Store { return slowAppender{store} }))
	stream := r.streams.Standalone("s")
	require.NoError(t, stream.Create(r.ctx, streambed.Policy{}))
	p, err := tokens.ProducerOn(r.ctx, stream, streambed.ProducerOptions{})
	require.NoError(t, err)
	require.NoError(t, second(p.Append(r.ctx, numbered("", 100)...)))
	_, rest := r.site().open(http.StatusNoContent, http.MethodPost, "/v1/stream/s", "[1,2]")
	rest()
	require.NoError(t, stream.Close(r.ctx))
	require.ErrorIs(t, second(p.Append(r.ctx, "late")), streambed.ErrStreamClosed)

	require.Equal(t, []float64{1, 1}, seen.of("streambed_appends"))
	require.Equal(t, []float64{100, 2}, seen.of("streambed_records_appended"))
	latencies := seen.of("streambed_append_latency")
	require.Len(t, latencies, 3, "the refused one is timed too")
	require.GreaterOrEqual(t, latencies[0], ailingDelay.Seconds())
}

// A keyless codec cannot decode while its key is lost.
type keyless struct {
	sealing
	lost *atomic.Bool
}

func (c keyless) Decode(payloads []*commonpb.Payload) ([]*commonpb.Payload, error) {
	if c.lost.Load() {
		return nil, errors.New("no such key")
	}
	return c.sealing.Decode(payloads)
}

func TestDecodeFailuresAreCounted(t *testing.T) {
	t.Parallel()
	seen, captured := newCapture()
	codec := keyless{lost: new(atomic.Bool)}
	r := newRig(t, captured, withCodec(codec))
	stream, site := r.streams.Standalone("s"), r.site()
	require.NoError(t, stream.Create(r.ctx, streambed.Policy{}))
	p, err := tokens.ProducerOn(r.ctx, stream, streambed.ProducerOptions{})
	require.NoError(t, err)
	require.NoError(t, errors.Join(second(p.Append(r.ctx, "a", "b")), stream.Close(r.ctx)))
	failures := func() []int {
		return []int{len(seen.of("streambed_decode_failures value")), len(seen.of("streambed_decode_failures codec"))}
	}

	collect(t, tokens.Subscribe(r.ctx, stream))
	site.get(http.StatusOK, "/v1/stream/s")
	require.Equal(t, []int{0, 0}, failures())

	for _, err := range provider.NewTopic[int](tokens.Name()).Subscribe(r.ctx, stream) {
		require.ErrorAs(t, err, new(*provider.DecodeError))
	}
	lazy := collect(t, stream.Subscribe(r.ctx, streambed.Beginning()))
	require.Error(t, lazy[0].Value.Get(new(int)))
	require.Equal(t, []int{3, 0}, failures())

	codec.lost.Store(true)
	require.ErrorContains(t, second(first(tokens.Subscribe(r.ctx, stream))), "no such key")
	site.get(http.StatusServiceUnavailable, "/v1/stream/s")
	require.Equal(t, []int{3, 2}, failures())
}
