package remote_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net/http/httptest"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/access"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/remote"
)

var tokens = access.Config{ReadTokens: []string{"secret-reader"}, WriteTokens: []string{"secret-writer"}}

// plainConn is a client that knows only gRPC.
func plainConn(t *testing.T, server *remote.Server) *grpc.ClientConn {
	conn, err := grpc.NewClient("passthrough:///"+server.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, conn.Close()) })
	return conn
}

func TestOnlyLoopbackIsServedByDefault(t *testing.T) {
	t.Parallel()
	store := open(t, t.TempDir())
	_, err := remote.Serve(t.Context(), store, "0.0.0.0:0", remote.ServerOptions{})
	require.ErrorIs(t, err, access.ErrNeedsToken)
	_, err = remote.Serve(t.Context(), store, "0.0.0.0:0", remote.ServerOptions{Access: tokens})
	require.ErrorIs(t, err, access.ErrNeedsTLS)
	require.Regexp(t, `^127\.0\.0\.1:`, serve(t, store).Addr().String())
}

func TestAnUnknownTokenIsRefusedAndNotLogged(t *testing.T) {
	t.Parallel()
	log := new(logBuffer)
	server := serveWith(t, open(t, t.TempDir()), remote.ServerOptions{Access: tokens, Logger: log.logger()})
	for _, token := range []string{"secret-wrong", ""} {
		_, err := remote.Dial(t.Context(), server.Addr().String(), remote.Options{Token: token})
		require.ErrorIs(t, err, remote.ErrDenied)
		require.NotContains(t, err.Error(), "secret")
	}
	_, err := remote.Dial(t.Context(), server.Addr().String(), remote.Options{Token: "secret-writer\n"})
	require.ErrorContains(t, err, "line break")
	require.True(t, log.has("refused a gRPC call") && log.has("127.0.0.1"))
	require.False(t, log.has("secret"))
}

func TestAReadOnlyTokenChangesNothing(t *testing.T) {
	t.Parallel()
	server, ctx := serveWith(t, open(t, t.TempDir()), remote.ServerOptions{Access: tokens}), testContext(t)
	reader := dialWith(t, server.Addr().String(), remote.Options{Token: "secret-reader"})
	writer := dialWith(t, server.Addr().String(), remote.Options{Token: "secret-writer"})
	stream := create(t, writer)
	put(t, writer, stream, streambed.Entry{})
	require.Len(t, pull(t, reader, streambed.ReadRequest{Stream: stream})().Records, 1)

	reads := []string{"Lookup", "Describe", "DescribeProducer", "Inspect", "List", "Read", "Digests", "Runs", "ListWork", "Listeners", "Subscriptions", "Touch"}
	for method := range reflect.TypeFor[protocol.Store]().Methods() {
		if method.Type.NumIn() == 0 || method.Name == "Follow" {
			continue
		}
		results := reflect.ValueOf(reader).MethodByName(method.Name).Call(arguments(t, method))
		if err, _ := results[len(results)-1].Interface().(error); slices.Contains(reads, method.Name) {
			require.NotErrorIs(t, err, remote.ErrDenied, method.Name)
		} else {
			require.ErrorIs(t, err, remote.ErrDenied, method.Name)
		}
	}
	require.ErrorIs(t, second(reader.Verify(ctx)), remote.ErrDenied)
	require.ErrorIs(t, reader.Backup(ctx, t.TempDir()), remote.ErrDenied)
}

func TestTLS(t *testing.T) {
	t.Parallel()
	issuer := httptest.NewTLSServer(nil)
	issuer.Close()
	roots, secure := x509.NewCertPool(), tokens
	roots.AddCert(issuer.Certificate())
	secure.TLS = &tls.Config{Certificates: issuer.TLS.Certificates}
	address := serveWith(t, open(t, t.TempDir()), remote.ServerOptions{Access: secure}).Addr().String()

	client := dialWith(t, address, remote.Options{Token: "secret-writer", TLS: &tls.Config{RootCAs: roots}})
	put(t, client, create(t, client), streambed.Entry{})

	_, err := remote.Dial(t.Context(), address, remote.Options{Token: "secret-writer", TLS: &tls.Config{}})
	require.ErrorContains(t, err, "certificate")
	_, err = remote.Dial(t.Context(), address, remote.Options{Token: "secret-writer"})
	require.ErrorContains(t, err, "TLS")
}

func TestDialNamesWhatIsWrong(t *testing.T) {
	t.Parallel()
	server := serve(t, open(t, t.TempDir()))
	require.NoError(t, server.Close())
	_, err := remote.Dial(t.Context(), server.Addr().String(), remote.Options{MustConnect: true})
	require.ErrorContains(t, err, "connection refused")
	_, err = remote.Dial(t.Context(), "localhost:70700", remote.Options{})
	require.ErrorIs(t, err, streambed.ErrInvalid)
	_, err = remote.Dial(t.Context(), "7070", remote.Options{})
	require.ErrorContains(t, err, "host:port")
}

func TestHealthFollowsTheStoreAndNeedsNoToken(t *testing.T) {
	t.Parallel()
	store := open(t, t.TempDir())
	health := healthpb.NewHealthClient(plainConn(t, serveWith(t, store, remote.ServerOptions{Access: tokens})))
	is := func(want healthpb.HealthCheckResponse_ServingStatus) bool {
		got, err := health.Check(t.Context(), new(healthpb.HealthCheckRequest))
		return err == nil && got.GetStatus() == want
	}
	require.True(t, is(healthpb.HealthCheckResponse_SERVING))
	require.NoError(t, store.Close())
	require.Eventually(t, func() bool { return is(healthpb.HealthCheckResponse_NOT_SERVING) }, patience, 10*time.Millisecond)
}

func TestInterceptorsSeeCallsWithTheirCodes(t *testing.T) {
	t.Parallel()
	seen := make(chan codes.Code, 3)
	client := dial(t, serveWith(t, open(t, t.TempDir()), remote.ServerOptions{
		UnaryInterceptors: []grpc.UnaryServerInterceptor{func(ctx context.Context, in any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
			out, err := handle(ctx, in)
			seen <- status.Code(err)
			return out, err
		}},
		StreamInterceptors: []grpc.StreamServerInterceptor{func(service any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
			err := handle(service, stream)
			seen <- status.Code(err)
			return err
		}},
	}))
	require.ErrorIs(t, client.Touch(t.Context(), id{1}), streambed.ErrNotFound)
	for _, err := range client.Follow(t.Context(), streambed.ReadRequest{Limit: -1}) {
		require.ErrorIs(t, err, streambed.ErrInvalid)
	}
	require.Equal(t, []codes.Code{codes.OK, codes.NotFound, codes.InvalidArgument}, []codes.Code{<-seen, <-seen, <-seen})
}
