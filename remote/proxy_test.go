package remote_test

import (
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed/remote"
)

// A proxy stands between clients and a server, to break their connections.
type proxy struct {
	address string
	mu      sync.Mutex
	links   []*link
}

type link struct {
	client, server net.Conn
	// silent drops everything, and tells neither side that the other has gone.
	silent atomic.Bool
}

func newProxy(t *testing.T, server *remote.Server) *proxy {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	p := &proxy{address: listener.Addr().String()}
	t.Cleanup(func() {
		require.NoError(t, listener.Close())
		p.each((*link).close)
	})
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			to, err := net.Dial("tcp", server.Addr().String())
			if err != nil {
				_ = client.Close()
				continue
			}
			l := &link{client: client, server: to}
			p.mu.Lock()
			p.links = append(p.links, l)
			p.mu.Unlock()
			go l.relay(client, to)
			go l.relay(to, client)
		}
	}()
	return p
}

func (l *link) relay(from io.Reader, to io.Writer) {
	buffer := make([]byte, 32<<10)
	for err := error(nil); err == nil; {
		var n int
		if n, err = from.Read(buffer); err == nil && !l.silent.Load() {
			_, err = to.Write(buffer[:n])
		}
	}
	if !l.silent.Load() {
		l.close()
	}
}

func (l *link) close() { _, _ = l.client.Close(), l.server.Close() }

// strand resets the client's side, and leaves the server's as if nothing had happened.
func (l *link) strand() {
	l.silent.Store(true)
	_ = l.client.Close()
}

func (p *proxy) each(f func(*link)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, l := range p.links {
		f(l)
	}
}
