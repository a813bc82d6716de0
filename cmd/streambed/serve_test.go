package main

import (
	"encoding/json"
	"io"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/net/http2"

	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/remote"
)

// A server is a running serve. Its addresses are on loopback, whatever it listens on.
type server struct {
	*process
	dir string
	// logged is the line in which it says where it listens.
	logged              struct{ Msg, HTTP, GRPC, Metrics string }
	http, grpc, metrics string
	client              *http.Client
	scheme              string
}

var anyPorts = []string{"--http", ":0", "--grpc", ":0"}

func (sh shell) prepareServer(dir string, args ...string) *server {
	s := &server{process: sh.prepare(append([]string{"serve", "--json", "--dir", dir}, args...)...), dir: dir, scheme: "http://"}
	s.client = &http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: patience}
	return s
}

func (s *server) ready() *server {
	s.t.Helper()
	s.start().stderr.await(s.t, `"serving"`)
	for logs := json.NewDecoder(strings.NewReader(s.stderr.String())); s.logged.Msg != "serving"; {
		require.NoError(s.t, logs.Decode(&s.logged))
	}
	local := func(address string) string {
		_, port, _ := net.SplitHostPort(address)
		return "127.0.0.1:" + port
	}
	s.http, s.grpc, s.metrics = local(s.logged.HTTP), local(s.logged.GRPC), local(s.logged.Metrics)
	return s
}

func serve(t *testing.T, dir string, args ...string) *server {
	t.Helper()
	return shell{t: t}.prepareServer(dir, args...).ready()
}

// again starts another server in the place of one that has ended.
func (s *server) again() *server { return serve(s.t, s.dir, "--http", s.http, "--grpc", s.grpc) }

func (s *server) shell() shell { return shell{s.t, []string{"STREAMBED_SERVER=" + s.grpc}} }

func viaServer(t *testing.T, dir string) shell { return serve(t, dir, "--grpc", ":0").shell() }

// An answer is a whole response.
type answer struct {
	status int
	header http.Header
	body   string
}

// open sends a request, whose headers are "Name: value". The path may have an address before it.
func (s *server) open(method, path, body string, headers ...string) *http.Response {
	s.t.Helper()
	if strings.HasPrefix(path, "/") {
		path = s.http + path
	}
	req, err := http.NewRequestWithContext(s.t.Context(), method, s.scheme+path, strings.NewReader(body))
	require.NoError(s.t, err)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		req.Header.Set(name, value)
	}
	req.Host = req.Header.Get("Host")
	res, err := s.client.Do(req)
	require.NoError(s.t, err)
	return res
}

func (s *server) do(method, path, body string, headers ...string) answer {
	s.t.Helper()
	res := s.open(method, path, body, headers...)
	text, err := io.ReadAll(res.Body)
	require.NoError(s.t, err)
	require.NoError(s.t, res.Body.Close())
	return answer{res.StatusCode, res.Header, string(text)}
}

func (s *server) get(path string, headers ...string) answer {
	s.t.Helper()
	return s.do(http.MethodGet, path, "", headers...)
}

// longPoll starts one, and does not wait for its answer.
func (s *server) longPoll(stream string) net.Conn {
	conn, err := net.Dial("tcp", s.http)
	require.NoError(s.t, err)
	_, err = io.WriteString(conn, "GET /v1/stream/"+stream+"?offset=now&live=long-poll HTTP/1.1\r\nHost: localhost\r\n\r\n")
	require.NoError(s.t, err)
	return conn
}

func (s *server) awaitMetric(line string) {
	s.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		if metrics := s.get("/metrics").body; strings.Contains(metrics, "\n"+line+"\n") {
			return
		} else if time.Now().After(deadline) {
			require.FailNow(s.t, "no metric "+line, metrics)
		}
	}
}

const asJSON = "Content-Type: application/json"

