package main

import (
	"bufio"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"io"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestAnotherAddressNeedsATokenAndTLS(t *testing.T) {
	t.Parallel()
	dir, sh := filepath.Join(t.TempDir(), "store"), shell{t: t}
	refusal := func(sh shell, args ...string) string {
		t.Helper()
		return sh.fails(exitUsage, append([]string{"serve", "--dir", dir}, args...)...)
	}
	for _, flag := range []string{"--http", "--grpc", "--metrics"} {
		args := append([]string{"--http", ":0"}, flag, "0.0.0.0:0")
		require.Contains(t, refusal(sh, args...), flag+" 0.0.0.0:0 is not loopback, so it needs a token")
		require.Contains(t, refusal(sh, append(args, "--behind-proxy")...), "needs a token")
		require.Contains(t, refusal(sh.with("STREAMBED_WRITE_TOKEN=secret"), args...), "needs --tls-cert and --tls-key")
	}
	// A token that went missing does not open the store to all.
	require.Contains(t, refusal(sh.with("STREAMBED_WRITE_TOKEN="), "--http", ":0"), "$STREAMBED_WRITE_TOKEN is empty")
	require.Contains(t, refusal(sh, "--http", ":0", "--read-token-file", fileOf(t, "\r\n")), "token file is empty")
	require.Contains(t, refusal(sh, "--http", ":0", "--write-token-file", ""), "--write-token-file is empty")
	require.NotContains(t, refusal(sh, "--http", ":0", "--write-token-file", "secret"), "secret")
	require.NotContains(t, refusal(sh, "--http", ":0", "--write-token-file", fileOf(t, "Bearer secret")), "secret")
	require.Contains(t, refusal(sh, "--http", "8080"), "give host:port")
	require.NoDirExists(t, dir)

	s := sh.with("STREAMBED_WRITE_TOKEN=secret").prepareServer(dir, "--http", "0.0.0.0:0", "--behind-proxy").ready()
	require.Equal(t, http.StatusOK, s.get("/v1/streams", "Host: streams.example", "Authorization: Bearer secret").status)
	require.Equal(t, http.StatusUnauthorized, s.get("/v1/streams").status)
}

// certificate returns the files of httptest's own certificate, which is for loopback, and a client that trusts it.
func certificate(t *testing.T) (cert, key string, _ *http.Client) {
	lender := httptest.NewUnstartedServer(nil)
	lender.EnableHTTP2 = true
	lender.StartTLS()
	defer lender.Close()
	private, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)
	write := func(kind string, der []byte) string {
		return fileOf(t, string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
	}
	return write("CERTIFICATE", lender.Certificate().Raw), write("PRIVATE KEY", private), lender.Client()
}

func TestTokensAndTLS(t *testing.T) {
	t.Parallel()
	cert, key, client := certificate(t)
	s := shell{t: t}.with("STREAMBED_READ_TOKEN=secret-reader").prepareServer(t.TempDir(), "--http", "0.0.0.0:0", "--grpc", "0.0.0.0:0",
		"--tls-cert", cert, "--tls-key", key, "--write-token-file", fileOf(t, "\ufeffsecret-old\r\n\r\nsecret-new\r\n")).ready()
	s.client, s.scheme = client, "https://"
	defer client.CloseIdleConnections()

	require.Contains(t, s.shell().with("STREAMBED_TOKEN=secret-new").fails(exitUnavailable, "ls"), "pass --tls or --tls-ca")
	require.Contains(t, s.shell().fails(exitUnavailable, "ls", "--tls"), "unknown authority")
	nobody := s.shell().with("STREAMBED_TLS_CA=" + cert)
	require.Contains(t, nobody.fails(exitDenied, "ls"), "$STREAMBED_TOKEN")
	nobody.with("STREAMBED_TOKEN=secret-wrong").fails(exitDenied, "ls")
	nobody.feed(`"secret-body"`, "append", "s", "--token-file", fileOf(t, "secret-old\n")).exits(exitDone)

	reader := nobody.with("STREAMBED_TOKEN=secret-reader")
	require.Equal(t, "secret-body\n", reader.ok("tail", "s", "--text"))
	reader.ok("ls")
	reader.ok("describe", "s")
	require.Contains(t, reader.feed("1", "append", "s").exits(exitDenied).stderr.String(), "Nothing was written")
	reader.fails(exitDenied, "rm", "s", "--yes")
	reader.fails(exitDenied, "truncate", "s", "--keep", "0", "--yes")
	reader.fails(exitDenied, "backup", t.TempDir())

	for token, want := range map[string][2]int{
		"":              {http.StatusUnauthorized, http.StatusUnauthorized},
		"secret-wrong":  {http.StatusUnauthorized, http.StatusUnauthorized},
		"secret-reader": {http.StatusOK, http.StatusForbidden},
		"secret-new":    {http.StatusOK, http.StatusNoContent},
	} {
		bearer := "Authorization: Bearer " + token
		for _, path := range []string{"/v1/stream/s?offset=-1", "/v1/streams", "/metrics"} {
			require.Equal(t, want[0], s.get(path, bearer).status, "%s with %q", path, token)
		}
		require.Equal(t, want[1], s.do(http.MethodPost, "/v1/stream/s", `"secret-body"`, asJSON, bearer).status, token)
	}
	require.Equal(t, http.StatusBadRequest, s.do(http.MethodPost, "/v1/stream/s", "secret-body", asJSON, "Authorization: Bearer secret-new").status)
	require.Equal(t, "ok\n", s.get("/healthz").body)
	_, err := tls.Dial("tcp", s.http, &tls.Config{MaxVersion: tls.VersionTLS11, MinVersion: tls.VersionTLS10})
	require.ErrorContains(t, err, "protocol version")

	require.NotContains(t, s.signal(syscall.SIGTERM).exits(exitDone).stderr.String(), "secret")
}

func TestLoopbackKeepsOtherSitesOut(t *testing.T) {
	t.Parallel()
	const app, other = "Origin: https://app.example", "Origin: https://other.example"
	s := serve(t, t.TempDir(), "--http", ":0", "--allow-host", "Proxy.example:8443")
	for host, want := range map[string]int{
		"localhost:1": http.StatusOK, "LOCALHOST": http.StatusOK, "[::1]:80": http.StatusOK, "proxy.example": http.StatusOK,
		"other.example": http.StatusForbidden, "localhost.other.example": http.StatusForbidden, "127.0.0.1.other.example": http.StatusForbidden,
	} {
		for _, path := range []string{"/", "/v1/streams", "/metrics", "/healthz"} {
			require.Equal(t, want, s.get(path, "Host: "+host).status, host+path)
		}
	}

	for _, c := range []struct {
		server  *server
		allowed string
	}{{s, ""}, {serve(t, t.TempDir(), "--http", ":0", "--cors-origin", "https://app.example"), app}} {
		s, plain := c.server, "Content-Type: text/plain"
		require.Equal(t, http.StatusCreated, s.do(http.MethodPut, "/v1/stream/s", "", plain).status)
		for _, origin := range []string{app, other} {
			// A form can send this, and no browser asks first.
			posted := s.do(http.MethodPost, "/v1/stream/s", origin, plain, origin, "Sec-Fetch-Site: cross-site")
			require.Equal(t, origin == c.allowed, posted.status != http.StatusForbidden, origin)
			require.Equal(t, origin == c.allowed, s.get("/v1/stream/s", origin).header.Get("Access-Control-Allow-Origin") != "", origin)
			require.Empty(t, s.get("/metrics", origin).header.Get("Access-Control-Allow-Origin"))
		}
		require.Equal(t, c.allowed, s.get("/v1/stream/s?offset=-1").body)
	}
}

func TestRequestsAreBounded(t *testing.T) {
	t.Parallel()
	s := serve(t, t.TempDir(), "--http", ":0", "--max-body", "1KiB", "--max-connections", "1")
	require.Equal(t, http.StatusRequestEntityTooLarge, s.do(http.MethodPut, "/v1/stream/s", strings.Repeat("x", 1025)).status)
	padded := s.open(http.MethodGet, "/healthz", "", "Padding: "+strings.Repeat("x", maxHeaderBytes+8<<10))
	require.NoError(t, padded.Body.Close())
	require.Equal(t, http.StatusRequestHeaderFieldsTooLarge, padded.StatusCode)

	// A client that never ends its headers holds the one connection, until it is dropped.
	began := time.Now()
	slow, err := net.Dial("tcp", s.http)
	require.NoError(t, err)
	defer func() { require.NoError(t, slow.Close()) }()
	_, err = io.WriteString(slow, "GET /healthz HTTP/1.1\r\n")
	require.NoError(t, err)
	require.Equal(t, http.StatusOK, s.get("/healthz").status)
	require.GreaterOrEqual(t, time.Since(began), headerTimeout)
	_, err = bufio.NewReader(slow).ReadByte()
	require.ErrorIs(t, err, io.EOF)
}

func TestRecordsArePrivateToTheirOwner(t *testing.T) {
	t.Parallel()
	// Even in a directory that others can read, every way to the records has a step that they cannot take.
	open := func() string {
		dir := filepath.Join(t.TempDir(), "open")
		require.NoError(t, os.Mkdir(dir, 0o755))
		return dir
	}
	s, sent, copied, restored := serve(t, open(), anyPorts...), open(), open(), open()
	s.shell().feed("1", "append", "s").exits(exitDone)
	s.shell().ok("backup", sent)
	s.shell().ok("restore", sent, "--dir", restored)
	inDir(t, restored).ok("backup", copied)
	for _, dir := range []string{s.dir, sent, restored, copied} {
		entries, err := os.ReadDir(dir)
		require.NoError(t, err)
		require.GreaterOrEqual(t, len(entries), 2)
		for _, entry := range entries {
			info, err := entry.Info()
			require.NoError(t, err)
			require.True(t, entry.Name() == markFile || info.Mode() == fs.ModeDir|0o700, "%s in %s is %v", entry.Name(), dir, info.Mode())
		}
	}
}
