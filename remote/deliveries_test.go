package remote_test

import (
	"context"
	"path"
	"runtime"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/remote"
)

// A callLog counts a server's streaming calls and their messages, by method.
type callLog struct {
	mu              sync.Mutex
	calls, messages map[string]int
	// cutDeliveries ends the newest Deliveries call.
	cutDeliveries context.CancelFunc
}

type loggedStream struct {
	grpc.ServerStream
	ctx  context.Context
	sent func()
}

func (s loggedStream) Context() context.Context { return s.ctx }

func (s loggedStream) SendMsg(m any) error {
	s.sent()
	return s.ServerStream.SendMsg(m)
}

func (l *callLog) intercept(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
	method := path.Base(info.FullMethod)
	ctx, cancel := context.WithCancel(stream.Context())
	defer cancel()
	l.mu.Lock()
	l.calls[method]++
	if method == "Deliveries" {
		l.cutDeliveries = cancel
	}
	l.mu.Unlock()
	err := handle(service, loggedStream{stream, ctx, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.messages[method]++
	}})
	if ctx.Err() != nil {
		return status.Error(codes.Unavailable, "cut")
	}
	return err
}

func (l *callLog) count(of map[string]int, method string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return of[method]
}

// A steadyFollower has taken enough of one producer's pages that the next comes by the Deliveries call.
type steadyFollower struct {
	*testing.T
	*callLog
	store    streambed.Store
	stream   streambed.StreamID
	producer *streambed.Producer
	next     func() streambed.Page
	at       streambed.Cursor
}

func newSteadyFollower(t *testing.T, policy streambed.Policy, req streambed.ReadRequest) *steadyFollower {
	f := &steadyFollower{T: t, callLog: &callLog{calls: map[string]int{}, messages: map[string]int{}}, store: open(t, t.TempDir())}
	client := dial(t, serveWith(t, f.store, remote.ServerOptions{StreamInterceptors: []grpc.StreamServerInterceptor{f.intercept}}))
	info, err := f.store.Create(t.Context(), streambed.Name{ID: "steady"}, streambed.CreateOptions{Policy: policy})
	require.NoError(t, err)
	req.Stream = info.ID
	f.stream, f.producer, f.next = info.ID, streambed.NewProducer(f.store, info.ID, streambed.ProducerOptions{}), pull(t, client, req)
	f.at = f.next().Next
	f.steady()
	return f
}

func (f *steadyFollower) steady() {
	for before := f.count(f.messages, "Follow") - 1; before != f.count(f.messages, "Follow"); {
		before = f.count(f.messages, "Follow")
		f.append(streambed.Entry{Body: []byte("token")})
		f.check()
	}
}

func (f *steadyFollower) append(entries ...streambed.Entry) {
	require.NoError(f, second(f.producer.Append(testContext(f.T), entries...)))
}

// check requires the follower's next page to be the store's own.
func (f *steadyFollower) check() streambed.Page {
	f.Helper()
	want, err := f.store.Read(f.Context(), streambed.ReadRequest{Stream: f.stream, Start: streambed.After(f.at)})
	require.NoError(f, err)
	got := f.next()
	if len(want.Records) == 0 {
		want.Records = got.Records[:0]
	}
	require.Equal(f, want, got)
	f.at = got.Next
	return got
}

func TestDeliveredPagesAreTheStoresOwn(t *testing.T) {
	t.Parallel()
	f := newSteadyFollower(t, streambed.Policy{MaxRecords: 5}, streambed.ReadRequest{})
	own := f.count(f.messages, "Follow")
	var kept []streambed.Page
	for i := range 10 {
		f.append(streambed.Entry{Body: []byte(strconv.Itoa(i))}, streambed.Entry{Body: []byte{}})
		kept = append(kept, f.check())
	}
	require.Equal(t, own, f.count(f.messages, "Follow"))
	for i, page := range kept {
		require.Equal(t, strconv.Itoa(i), string(page.Records[0].Body))
	}

	for _, unlike := range []func(){
		func() { f.append(streambed.Entry{Topic: "other", Body: []byte("a")}) },
		func() {
			f.append(streambed.Entry{Metadata: streambed.NewMetadata(map[string][]byte{"k": {1}}), Body: []byte("a")})
		},
		func() { f.append(streambed.Entry{Body: make([]byte, 1<<20)}) },
		func() { put(t, f.store, f.stream, streambed.Entry{Body: []byte("another producer")}) },
		func() {
			f.producer = streambed.NewProducer(f.store, f.stream, streambed.ProducerOptions{ID: f.producer.ID(), Attempt: 2})
			f.append(streambed.Entry{Body: []byte("after a notice")})
		},
	} {
		unlike()
		f.check()
		f.steady()
	}
	require.NoError(t, f.store.CloseStream(t.Context(), f.stream, streambed.Completed))
	require.Equal(t, streambed.Completed, f.check().Closed)
	require.Equal(t, 1, f.count(f.calls, "Follow"))
}

func TestAFollowerThatFallsBehindItsDeliveriesLosesNothing(t *testing.T) {
	t.Parallel()
	f := newSteadyFollower(t, streambed.Policy{}, streambed.ReadRequest{Reuse: true})
	const behind = 200
	for i := range behind {
		sent := f.count(f.messages, "Deliveries")
		f.append(streambed.Entry{Body: []byte(strconv.Itoa(i))})
		for f.count(f.messages, "Deliveries") == sent {
			runtime.Gosched()
		}
	}
	for i := 0; i < behind; {
		for _, r := range f.next().Records {
			require.Equal(t, strconv.Itoa(i), string(r.Body))
			i++
		}
	}
	require.Equal(t, 2, f.count(f.calls, "Follow"))
}

func TestAFollowerOutlivesItsDeliveriesCall(t *testing.T) {
	t.Parallel()
	f := newSteadyFollower(t, streambed.Policy{}, streambed.ReadRequest{})
	f.mu.Lock()
	f.cutDeliveries()
	f.mu.Unlock()
	for f.count(f.calls, "Deliveries") == 1 {
		f.append(streambed.Entry{Body: []byte("token")})
		f.check()
	}
	f.steady()
}

func TestADeletionEndsAFollowerOfDeliveries(t *testing.T) {
	t.Parallel()
	store := open(t, t.TempDir())
	client, stream := dial(t, serve(t, store)), create(t, store)
	producer := streambed.NewProducer(store, stream, streambed.ProducerOptions{})
	var last error
	for page, err := range client.Follow(testContext(t), streambed.ReadRequest{Stream: stream}) {
		switch last = err; {
		case err != nil:
		case page.End < 20:
			require.NoError(t, second(producer.Append(t.Context(), streambed.Entry{})))
		default:
			require.NoError(t, store.Delete(t.Context(), stream))
		}
	}
	require.ErrorIs(t, last, streambed.ErrNotFound)
}
