package remote_test

import (
	"context"
	"crypto/rand"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/remote"
	"github.com/streambed/streambed/remote/internal/wire"
)

// countTunnels has a server count the tunnels that are opened to it.
func countTunnels(options *remote.ServerOptions) *atomic.Int32 {
	opened := new(atomic.Int32)
	options.StreamInterceptors = append(options.StreamInterceptors, func(service any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
		if info.FullMethod == wire.Store_OpenTunnel_FullMethodName {
			opened.Add(1)
		}
		return handle(service, stream)
	})
	return opened
}

// nameSoftware sets the header by which a proxy is known.
func nameSoftware(ctx context.Context, in any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	if err := grpc.SetHeader(ctx, metadata.Pairs("server", "a proxy")); err != nil {
		return nil, err
	}
	return handle(ctx, in)
}

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.Read(data)
	return data
}

func TestADirectClientOpensNoTunnel(t *testing.T) {
	t.Parallel()
	var options remote.ServerOptions
	opened := countTunnels(&options)
	client := dial(t, serveWith(t, open(t, t.TempDir()), options))
	put(t, client, create(t, client), streambed.Entry{})
	require.Zero(t, opened.Load())
}

func TestEachCallInATunnelNeedsItsOwnAccess(t *testing.T) {
	t.Parallel()
	options := remote.ServerOptions{Access: tokens, UnaryInterceptors: []grpc.UnaryServerInterceptor{nameSoftware}}
	opened := countTunnels(&options)
	address := serveWith(t, open(t, t.TempDir()), options).Addr().String()
	reader := dialWith(t, address, remote.Options{Token: "secret-reader"})
	writer := dialWith(t, address, remote.Options{Token: "secret-writer"})
	stream, body := create(t, writer), noise(2<<20)
	put(t, writer, stream, streambed.Entry{Body: body})
	require.Equal(t, body, pull(t, reader, streambed.ReadRequest{Stream: stream})().Records[0].Body)
	require.ErrorIs(t, reader.Delete(t.Context(), stream), remote.ErrDenied)
	require.ErrorIs(t, second(reader.Append(t.Context(), request(stream, 1, 0, "a"))), remote.ErrDenied)
	require.EqualValues(t, 2, opened.Load())
}

// A heldWrite reports each Write, and makes it once released is closed.
type heldWrite struct {
	protocol.Store
	arrived, released chan struct{}
}

func (h heldWrite) Write(ctx context.Context, req streambed.WriteRequest) (streambed.WriteResult, error) {
	h.arrived <- struct{}{}
	<-h.released
	return h.Store.Write(ctx, req)
}

func TestACallInATunnelFinishesWhenTheServerStops(t *testing.T) {
	t.Parallel()
	store, ctx := heldWrite{open(t, t.TempDir()), make(chan struct{}), make(chan struct{})}, testContext(t)
	server, log := serveWith(t, store, remote.ServerOptions{UnaryInterceptors: []grpc.UnaryServerInterceptor{nameSoftware}}), new(logBuffer)
	client := dialWith(t, server.Addr().String(), remote.Options{Logger: log.logger()})
	stream := create(t, client)
	var calls errgroup.Group
	calls.Go(func() error {
		return second(client.Write(ctx, streambed.WriteRequest{Stream: stream, Entries: []streambed.Entry{{}}}))
	})
	<-store.arrived
	calls.Go(server.Close)
	require.Eventually(t, func() bool {
		brief, cancel := context.WithTimeout(ctx, 10*time.Millisecond)
		defer cancel()
		return client.Touch(brief, stream) != nil && log.has("unavailable")
	}, patience, time.Millisecond, "the server has begun to stop")
	close(store.released)
	require.NoError(t, calls.Wait())
}