func TestOnlyTheListenersNamedAreOn(t *testing.T) {
	t.Parallel()
	s := serve(t, t.TempDir(), "--http", ":0")
	require.Regexp(t, `^127\.0\.0\.1:\d+$`, s.logged.HTTP)
	require.Empty(t, s.logged.GRPC+s.logged.Metrics)
	require.Contains(t, s.get("/").body, "<html")
	require.Contains(t, s.shell().fails(exitUnavailable, "ls", "--server", s.http), "the --grpc address")
	require.Contains(t, s.shell().fails(exitUsage, "ls", "--server", "http://"+s.http), "not a URL")
	require.Contains(t, s.shell().fails(exitUnavailable, "ls", "--dir", s.dir), "use its server with --server")
	s.shell().fails(exitUnavailable, "serve", "--dir", s.dir, "--grpc", ":0")
	require.Contains(t, s.shell().fails(exitFailed, "serve", "--dir", t.TempDir(), "--grpc", s.http), "address already in use")

	s = serve(t, t.TempDir(), "--grpc", ":0", "--metrics", ":0")
	require.Empty(t, s.logged.HTTP)
	require.Equal(t, "ok\n", s.get(s.metrics+"/healthz").body)
	require.Contains(t, s.get(s.metrics+"/metrics").body, "streambed_healthy 1")
	require.Equal(t, http.StatusNotFound, s.get(s.metrics+"/v1/streams").status)

	// The default ports may be in use on this machine, so nothing listens on them here.
	cmd, f := serveCommand(newConsole()), new(serveFlags)
	require.NoError(t, f.complete(cmd.Flags()))
	require.Equal(t, []string{"127.0.0.1:4437", "127.0.0.1:7070", ""}, []string{f.http, f.grpc, f.metrics})
}

func TestCommandsAndHTTPShareRecords(t *testing.T) {
	t.Parallel()
	s := serve(t, newStore(t, seed), append(anyPorts, "--long-poll-timeout", "50ms")...)
	sh := s.shell()
	sh.feed("{\"a\":1}\n", "append", "made/here").exits(exitDone)
	require.Contains(t, s.get("/v1/stream/made/here?offset=-1").body, `"value":{"a":1}`)
	sh.feed("a <line>\n", "append", "-w", "chat", "--text").exits(exitDone)
	var records []struct{ Value string }
	require.NoError(t, json.Unmarshal([]byte(s.get("/v1/workflow/chat?offset=-1&topic=output").body), &records))
	require.Equal(t, "a <line>", records[len(records)-1].Value)

	for path, name := range map[string][]string{"/v1/workflow/chat": {"-w", "chat"}, "/v1/stream/mixed": {"mixed"}} {
		lines := strings.TrimSpace(sh.ok(append([]string{"tail", "--all", "--json"}, name...)...))
		require.JSONEq(t, s.get(path).body, "["+strings.ReplaceAll(lines, "\n", ",")+"]", "a record has one shape")
	}

	require.Equal(t, http.StatusCreated, s.do(http.MethodPut, "/v1/stream/json", "[1]", asJSON, "Stream-TTL: 3600").status)
	sh.feed("[2]\n", "append", "json", "--keep-arrays").exits(exitDone)
	require.Equal(t, "[1,[2]]", s.get("/v1/stream/json?offset=-1").body)
	require.Equal(t, "1\n[2]\n", sh.ok("tail", "json", "--values"))
	require.Regexp(t, `Expires +when idle for 1h0m0s\nContent +application/json`, sh.ok("describe", "json"))
	require.Equal(t, http.StatusNoContent, s.get("/v1/stream/json?offset=now&live=long-poll").status)

	// A stream of bytes gets the lines themselves.
	require.Equal(t, http.StatusCreated, s.do(http.MethodPut, "/v1/stream/log", "one\n", "Content-Type: text/plain").status)
	sh.feed("two\r\n\"three\"", "append", "log", "--text").exits(exitDone)
	require.Equal(t, "one\ntwo\n\"three\"\n", s.get("/v1/stream/log?offset=-1").body)
	require.Equal(t, "one\ntwo\n\"three\"\n", sh.ok("tail", "log", "--text"))
}

func TestSIGTERMWithFollowers(t *testing.T) {
	t.Parallel()
	s := serve(t, t.TempDir(), append(anyPorts, "--long-poll-timeout", "1h")...)
	sh := s.shell()
	appender := sh.prepare("append", "n")
	stdin := appender.pipe()
	appender.start().stderr.await(t, "Made")
	tail := sh.start("tail", "-f", "n", "--all", "--values")
	events := s.open(http.MethodGet, "/v1/stream/n?offset=-1&live=sse", "")
	defer func() { require.NoError(t, events.Body.Close()) }()

	// The pipe stays open, so this shows too that a line is not held back for more.
	_, err := io.WriteString(stdin, "1\n")
	require.NoError(t, err)
	tail.stdout.await(t, "1\n")
	poll := s.longPoll("n")
	defer func() { require.NoError(t, poll.Close()) }()
	s.awaitMetric(`streambed_followers{transport="http"} 2`)
	s.awaitMetric(`streambed_followers{transport="grpc"} 1`)

	require.Contains(t, s.signal(syscall.SIGTERM).exits(exitDone).stderr.String(), `"stopped"`)
	_, err = io.ReadAll(events.Body)
	require.NoError(t, err, "the response was cut, not ended")
	polled, _ := io.ReadAll(poll) // What it holds tells.
	require.True(t, strings.HasPrefix(string(polled), "HTTP/1.1 "), "the long poll got no answer")

	_, err = io.WriteString(stdin, "2\n")
	require.NoError(t, err)
	s = s.again()
	require.NoError(t, stdin.Close())
	appender.exits(exitDone)
	tail.stdout.await(t, "2\n")
	require.Equal(t, "1\n2\n", tail.signal(syscall.SIGINT).exits(exitDone).stdout.String())
	s.awaitMetric(`streambed_followers{transport="grpc"} 0`)
}

