package remote_test

import (
	"context"
	"errors"
	"net"
	"testing"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/streambed/streambed/remote"
)

func TestAClientOfVersion1IsToldToUpgrade(t *testing.T) {
	t.Parallel()
	server := serveWith(t, open(t, t.TempDir()), remote.ServerOptions{Access: tokens})
	conn, err := grpc.NewClient(server.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	defer func() { require.NoError(t, conn.Close()) }()
	for _, token := range []string{"secret-reader", "secret-writer"} {
		ctx := metadata.AppendToOutgoingContext(testContext(t), "authorization", "Bearer "+token)
		for _, method := range []string{"Identify", "Stage", "Promote", "NextWake", "Append"} {
			err := conn.Invoke(ctx, "/streambed.v1.Store/"+method, new(emptypb.Empty), new(emptypb.Empty))
			require.Equal(t, codes.InvalidArgument, status.Code(err), method)
			require.ErrorContains(t, err, "upgrade the client")
		}
	}
}

// A server of version 1 gives one of these codes for a method that it does not know, depending on the token.
func TestAServerOfVersion1IsNamed(t *testing.T) {
	t.Parallel()
	for _, code := range []codes.Code{codes.Unimplemented, codes.PermissionDenied} {
		listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
		require.NoError(t, err)
		server := grpc.NewServer(grpc.InTapHandle(func(ctx context.Context, _ *tap.Info) (context.Context, error) {
			return ctx, status.Error(code, "refused")
		}))
		served := make(chan error, 1)
		go func() { served <- server.Serve(listener) }()
		_, err = remote.Dial(testContext(t), listener.Addr().String(), remote.Options{})
		server.Stop()
		require.NoError(t, <-served)
		require.ErrorIs(t, err, errors.ErrUnsupported)
		require.ErrorContains(t, err, "upgrade it")
	}
}
