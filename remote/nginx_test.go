//go:build nginx && linux

package remote_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/engine"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/remote"
	"github.com/streambed/streambed/storetest"
)

// nginxConfig leaves every limit at its default. The number of connections is Debian's.
const nginxConfig = `
daemon off;
master_process off;
pid nginx.pid;
events { worker_connections 768; }
http {
	access_log off;
	client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
	%s
	server {
		listen %s %s http2;
		location / { grpc_pass grpc://%s; }
	}
}`

// startNginx runs Debian's nginx in front of a server, and returns its address.
func startNginx(t *testing.T, server *remote.Server, listenOptions, directives string) string {
	free, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	dir, address := t.TempDir(), free.Addr().String()
	config := fmt.Appendf(nil, nginxConfig, directives, address, listenOptions, server.Addr())
	require.NoError(t, errors.Join(os.WriteFile(filepath.Join(dir, "nginx.conf"), config, 0o600), free.Close()))
	cmd := exec.Command("/usr/sbin/nginx", "-p", dir, "-c", "nginx.conf", "-e", "stderr")
	cmd.Stderr, cmd.SysProcAttr = t.Output(), &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	require.NoError(t, cmd.Start(), "apt-get install nginx")
	t.Cleanup(func() {
		require.NoError(t, cmd.Process.Kill())
		_ = cmd.Wait() // It was killed.
	})
	// It writes this file once it listens.
	require.Eventually(t, func() bool { return second(os.Stat(filepath.Join(dir, "nginx.pid"))) == nil }, patience, 5*time.Millisecond)
	return address
}

// throughNginx serves a store behind nginx. The test fails if the client has to reconnect.
func throughNginx(t *testing.T, store streambed.Store, directives string) *remote.Client {
	var options remote.ServerOptions
	opened := countTunnels(&options)
	client := dialWith(t, startNginx(t, serveWith(t, store, options), "", directives), remote.Options{})
	t.Cleanup(func() { require.EqualValues(t, 1, opened.Load(), "tunnels") })
	return client
}

func TestNginxConformance(t *testing.T) {
	t.Parallel()
	storetest.Run(t, func(t *testing.T) func() streambed.Store {
		dir, stop := t.TempDir(), func() {}
		return func() streambed.Store {
			stop()
			store := open(t, dir)
			stop = func() { require.NoError(t, store.Close()) }
			return throughNginx(t, store, "")
		}
	})
}

// nginx allows 128 calls on a connection, and spends one of its 768 connections on each.
func TestNginxThousandsOfCallsWait(t *testing.T) {
	t.Parallel()
	const each = 1000
	store, ctx := open(t, t.TempDir()), testContext(t)
	client := throughNginx(t, store, "")
	stream := create(t, client)
	var calls errgroup.Group
	var following sync.WaitGroup
	following.Add(each)
	for range each {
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
	task := streambed.Task{ID: "t", Run: "r"}
	require.NoError(t, client.Stage(ctx, stream, task, protocol.Effects{Entries: []streambed.Entry{{}}}))
	require.NoError(t, second(client.Promote(ctx, stream, task)))
	require.NoError(t, calls.Wait())
}

// nginx allows 1 MiB in a call.
func TestNginxLargestRequests(t *testing.T) {
	t.Parallel()
	store, ctx := open(t, t.TempDir()), testContext(t)
	client := throughNginx(t, store, "")
	stream, body := create(t, client), noise(streambed.MaxRecordBytes)
	largest := slices.Repeat([]streambed.Entry{{Body: body}}, streambed.MaxBatchBytes/streambed.MaxRecordBytes)
	put(t, client, stream, largest...)
	require.NoError(t, second(client.Write(ctx, streambed.WriteRequest{Stream: stream, Entries: largest})))
	task := streambed.Task{ID: "t", Run: "r"}
	require.NoError(t, client.Stage(ctx, stream, task, protocol.Effects{Entries: largest}))
	require.NoError(t, second(client.Promote(ctx, stream, task)))

	require.EqualValues(t, 3*len(largest), endOf(t, store, stream))
	next := pull(t, client, streambed.ReadRequest{Stream: stream})
	for range 3 * len(largest) {
		require.True(t, bytes.Equal(body, next().Records[0].Body))
	}
}

// A Write with no producer is never sent twice, so each would be in doubt if its call were cut.
func TestNginxRetiresConnectionsUnderLoad(t *testing.T) {
	t.Parallel()
	const writers, each = 8, 200
	// With 2, nginx retires a connection at every other call of the tunnel.
	for _, directives := range []string{"", "keepalive_requests 2;"} {
		store, ctx := open(t, t.TempDir()), testContext(t)
		client := throughNginx(t, store, directives)
		stream, entries := create(t, client), []streambed.Entry{{Body: noise(4 << 10)}}
		var all errgroup.Group
		for writer := range writers {
			all.Go(func() (err error) {
				for i := int64(0); i < each && err == nil; i++ {
					err = errors.Join(
						second(client.Write(ctx, streambed.WriteRequest{Stream: stream, Entries: entries})),
						second(client.Append(ctx, streambed.AppendRequest{Stream: stream, Producer: fmt.Sprint(writer), Attempt: 1, Sequence: i, Entries: entries})))
				}
				return err
			})
		}
		require.NoError(t, all.Wait())
		require.EqualValues(t, 2*writers*each, endOf(t, store, stream))
	}
}

// nginxSilence is longer than nginx waits for a client's request or a server's answer.
const nginxSilence = 65 * time.Second

// A slowStore takes nginxSilence to begin a backup or a check.
type slowStore struct {
	*engine.Store
	begun atomic.Int32
}

func (s *slowStore) Backup(ctx context.Context, dir string) error {
	s.begun.Add(1)
	time.Sleep(nginxSilence)
	return s.Store.Backup(ctx, dir)
}

func (s *slowStore) Verify(ctx context.Context) ([]*streambed.CorruptError, error) {
	s.begun.Add(1)
	time.Sleep(nginxSilence)
	return s.Store.Verify(ctx)
}

func TestNginxCallsOutlastItsTimeouts(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), nginxSilence+patience)
	defer cancel()
	store, backup := &slowStore{Store: open(t, t.TempDir())}, t.TempDir()
	client := throughNginx(t, store, "")
	stream, body := create(t, client), noise(2<<20)
	put(t, client, stream, streambed.Entry{Body: body})

	var slow errgroup.Group
	for page, err := range client.Follow(ctx, streambed.ReadRequest{Stream: stream}) {
		require.NoError(t, err)
		if page.End == 2 {
			break
		}
		slow.Go(func() error { return client.Backup(ctx, backup) })
		slow.Go(func() error { return second(client.Verify(ctx)) })
		require.NoError(t, slow.Wait())
		put(t, client, stream, streambed.Entry{})
	}
	require.EqualValues(t, 2, store.begun.Load())
	require.True(t, bytes.Equal(body, pull(t, open(t, backup), streambed.ReadRequest{Stream: stream})().Records[0].Body))
}

