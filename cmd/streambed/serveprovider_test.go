package main

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/converter"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/engine"
	"github.com/streambed/streambed/protocol"
)

const codecAuth = "Bearer hush-hush"

var zipping = converter.NewZlibCodec(converter.ZlibCodecOptions{AlwaysEncode: true})

// A codecServer takes requests as Temporal's command line sends them, at an endpoint that has the namespace in it.
type codecServer struct {
	endpoint string
	broken   atomic.Bool
}

func newCodecServer(t *testing.T) *codecServer {
	c, codec := new(codecServer), converter.NewPayloadCodecHTTPHandler(zipping)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if c.broken.Load() || r.Header.Get("Authorization") != codecAuth || filepath.Dir(r.URL.Path) != "/"+r.Header.Get("X-Namespace") {
			http.Error(w, "not for you", http.StatusForbidden)
			return
		}
		codec.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	c.endpoint = server.URL + "/{namespace}"
	return c
}

func TestServeWithTemporal(t *testing.T) {
	t.Parallel()
	temporal := startCluster(t)
	for name, test := range map[string]func(*testing.T, *cluster){
		"values pass the codec":                 valuesPassTheCodec,
		"streams are found by asking":           streamsAreFoundByAsking,
		"an accepted task is in the next read":  acceptedTaskIsRead,
		"a dead worker's task and a terminated": deadWorkersTaskIsSettled,
		"retention and callbacks are left":      retentionAndCallbacksAreLeft,
		"Temporal is away":                      temporalIsAway,
		"an activity appends":                   anActivityAppends,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, temporal)
		})
	}
}

func valuesPassTheCodec(t *testing.T, temporal *cluster) {
	codec, dir := newCodecServer(t), t.TempDir()
	profile := fileOf(t, fmt.Sprintf("[profile.site]\naddress = %q\nnamespace = %q\n[profile.site.codec]\nendpoint = %q\nauth = %q\n",
		temporal.Address, temporal.Namespace, codec.endpoint, codecAuth))
	s := shell{t, []string{"TEMPORAL_CONFIG_FILE=" + profile}}.prepareServer(dir, append(anyPorts, "--temporal-profile", "site")...).ready()
	s.stderr.await(t, "reached Temporal")
	options := temporal.ClientOptions()
	options.DataConverter = converter.NewCodecDataConverter(converter.GetDefaultDataConverter(), zipping)
	stop := work(t, options, s.store(""), "coded")
	require.NoError(t, temporal.say(t, "coded", "secret", false).Get(t.Context(), nil))
	require.Contains(t, s.get("/v1/workflow/coded").body, `"value":"secret"`)
	stop()

	require.Equal(t, http.StatusCreated, s.do(http.MethodPut, "/v1/stream/posted", `["private"]`, asJSON).status)
	require.Equal(t, `["private"]`, s.get("/v1/stream/posted").body)
	require.Contains(t, s.shell().ok("tail", "posted", "--json"), `"encoding":"binary/zlib"`)

	codec.broken.Store(true)
	require.Contains(t, s.get("/v1/workflow/coded").body, `"error":"codec"`)
	require.Equal(t, http.StatusServiceUnavailable, s.do(http.MethodPost, "/v1/stream/posted", `"lost"`, asJSON).status)
	logged := s.signal(syscall.SIGTERM).exits(exitDone).stderr.String()
	require.Contains(t, logged, "not for you")
	require.NotRegexp(t, "hush|secret|private", logged)

	codec.broken.Store(false)
	s = temporal.serve(t, dir, "--codec-endpoint", codec.endpoint, "--codec-auth", codecAuth)
	require.Equal(t, `["private"]`, s.get("/v1/stream/posted").body)
	s.signal(syscall.SIGTERM).exits(exitDone)
	require.Contains(t, temporal.serve(t, dir).get("/v1/workflow/coded").body, `"encoding":"binary/zlib"`, "with no codec, values are as stored")
}

