package remote_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/remote"
	"github.com/streambed/streambed/remote/internal/wire"
)

func TestAStalledFollowerHoldsLittleAndStopsNothing(t *testing.T) {
	t.Parallel()
	const pages = 32
	store := watched{open(t, t.TempDir()), make(chan int64, 2*pages)}
	server, stream := serve(t, store), create(t, store)
	for range pages {
		put(t, store, stream, streambed.Entry{Body: make([]byte, streambed.MaxPageBytes)})
	}
	client := dial(t, server)
	next := pull(t, client, streambed.ReadRequest{Stream: stream})
	next()
	require.Never(t, func() bool { return len(store.passed) > 4 }, 500*time.Millisecond, 10*time.Millisecond, "pages sent to a follower that takes none")

	put(t, client, stream, streambed.Entry{})
	page, err := client.Read(t.Context(), streambed.ReadRequest{Stream: stream})
	require.NoError(t, err)
	require.Len(t, page.Records[0].Body, streambed.MaxPageBytes)

	watcher, err := healthpb.NewHealthClient(plainConn(t, server)).Watch(t.Context(), new(healthpb.HealthCheckRequest))
	require.NoError(t, err)
	require.NoError(t, second(watcher.Recv()))
	require.NoError(t, server.Close())

	serveAgain(t, store, server.Addr().String())
	for offset := int64(1); offset < pages; offset++ {
		require.Equal(t, offset, next().Records[0].Offset)
	}
}

// A counting store counts the calls that wait for a run.
type counting struct {
	protocol.Store
	waiting atomic.Int32
}

func (c *counting) AwaitRun(ctx context.Context, req protocol.RunRequest) (protocol.RunStatus, error) {
	if req.Revision != 0 {
		c.waiting.Add(1)
	}
	return c.Store.AwaitRun(ctx, req)
}

func TestTenThousandCallsWaitOnOneClient(t *testing.T) {
	t.Parallel()
	const each = 5000
	store, ctx := &counting{Store: open(t, t.TempDir())}, testContext(t)
	client := dial(t, serveWith(t, store, remote.ServerOptions{MaxWaiting: 2 * each}))
	stream := create(t, client)
	req := watch(t, client, stream)
	var calls errgroup.Group
	var following sync.WaitGroup
	following.Add(each)
	for range each {
		calls.Go(func() error { return second(client.AwaitRun(ctx, req)) })
		calls.Go(func() error {
			started := sync.OnceFunc(following.Done)
			for page, err := range client.Follow(ctx, streambed.ReadRequest{Stream: stream}) {
				if started(); err != nil || len(page.Records) > 0 {
					return err
				}
			}
			return io.ErrUnexpectedEOF
		})
	}
	following.Wait()
	require.Eventually(t, func() bool { return store.waiting.Load() == each }, patience, 10*time.Millisecond)

	require.ErrorAs(t, second(client.AwaitRun(ctx, req)), new(*streambed.LimitError))
	require.NoError(t, second(client.AwaitRun(ctx, protocol.RunRequest{Stream: stream})), "it does not wait")
	put(t, client, stream, streambed.Entry{})
	require.NoError(t, calls.Wait())
}

func TestARequestTooLargeToSendIsRefused(t *testing.T) {
	t.Parallel()
	client := dial(t, serve(t, open(t, t.TempDir())))
	_, err := client.Lookup(t.Context(), streambed.Name{ID: strings.Repeat("a", 96<<20)})
	require.ErrorContains(t, err, "request bytes")
	require.ErrorAs(t, err, new(*streambed.LimitError))
}

func TestAConnectionThatNeverShakesHandsIsDropped(t *testing.T) {
	t.Parallel()
	conn, err := net.Dial("tcp", serve(t, open(t, t.TempDir())).Addr().String())
	require.NoError(t, err)
	defer func() { require.NoError(t, conn.Close()) }()
	require.NoError(t, conn.SetDeadline(time.Now().Add(patience)))
	require.NoError(t, second(io.ReadAll(conn)))
}

func TestMalformedRequestsAreRefusedWhole(t *testing.T) {
	t.Parallel()
	store := open(t, t.TempDir())
	rpc, stream := wire.NewStoreClient(plainConn(t, serve(t, store))), create(t, store)
	one := []*wire.Records_Span{{Count: 1}}
	newer := &wire.WriteRequest{Stream: stream[:], Entries: &wire.Records{Spans: one, Sizes: []uint32{0}}}
	newer.ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 99, protowire.VarintType), 1))
	for i, c := range []struct {
		want string
		req  *wire.WriteRequest
	}{
		{"upgrade the server", newer},
		{"16 bytes", &wire.WriteRequest{Stream: stream[:15]}},
		{"different lengths", &wire.WriteRequest{Stream: stream[:], Entries: &wire.Records{Spans: one}}},
		{"different lengths", &wire.WriteRequest{Stream: stream[:], Entries: &wire.Records{Spans: one, Sizes: []uint32{9}}}},
		{"kind or label", &wire.WriteRequest{Stream: stream[:], Entries: &wire.Records{Spans: []*wire.Records_Span{{Count: 1, Topic: 1}}, Sizes: []uint32{0}}}},
		{"kind or label", &wire.WriteRequest{Stream: stream[:], Entries: &wire.Records{Spans: []*wire.Records_Span{{Count: 1, Kind: 256}}, Sizes: []uint32{0}}}},
	} {
		_, err := rpc.Write(t.Context(), c.req)
		require.Equal(t, codes.InvalidArgument, status.Code(err), fmt.Sprint(i))
		require.ErrorContains(t, err, c.want)
	}
	require.Zero(t, endOf(t, store, stream))
}
