package main

import (
	"net"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCommandsDoNotWaitForAnAddressWithNoServer(t *testing.T) {
	t.Parallel()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	address := listener.Addr().String()
	require.NoError(t, listener.Close())
	url := "postgres://app@" + address + "/app"
	for _, args := range [][]string{
		{"ls", "--server", address},
		{"ls", "--postgres", url},
		{"init", "--postgres", url},
		{"serve", "--postgres", url, "--grpc", ":0"},
	} {
		said := shell{t: t}.fails(exitUnavailable, args...)
		require.Contains(t, said, "connection refused")
		require.NotContains(t, said, "calls wait")
	}
}