func streamsAreFoundByAsking(t *testing.T, temporal *cluster) {
	other := temporal.sibling(t, time.Hour)
	s := temporal.serve(t, t.TempDir(), "--temporal-namespace", temporal.Namespace, "--temporal-namespace", other.Namespace)
	const path = "/v1/workflow/found"
	require.Equal(t, http.StatusNotFound, s.get(path).status)
	stop := work(t, temporal.ClientOptions(), s.store(""), "found")
	require.NoError(t, temporal.say(t, "found", "old", false).Get(t.Context(), nil))
	require.Contains(t, s.get(path).body, `"value":"old"`)
	stop()

	// No worker makes a stream for either of these.
	temporal.say(t, "found", "new", false)
	require.Equal(t, "[]", s.get(path).body)
	require.Equal(t, http.StatusNotFound, s.get(path+"?namespace="+other.Namespace).status)
	other.say(t, "found", "elsewhere", false)
	require.Equal(t, "[]", s.get(path+"?namespace="+other.Namespace).body)
	require.Contains(t, s.get(path+"?namespace=unnamed").body, "no client in namespace")
}

func acceptedTaskIsRead(t *testing.T, temporal *cluster) {
	s := temporal.serve(t, t.TempDir())
	release := make(chan struct{})
	stop := work(t, afterCompletions(temporal.ClientOptions(), func() { <-release }), s.store(""), "accepted")
	defer stop()
	defer close(release)
	require.NoError(t, temporal.say(t, "accepted", "said", false).Get(t.Context(), nil))
	read := s.get("/v1/workflow/accepted")
	require.Contains(t, read.body, `"value":"said"`)
	require.Equal(t, "completed", read.header.Get("Stream-Outcome"))
}

func deadWorkersTaskIsSettled(t *testing.T, temporal *cluster) {
	s := temporal.serve(t, t.TempDir())
	temporal.say(t, "orphan", "last words", true)
	temporal.workUntilKilled(s, "orphan")
	require.Contains(t, s.get("/v1/workflow/orphan").body, `"value":"last words"`)

	// The server's own provider is the only one on the store.
	live := s.open(http.MethodGet, "/v1/workflow/orphan?offset=now&live=sse", "")
	require.NoError(t, temporal.TerminateWorkflow(t.Context(), "orphan", "", "test"))
	events, err := io.ReadAll(live.Body)
	require.NoError(t, errors.Join(err, live.Body.Close()))
	require.Contains(t, string(events), `"streamClosed":true,"outcome":"terminated"`)
}

func retentionAndCallbacksAreLeft(t *testing.T, temporal *cluster) {
	brief, dir, copied := temporal.sibling(t, time.Second), t.TempDir(), t.TempDir()
	store, err := engine.Open(dir, engine.Options{})
	require.NoError(t, err)
	stop := work(t, brief.ClientOptions(), unreviewedStore{store}, "brief")
	run := brief.say(t, "brief", "kept", false)
	require.NoError(t, run.Get(t.Context(), nil))
	name := workflowName(brief.Namespace, "brief", run.GetRunID())
	var info streambed.Info
	require.Eventually(t, func() bool {
		info, err = store.Lookup(t.Context(), name)
		return err == nil && info.Closed != ""
	}, patience, 10*time.Millisecond)
	stop()
	require.NoError(t, store.Close())
	require.NoError(t, os.CopyFS(copied, os.DirFS(dir)))

	hook, sh := newGate(t), inDir(t, dir).with("TEMPORAL_NAMESPACE="+brief.Namespace)
	sh.ok("channel", "register", "prices", "--url", "http://"+hook.address)
	sh.ok("channel", "notify", "prices", "--counter", "7")
	leaving := brief.serve(t, dir)
	deleting := brief.serve(t, copied, "--apply-retention").store("")
	require.Eventually(t, func() bool {
		_, err := deleting.Lookup(t.Context(), name)
		return errors.Is(err, streambed.ErrNotFound)
	}, patience, 100*time.Millisecond)

	// The other server has been running for longer.
	require.Contains(t, leaving.get("/v1/workflow/brief?run="+name.Run).body, `"value":"kept"`)
	due, err := leaving.store("").DueForReview(t.Context(), protocol.DueRequest{Now: time.Now(), Namespace: brief.Namespace, Cluster: info.Cluster})
	require.NoError(t, err)
	require.Contains(t, due, info.ID, "the workers still get to review it")
	require.Zero(t, hook.connections.Load())
	require.Contains(t, leaving.shell().ok("channel", "describe", "prices", "--namespace", brief.Namespace), "at counter 0")
}