func TestKillAndRestart(t *testing.T) {
	t.Parallel()
	const kills, lines = 3, 30_000
	s := serve(t, t.TempDir(), anyPorts...)
	sh := s.shell()
	appender := sh.prepare("append", "n")
	stdin := appender.pipe()
	appender.start().stderr.await(t, "Made")
	tail := sh.start("tail", "-f", "n", "--all", "--values")
	for i := range kills {
		s.awaitMetric(`streambed_followers{transport="grpc"} 1`)
		// When this returns, the last of the lines are on their way.
		_, err := io.WriteString(stdin, numbers(i*lines, (i+1)*lines))
		require.NoError(t, err)
		s.signal(syscall.SIGKILL).wait()
		s = s.again()
	}
	require.NoError(t, stdin.Close())
	require.Contains(t, appender.exits(exitDone).stdout.String(), "Appended 90,000 records")
	require.Equal(t, http.StatusNoContent, s.do(http.MethodPost, "/v1/stream/n", "", "Stream-Closed: true").status)
	require.Equal(t, numbers(0, kills*lines), tail.exits(exitDone).stdout.String())
	sh.ok("verify")
}

func TestFollowEnds(t *testing.T) {
	t.Parallel()
	dir := newStore(t, seed)
	require.Contains(t, inDir(t, dir).fails(exitUsage, "tail", "-f", "mixed"), "to follow, use --server")
	s := serve(t, dir, anyPorts...)
	require.Contains(t, s.shell().fails(exitUnavailable, "tail", "-f", "mixed", "--timeout", "300ms"), "gave up after --timeout 300ms")
	tail := s.shell().start("tail", "-f", "mixed")
	tail.stdout.await(t, "bare text")
	s.shell().ok("rm", "mixed", "--yes")
	require.Contains(t, tail.exits(exitNotFound).stderr.String(), "the stream was deleted")
}

func TestAPinMadeWhileAskingIsKept(t *testing.T) {
	t.Parallel()
	s := serve(t, newStore(t, func(s *seeder) { s.create(workflowName("default", "late", "")) }), anyPorts...)
	rm := s.shell().onTerminal("rm", "-w", "late")
	rm.stdout.await(t, "[y/N] ")
	store, err := remote.Dial(t.Context(), s.grpc, remote.Options{})
	require.NoError(t, err)
	defer func() { require.NoError(t, store.Close()) }()
	worker := &seeder{Store: store, t: t}
	worker.create(workflowName("default", "late", "run"))
	worker.commit("run", protocol.Effects{Watch: &protocol.Watch{Readers: []protocol.RunReader{{}}}})
	require.Contains(t, rm.answer("y").screen(exitRefused), "run run has pinned")
}

func TestAConnectionMadeWhileTheStoreOpensIsServed(t *testing.T) {
	t.Parallel()
	first := serve(t, t.TempDir(), "--grpc", ":0")
	first.signal(syscall.SIGTERM).exits(exitDone)
	shell{t: t}.prepareServer(t.TempDir(), "--grpc", first.grpc).start()
	conn, err := net.Dial("tcp", first.grpc)
	for deadline := time.Now().Add(patience); err != nil && time.Now().Before(deadline); time.Sleep(100 * time.Microsecond) {
		conn, err = net.Dial("tcp", first.grpc)
	}
	require.NoError(t, err)
	defer func() { require.NoError(t, conn.Close()) }()
	require.NoError(t, conn.SetDeadline(time.Now().Add(patience)))
	frame, err := http2.NewFramer(nil, conn).ReadFrame()
	require.NoError(t, err)
	require.IsType(t, new(http2.SettingsFrame), frame)
}
