package main

import (
	"encoding/json"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/converter"
)

func TestTheConsoleDecodesAndFollowsTemporal(t *testing.T) {
	t.Parallel()
	temporal, codec := startCluster(t), newCodecServer(t)
	dir := t.TempDir()
	s := temporal.serve(t, dir, "--codec-endpoint", codec.endpoint, "--codec-auth", codecAuth)
	options := temporal.ClientOptions()
	options.DataConverter = converter.NewCodecDataConverter(converter.GetDefaultDataConverter(), zipping)
	stop := work(t, options, s.store(""), "watched")
	temporal.say(t, "watched", "secret", true)
	const records = "/v1/console/records?owner=workflow&id=watched"
	var body string
	require.Eventually(t, func() bool {
		body = s.get(records).body
		return strings.Contains(body, `"json":"\"secret\""`)
	}, patience, 10*time.Millisecond)
	stop()
	var page struct{ Stream struct{ ID, Latest string } }
	require.NoError(t, json.Unmarshal([]byte(body), &page))
	byID := records + "&stream=" + page.Stream.ID

	codec.broken.Store(true)
	require.Contains(t, s.get(byID).body, `"encoding":"binary/zlib","undecoded":true`)

	// No worker is left to close the stream.
	require.NoError(t, temporal.TerminateWorkflow(t.Context(), "watched", "", "test"))
	require.Eventually(t, func() bool {
		return strings.Contains(s.get(byID+"&live=long-poll&after="+page.Stream.Latest).body, `"closed":"terminated"`)
	}, patience, 10*time.Millisecond)

	codec.broken.Store(false)
	s.signal(syscall.SIGTERM).exits(exitDone)
	s = serve(t, dir, append(anyPorts, "--namespace", temporal.Namespace, "--codec-endpoint", codec.endpoint, "--codec-auth", codecAuth)...)
	require.Contains(t, s.get(byID).body, `"json":"\"secret\""`, "a codec server is enough, with no Temporal")
}
