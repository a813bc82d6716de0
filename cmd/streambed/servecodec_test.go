package main

import (
	"net/http"
	"os"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestServeDecodesWithoutTemporal(t *testing.T) {
	t.Parallel()
	codec, unused := newCodecServer(t), newGate(t)
	sh := shell{t, []string{"TEMPORAL_ADDRESS=" + unused.address, "TEMPORAL_CODEC_AUTH=" + codecAuth}}
	s := sh.prepareServer(seedZipped(t), append(anyPorts, "--codec-endpoint", codec.endpoint)...).ready()
	require.Contains(t, s.get("/v1/workflow/coded?namespace=billing").body, `"value":"secret"`)
	require.Equal(t, http.StatusNotFound, s.get("/v1/workflow/coded").status)

	require.Equal(t, http.StatusCreated, s.do(http.MethodPut, "/v1/stream/posted", `["private"]`, asJSON).status)
	require.Equal(t, `["private"]`, s.get("/v1/stream/posted").body)
	require.Contains(t, s.shell().ok("tail", "posted", "--json"), `"encoding":"binary/zlib"`)

	codec.broken.Store(true)
	require.Contains(t, s.get("/v1/workflow/coded?namespace=billing").body, `"error":"codec"`)
	require.Zero(t, unused.connections.Load())
	require.Contains(t, inDir(t, t.TempDir()).fails(exitUsage, "serve", "--grpc", ":0", "--codec-endpoint", codec.endpoint), "is for HTTP")
}

func TestServeExportsItsProvidersMetrics(t *testing.T) {
	t.Parallel()
	// Standalone streams need no answer from Temporal.
	s := serve(t, seedZipped(t), append(anyPorts, "--temporal-address", newGate(t).address, "--long-poll-timeout", "1h",
		"--codec-endpoint", newCodecServer(t).endpoint, "--codec-auth", codecAuth)...)
	require.Equal(t, http.StatusCreated, s.do(http.MethodPut, "/v1/stream/unique", "", asJSON).status)
	require.Equal(t, http.StatusNoContent, s.do(http.MethodPost, "/v1/stream/unique", "[1,2,3]", asJSON).status)
	s.get("/v1/stream/spoilt")
	poll := s.longPoll("unique")
	for _, line := range []string{
		`streambed_subscribers{kind="http",namespace="default"} 1`,
		`streambed_subscriber_lag_seconds{kind="http",namespace="default"} 0`,
		`streambed_appends_total{namespace="default"} 1`,
		`streambed_records_appended_total{namespace="default"} 3`,
		`streambed_append_latency_seconds_count{namespace="default"} 1`,
		`streambed_decode_failures_total{namespace="default",reason="codec"} 1`,
	} {
		s.awaitMetric(line)
	}
	require.NoError(t, poll.Close())
	s.awaitMetric(`streambed_subscribers{kind="http",namespace="default"} 0`)

	metrics := s.get("/metrics").body
	require.NotRegexp(t, "unique|temporal_", metrics)
	manual, err := os.ReadFile("../../docs/deployment.md")
	require.NoError(t, err)
	for _, name := range regexp.MustCompile(`# HELP (streambed_\w+?)(?:_total|_seconds)? `+providerHelp).FindAllStringSubmatch(metrics, -1) {
		require.Contains(t, string(manual), "`"+name[1])
	}
}
