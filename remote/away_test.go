package remote_test

import (
	"context"
	"crypto/tls"
	"io"
	"net"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/remote"
)

// A balancer is a TCP load balancer. While it has no server it hangs up, or is silent.
type balancer struct {
	address string
	server  atomic.Pointer[string]
}

func newBalancer(t *testing.T, hangsUp bool) *balancer {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	b := &balancer{address: listener.Addr().String()}
	var running sync.WaitGroup
	running.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			running.Go(func() { b.pass(t.Context(), conn, hangsUp) })
		}
	})
	t.Cleanup(func() {
		require.NoError(t, listener.Close())
		running.Wait()
	})
	return b
}

func (b *balancer) pass(ctx context.Context, conn net.Conn, hangsUp bool) {
	defer func() { _ = conn.Close() }()
	address := b.server.Load()
	if address == nil {
		if !hangsUp {
			_, _ = io.Copy(io.Discard, conn)
		}
		return
	}
	server, err := new(net.Dialer).DialContext(ctx, "tcp", *address)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(server, conn)
		_ = server.Close()
	}()
	_, _ = io.Copy(conn, server)
}

func TestAClientCanBeDialledWhileItsServerIsAway(t *testing.T) {
	t.Parallel()
	s, log := newSite(t), new(logBuffer)
	want, stream := s.store.ID(), create(t, s.store)
	s.stop()
	idle, busy := dialWith(t, s.address, remote.Options{Logger: log.logger()}), dialWith(t, s.address, remote.Options{})
	require.True(t, log.has("the store is unavailable") && log.has("connection refused"))
	require.Empty(t, idle.ID())

	brief, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	_, err := busy.Describe(brief, stream)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	require.ErrorContains(t, err, "connection refused")
	appended := make(chan error)
	go func() { appended <- second(busy.Append(testContext(t), request(stream, 1, 0, "a"))) }()

	s.start()
	require.NoError(t, <-appended)
	require.Equal(t, want, busy.ID())
	require.Eventually(t, func() bool { return idle.ID() == want }, patience, time.Millisecond, "no call is needed")

	s.stop()
	s.dir = t.TempDir()
	s.start()
	require.ErrorIs(t, second(idle.Describe(testContext(t), stream)), remote.ErrOtherStore)
	require.Equal(t, want, idle.ID())
}

func TestAPeerThatHangsUpOrIsSilentIsAnOutage(t *testing.T) {
	t.Parallel()
	for name, hangsUp := range map[string]bool{"hangs up": true, "silent": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := newBalancer(t, hangsUp)
			secure := dialWith(t, b.address, remote.Options{TLS: new(tls.Config)})
			waiting := make(chan error)
			go func() { waiting <- second(secure.List(testContext(t), streambed.ListRequest{})) }()
			require.NoError(t, secure.Close())
			require.ErrorIs(t, <-waiting, streambed.ErrStoreClosed)

			client := dialWith(t, b.address, remote.Options{})
			b.server.Store(new(serve(t, open(t, t.TempDir())).Addr().String()))
			create(t, client)
		})
	}
}

func TestARefusalFailsTheDialOrElseTheCalls(t *testing.T) {
	t.Parallel()
	issuer, website := httptest.NewTLSServer(nil), httptest.NewServer(nil)
	issuer.Close()
	t.Cleanup(website.Close)
	store, withTLS := open(t, t.TempDir()), tokens
	withTLS.TLS = &tls.Config{Certificates: issuer.TLS.Certificates}
	plain := serveWith(t, store, remote.ServerOptions{Access: tokens}).Addr().String()
	secure := serveWith(t, store, remote.ServerOptions{Access: withTLS}).Addr().String()
	for _, c := range []struct {
		address, want string
		tls           *tls.Config
	}{
		{plain, "access denied", nil},
		{plain, "does not look like a TLS handshake", new(tls.Config)},
		{secure, "the server uses TLS, and the client does not", nil},
		{secure, "unknown authority", new(tls.Config)},
		{website.Listener.Addr().String(), "the address of a gRPC server", nil},
	} {
		require.ErrorContains(t, second(remote.Dial(t.Context(), c.address, remote.Options{TLS: c.tls})), c.want)

		b := newBalancer(t, true)
		client := dialWith(t, b.address, remote.Options{TLS: c.tls})
		b.server.Store(&c.address)
		_, err := client.List(testContext(t), streambed.ListRequest{})
		require.ErrorContains(t, err, c.want)
		require.NotErrorIs(t, err, context.DeadlineExceeded)
		require.Empty(t, client.ID())
		if c.tls == nil {
			b.server.Store(new(serve(t, store).Addr().String()))
			require.Eventually(t, func() bool { return client.ID() != "" }, patience, time.Millisecond, "the server was mended")
			create(t, client)
		}
	}
}

// An unreached store has no id while its flag is set, like one in PostgreSQL that is opened during an outage.
type unreached struct {
	protocol.Store
	away atomic.Bool
}

func (s *unreached) ID() streambed.StoreID {
	if s.away.Load() {
		return ""
	}
	return s.Store.ID()
}

func TestAServerThatHasNotReachedItsStoreIsAnOutage(t *testing.T) {
	t.Parallel()
	store := &unreached{Store: open(t, t.TempDir())}
	server := serve(t, store)
	early := dial(t, server)
	store.away.Store(true)
	late := dial(t, server)
	for _, client := range []*remote.Client{early, late} {
		brief, cancel := context.WithTimeout(t.Context(), time.Second)
		_, err := client.List(brief, streambed.ListRequest{})
		cancel()
		require.ErrorIs(t, err, context.DeadlineExceeded)
	}
	store.away.Store(false)
	create(t, early)
	create(t, late)
	require.Equal(t, store.ID(), late.ID())
}
