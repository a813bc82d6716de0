package main

import (
	"crypto/rand"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health/grpc_health_v1"
)

func TestMetrics(t *testing.T) {
	t.Parallel()
	s := serve(t, newStore(t, seed), append(anyPorts, "--long-poll-timeout", "1h")...)
	s.shell().feed("12\n345\n", "append", "unique-name", "--topic", "unique-topic").exits(exitDone)
	s.do(http.MethodPost, "/v1/stream/unique-name", "6", asJSON)
	s.do(http.MethodPost, "/v1/stream/unique-name", "", "Stream-Closed: true")
	s.do(http.MethodPost, "/v1/stream/unique-name", "7", asJSON)
	s.do("UNIQUE", "/unique-path", "")
	poll := s.longPoll("mixed")
	s.awaitMetric(`streambed_followers{transport="http"} 1`)
	require.NoError(t, poll.Close())
	for _, line := range []string{
		`streambed_requests_total{code="204",method="live",transport="http"} 1`,
		`streambed_healthy 1`,
		`streambed_received_records_total 3`,
		`streambed_received_bytes_total 6`,
		`streambed_write_seconds_count{op="write"} 3`,
		`streambed_write_errors_total{reason="refused"} 1`,
		`streambed_write_errors_total{reason="no_space"} 0`,
		`streambed_requests_total{code="OK",method="Create",transport="grpc"} 1`,
		`streambed_requests_total{code="204",method="POST",transport="http"} 2`,
		`streambed_requests_total{code="404",method="other",transport="http"} 1`,
		`streambed_request_seconds_count{method="POST",transport="http"} 3`,
		`streambed_unsettled_stages 1`,
	} {
		s.awaitMetric(line)
	}
	metrics := s.get("/metrics").body
	for _, name := range []string{"oldest_unsettled_stage_seconds", "store_bytes", "disk_free_bytes", "disk_size_bytes", "disk_min_free_bytes"} {
		require.Regexp(t, `(?m)^streambed_`+name+` [0.]*[1-9]`, metrics)
	}
	require.NotContains(t, strings.ToLower(metrics), "unique")

	manual, err := os.ReadFile("../../docs/cli.md")
	require.NoError(t, err)
	for _, name := range regexp.MustCompile(`# TYPE (streambed_\w+)`).FindAllStringSubmatch(metrics, -1) {
		require.Contains(t, string(manual), "`"+name[1]+"`")
	}
}

func TestCallsRefusedForTheirTokenAreCounted(t *testing.T) {
	t.Parallel()
	s := shell{t, []string{readTokenVariable + "=reader"}}.prepareServer(newStore(t, seed), anyPorts...).ready()
	s.shell().fails(exitDenied, "ls")
	shell{t, []string{"STREAMBED_SERVER=" + s.grpc, tokenVariable + "=reader"}}.fails(exitDenied, "verify")
	metrics := s.get("/metrics", "Authorization: Bearer reader").body
	require.Contains(t, metrics, `streambed_requests_total{code="Unauthenticated",method="refused",transport="grpc"} 1`)
	require.Contains(t, metrics, `streambed_requests_total{code="PermissionDenied",method="refused",transport="grpc"} 1`)
}

func TestAFullDiskIsHealthyAndCanBeEmptied(t *testing.T) {
	t.Parallel()
	s := serve(t, newStore(t, seed), append(anyPorts, "--min-free", "1EiB")...)
	complaint := s.shell().feed("1\n", "append", "mixed").exits(exitFailed).stderr.String()
	require.Contains(t, complaint, "truncate or delete streams, or make room\nNothing was written.")
	s.awaitMetric(`streambed_write_errors_total{reason="no_space"} 1`)
	require.Equal(t, http.StatusOK, s.get("/healthz").status)
	s.shell().ok("truncate", "mixed", "--keep", "0", "--yes")
}

func TestHealthFailsWithTheStore(t *testing.T) {
	t.Parallel()
	// A limit on the size of a file makes a write to the log fail.
	s := shell{t: t}.prepareServer(t.TempDir(), anyPorts...)
	bash, err := exec.LookPath("bash")
	require.NoError(t, err)
	s.Path, s.Args = bash, append([]string{bash, "-c", `ulimit -f 1024 && exec "$0" "$@"`}, s.Args...)
	s.ready()
	conn, err := grpc.NewClient(s.grpc, grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	defer func() { require.NoError(t, conn.Close()) }()
	serving := func() bool {
		state, err := grpc_health_v1.NewHealthClient(conn).Check(t.Context(), new(grpc_health_v1.HealthCheckRequest))
		return err == nil && state.GetStatus() == grpc_health_v1.HealthCheckResponse_SERVING
	}
	s.shell().feed("1\n", "append", "kept").exits(exitDone)
	require.True(t, serving())
	require.Equal(t, http.StatusOK, s.get("/healthz").status)

	noise := make([]byte, 2<<20)
	_, _ = rand.Read(noise)
	require.GreaterOrEqual(t, s.do(http.MethodPut, "/v1/stream/large", string(noise)).status, http.StatusInternalServerError)
	require.Equal(t, http.StatusServiceUnavailable, s.get("/healthz").status)
	s.awaitMetric("streambed_healthy 0")
	require.Eventually(t, func() bool { return !serving() }, patience, 10*time.Millisecond)
	require.Contains(t, s.shell().fails(exitUnavailable, "ls"), "store has failed")

	s.signal(syscall.SIGTERM).exits(exitUnavailable)
	require.Equal(t, "1\n", s.again().shell().ok("tail", "kept", "--values"))
}
