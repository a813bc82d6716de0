package access_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed/access"
)

func Example() {
	config := access.Config{ReadTokens: []string{"for-dashboards"}}
	fmt.Println(config.Check(access.Bearer("Bearer for-dashboards")) == access.Read)

	_, err := config.Listen(context.Background(), "0.0.0.0:0")
	fmt.Println(err)
	// Output:
	// true
	// access: listen tcp 0.0.0.0:0: an address other than loopback needs TLS, or the opt-out for use behind a proxy
}

func listen(t *testing.T, config access.Config, address string) net.Listener {
	listener, err := config.Listen(t.Context(), address)
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// certified returns a server's TLS configuration, and a client that trusts it.
func certified(t *testing.T) (*tls.Config, *http.Client) {
	server := httptest.NewUnstartedServer(nil)
	server.EnableHTTP2 = true
	server.StartTLS()
	t.Cleanup(server.Close)
	return &tls.Config{Certificates: server.TLS.Certificates}, server.Client()
}

func TestTokensGiveTheirLevel(t *testing.T) {
	config := access.Config{ReadTokens: []string{"r1", "r2"}, WriteTokens: []string{"w1", ""}}
	for header, want := range map[string]access.Level{
		"Bearer r1": access.Read, "bearer  r2": access.Read, "Bearer w1": access.Write,
		"": access.None, "Bearer ": access.None, "Bearer w": access.None, "Bearer w11": access.None, "Basic w1": access.None, "w1": access.None,
	} {
		require.Equal(t, want, config.Check(access.Bearer(header)), "%q", header)
	}
	require.Equal(t, access.Write, access.Config{}.Check(""))
}

func TestLoopbackIsTheDefaultAndNeedsNothing(t *testing.T) {
	for _, address := range []string{":0", "localhost:0", "127.0.0.1:0"} {
		require.True(t, listen(t, access.Config{}, address).Addr().(*net.TCPAddr).IP.IsLoopback(), address)
	}
}

func TestOtherAddressesNeedATokenAndTLS(t *testing.T) {
	secure, _ := certified(t)
	tokens := []string{"token"}
	for _, c := range []struct {
		config access.Config
		want   error
	}{
		{access.Config{}, access.ErrNeedsToken},
		{access.Config{TLS: secure}, access.ErrNeedsToken},
		{access.Config{BehindProxy: true}, access.ErrNeedsToken},
		{access.Config{WriteTokens: tokens}, access.ErrNeedsTLS},
	} {
		_, err := c.config.Listen(t.Context(), "0.0.0.0:0")
		require.ErrorIs(t, err, c.want)
	}
	listen(t, access.Config{ReadTokens: tokens, TLS: secure}, "0.0.0.0:0")
	listen(t, access.Config{WriteTokens: tokens, BehindProxy: true}, "0.0.0.0:0")
}

func TestABadConfigIsRefusedWithoutShowingAToken(t *testing.T) {
	for want, config := range map[string]access.Config{
		"is empty":          {WriteTokens: []string{""}},
		"line break":        {ReadTokens: []string{"secret\n"}},
		"give each its own": {ReadTokens: []string{"secret"}, WriteTokens: []string{"secret"}},
		"negative":          {MaxConnections: -1},
		"no certificate":    {TLS: &tls.Config{}},
	} {
		_, err := config.Listen(t.Context(), ":0")
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "secret")
	}
	_, err := access.Config{}.Listen(t.Context(), "7070")
	require.ErrorContains(t, err, "host:port")
}

func TestTLSServesHTTP2(t *testing.T) {
	secure, client := certified(t)
	listener := listen(t, access.Config{TLS: secure}, ":0")
	server := &http.Server{Handler: http.NotFoundHandler()}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })

	response, err := client.Get("https://" + listener.Addr().String())
	require.NoError(t, err)
	require.NoError(t, response.Body.Close())
	require.Equal(t, 2, response.ProtoMajor)
}

func TestConnectionsPastTheBoundWait(t *testing.T) {
	listener := listen(t, access.Config{MaxConnections: 1}, ":0")
	accepted := make(chan net.Conn, 2)
	go func() {
		for range 2 {
			if conn, err := listener.Accept(); err == nil {
				accepted <- conn
			}
		}
	}()
	for range 2 {
		conn, err := net.Dial("tcp", listener.Addr().String())
		require.NoError(t, err)
		t.Cleanup(func() { _ = conn.Close() })
	}
	first := <-accepted
	require.Never(t, func() bool { return len(accepted) > 0 }, 100*time.Millisecond, 10*time.Millisecond)
	require.NoError(t, first.Close())
	require.NoError(t, (<-accepted).Close())
}
