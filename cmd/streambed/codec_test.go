package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"

	"github.com/streambed/streambed"
)

// zipped returns the entries of JSON values that have been through the test's codec.
func zipped(t *testing.T, values ...string) (entries []streambed.Entry) {
	for _, value := range values {
		payloads, err := zipping.Encode([]*commonpb.Payload{{Metadata: map[string][]byte{"encoding": []byte("json/plain")}, Data: []byte(value)}})
		require.NoError(t, err)
		entries = append(entries, streambed.Entry{Metadata: streambed.NewMetadata(payloads[0].GetMetadata()), Body: payloads[0].GetData()})
	}
	return entries
}

func seedZipped(t *testing.T) string {
	return newStore(t, func(s *seeder) {
		s.create(workflowName("billing", "coded", "run"))
		s.put("p", 1, zipped(t, `"secret"`, `{"price":1.0}`)...)
		s.create(streambed.Name{ID: "spoilt"})
		s.put("p", 1, append(zipped(t, "0", "1"), encoded("binary/zlib", "not zlib"), zipped(t, "3")[0])...)
		s.create(streambed.Name{ID: "foreign"})
		s.put("p", 1, encoded("binary/encrypted", "\xffseald"))
	})
}

func TestTailDecodesThroughACodecServer(t *testing.T) {
	bothWays(t, func(t *testing.T, via reach) {
		sh, codec := via(t, seedZipped(t)), newCodecServer(t)
		tail := func(args ...string) []string {
			return append([]string{"tail", "-w", "coded", "--namespace", "billing"}, args...)
		}
		flags := []string{"--codec-endpoint", codec.endpoint, "--codec-auth", codecAuth}
		const values = "\"secret\"\n{\"price\":1.0}\n"

		bare := sh.start(tail()...).exits(exitDone)
		require.Contains(t, bare.stdout.String(), "bytes of binary/zlib>")
		require.Equal(t, 1, strings.Count(bare.stderr.String(), "--codec-endpoint"))
		require.Contains(t, sh.fails(exitFailed, tail("--values")...), "--codec-endpoint")

		require.Equal(t, values, sh.ok(tail(append(flags, "--values")...)...))
		require.Contains(t, sh.ok(tail(append(flags, "--json")...)...), `"value":"secret"`)
		variables := sh.with("TEMPORAL_CODEC_ENDPOINT="+codec.endpoint, "TEMPORAL_CODEC_AUTH="+codecAuth)
		require.Contains(t, variables.ok(tail()...), `"secret"`)
		require.Contains(t, variables.ok(tail("--no-codec", "--json")...), `"encoding":"binary/zlib"`)
		profile := fileOf(t, fmt.Sprintf("[profile.site.codec]\nendpoint = %q\nauth = %q\n", codec.endpoint, codecAuth))
		require.Equal(t, values, sh.with("TEMPORAL_CONFIG_FILE="+profile).ok(tail("--temporal-profile", "site", "--values")...))

		spoilt := variables.start("tail", "spoilt", "--values").exits(exitFailed)
		require.Equal(t, "0\n1\n", spoilt.stdout.String())
		require.Contains(t, spoilt.stderr.String(), "cannot decode the record at offset 2")
		require.Contains(t, variables.start("tail", "foreign").exits(exitDone).stderr.String(), "the codec server left it encoded")

		refused := sh.fails(exitFailed, tail("--codec-endpoint", codec.endpoint, "--codec-auth", "hush")...)
		require.Contains(t, refused, "Forbidden")
		require.NotContains(t, refused, "hush")
		require.Contains(t, sh.fails(exitUsage, tail("--codec-endpoint", "nowhere")...), "is not a URL")
		require.Contains(t, sh.fails(exitUsage, tail("--codec-endpoint", "")...), "is empty")
	})
}

func TestTailCallsTheCodecInBatches(t *testing.T) {
	t.Parallel()
	var calls atomic.Int32
	codec := converter.NewPayloadCodecHTTPHandler(zipping)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		calls.Add(1)
		codec.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	const records = 1000
	want := numbers(0, records)
	sh := inDir(t, newStore(t, func(s *seeder) {
		s.create(streambed.Name{ID: "n"})
		s.put("p", 1, zipped(t, strings.Fields(want)...)...)
	}))
	require.Equal(t, want, sh.ok("tail", "n", "-n", strconv.Itoa(records), "--values", "--codec-endpoint", server.URL))
	require.LessOrEqual(t, calls.Load(), int32(10))
}

// stalledCodec never answers. The channel says that it has been called.
func stalledCodec(t *testing.T) (*httptest.Server, <-chan struct{}) {
	asked := make(chan struct{}, 1)
	codec := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		select {
		case asked <- struct{}{}:
		default:
		}
		<-r.Context().Done()
	}))
	t.Cleanup(codec.Close)
	return codec, asked
}

func TestCtrlCEndsATailWhoseCodecStalls(t *testing.T) {
	t.Parallel()
	codec, asked := stalledCodec(t)
	tail := inDir(t, seedZipped(t)).start("tail", "spoilt", "--codec-endpoint", codec.URL)
	<-asked
	tail.signal(syscall.SIGINT).exits(exitInterrupted)
}