func temporalIsAway(t *testing.T, temporal *cluster) {
	way := newGate(t)
	s := serve(t, t.TempDir(), append(anyPorts, "--temporal-address", way.address, "--namespace", temporal.Namespace)...)
	s.stderr.await(t, "cannot reach Temporal yet")
	require.Equal(t, "ok\n", s.get("/healthz").body)
	require.Equal(t, http.StatusCreated, s.do(http.MethodPut, "/v1/stream/alone", "[1]", asJSON).status)
	require.Equal(t, "[1]", s.get("/v1/stream/alone").body)
	work(t, temporal.ClientOptions(), s.store(""), "away")
	require.NoError(t, temporal.say(t, "away", "hello", false).Get(t.Context(), nil))
	refused := s.get("/v1/workflow/away")
	require.Equal(t, http.StatusServiceUnavailable, refused.status, refused.body)

	way.to.Store(&temporal.Address)
	require.Eventually(t, func() bool { return strings.Contains(s.get("/v1/workflow/away").body, `"value":"hello"`) }, patience, 10*time.Millisecond)
}

func TestServeStopsWhileTemporalAndTheCodecStall(t *testing.T) {
	t.Parallel()
	codec, asked := stalledCodec(t)
	s := serve(t, newStore(t, seed), "--http", ":0", "--temporal-address", newGate(t).address, "--codec-endpoint", codec.URL)
	poll := s.longPoll("mixed")
	defer func() { require.NoError(t, poll.Close()) }()
	go func() {
		if res, err := s.client.Get("http://" + s.http + "/v1/stream/mixed"); err == nil {
			_ = res.Body.Close()
		}
	}()
	<-asked
	require.Contains(t, s.signal(syscall.SIGTERM).exits(exitDone).stderr.String(), `"stopped"`)
}

func TestTheEnvironmentAloneDoesNotConnectServeToTemporal(t *testing.T) {
	t.Parallel()
	unused := newGate(t)
	sh := shell{t, []string{"TEMPORAL_ADDRESS=" + unused.address, "TEMPORAL_CODEC_ENDPOINT=http://" + unused.address}}
	s := sh.prepareServer(newStore(t, seed), "--http", ":0").ready()
	require.Contains(t, s.get("/v1/workflow/invoice?namespace=billing").body, `"value":"paid"`)
	require.Contains(t, s.get("/v1/stream/mixed").body, "binary/encrypted")
	require.Contains(t, s.signal(syscall.SIGTERM).exits(exitDone).stderr.String(), "is used only with --temporal")
	require.Zero(t, unused.connections.Load())
}

func TestServeRefusesAWrongTemporalSetUp(t *testing.T) {
	t.Parallel()
	dir, unused := filepath.Join(t.TempDir(), "store"), newGate(t)
	sh := inDir(t, dir).with("TEMPORAL_ADDRESS="+unused.address, "TEMPORAL_CONFIG_FILE="+fileOf(t, ""))
	endpoint := "http://" + unused.address
	for why, args := range map[string][]string{
		"--apply-retention needs --temporal":  {"--apply-retention"},
		"--codec-auth needs --codec-endpoint": {"--temporal", "--codec-auth", "hush"},
		"--temporal-namespace is empty":       {"--temporal-namespace", ""},
		"is not a URL":                        {"--temporal", "--codec-endpoint", endpoint + "?key=hush"},
		"has a line break":                    {"--temporal", "--codec-endpoint", endpoint, "--codec-auth", "hush\nhush"},
		"unable to find profile":              {"--temporal-profile", "typo"},
	} {
		complaint := sh.fails(exitUsage, append([]string{"serve", "--http", ":0"}, args...)...)
		require.Contains(t, complaint, why)
		require.NotContains(t, complaint, "hush")
	}
	require.Contains(t, sh.fails(exitUsage, "serve", "--grpc", ":0", "--temporal"), "--temporal is for HTTP")

	unquoted := inDir(t, dir).with("TEMPORAL_CONFIG_FILE=" + fileOf(t, "[profile.default]\napi_key = hush\n"))
	complaint := unquoted.fails(exitUsage, "serve", "--http", ":0", "--temporal-address", unused.address)
	require.Contains(t, complaint, "line 2")
	require.NotContains(t, complaint, "hush")
	require.NoDirExists(t, dir)
}