// Errors travel in headers, of which nginx allows 4 KiB.
func TestNginxPassesALongError(t *testing.T) {
	t.Parallel()
	refusal := fmt.Errorf("%w: %s", streambed.ErrNotFound, strings.Repeat("long name ", 400))
	err := throughNginx(t, &refusing{err: refusal}, "").Touch(testContext(t), streambed.StreamID{})
	require.ErrorIs(t, err, streambed.ErrNotFound)
	require.EqualError(t, err, refusal.Error())
}

func TestNginxOutagesAndRefusals(t *testing.T) {
	t.Parallel()
	s, log, ctx := newSite(t), new(logBuffer), testContext(t)
	client := dialWith(t, startNginx(t, s.server, "", ""), remote.Options{Logger: log.logger()})
	stream := create(t, client)
	next := pull(t, client, streambed.ReadRequest{Stream: stream})
	next()

	s.stop()
	var appending errgroup.Group
	appending.Go(func() error { return second(client.Append(ctx, request(stream, 1, 0, "a"))) })
	require.Eventually(t, func() bool { return log.has("unavailable") }, patience, time.Millisecond)
	s.start()
	require.NoError(t, appending.Wait())
	require.Equal(t, "a", string(next().Records[0].Body))

	s.stop()
	other := serveAgain(t, open(t, t.TempDir()), s.address)
	require.ErrorIs(t, client.Touch(ctx, stream), remote.ErrOtherStore)
	require.NoError(t, other.Close())

	var locked *remote.Server
	store := open(t, s.dir)
	require.Eventually(t, func() bool {
		locked, _ = remote.Serve(ctx, store, s.address, remote.ServerOptions{Access: tokens, Logger: silent})
		return locked != nil
	}, patience, time.Millisecond)
	require.Eventually(t, func() bool { return errors.Is(client.Touch(ctx, stream), remote.ErrDenied) }, patience, 10*time.Millisecond)
	require.NoError(t, locked.Close())

	serveAgain(t, store, s.address)
	require.Eventually(t, func() bool { return client.Touch(ctx, stream) == nil }, patience, 10*time.Millisecond)
}

func TestAClientDialledWhileTheServerBehindNginxIsAway(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	address := startNginx(t, s.server, "", "")
	s.stop()
	client := dialWith(t, address, remote.Options{})
	require.Empty(t, client.ID())
	s.start()
	// Only a tunnel carries this much.
	put(t, client, create(t, client), streambed.Entry{Body: noise(2 << 20)})
}

func TestNginxWithTLSAndTokens(t *testing.T) {
	t.Parallel()
	issuer := httptest.NewTLSServer(nil)
	issuer.Close()
	key, err := x509.MarshalPKCS8PrivateKey(issuer.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)
	file := filepath.Join(t.TempDir(), "server.pem")
	require.NoError(t, os.WriteFile(file, slices.Concat(
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: issuer.Certificate().Raw}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})), 0o600))
	roots := x509.NewCertPool()
	roots.AddCert(issuer.Certificate())

	server := serveWith(t, open(t, t.TempDir()), remote.ServerOptions{Access: tokens})
	address := startNginx(t, server, "ssl", fmt.Sprintf("ssl_certificate %[1]q; ssl_certificate_key %[1]q;", file))
	client := dialWith(t, address, remote.Options{Token: "secret-writer", TLS: &tls.Config{RootCAs: roots}})
	put(t, client, create(t, client), streambed.Entry{Body: noise(2 << 20)})
	_, err = remote.Dial(t.Context(), address, remote.Options{TLS: &tls.Config{RootCAs: roots}})
	require.ErrorIs(t, err, remote.ErrDenied)
}
