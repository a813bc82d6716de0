package web

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
)

func producer(epoch, seq int, more ...string) []string {
	return append(more, asJSON, "Producer-Id: p", fmt.Sprint("Producer-Epoch: ", epoch), fmt.Sprint("Producer-Seq: ", seq))
}

func TestTheProtocolsStateSurvivesARestart(t *testing.T) {
	r := newRig(t, Options{})
	created := r.do(201, "PUT /v1/stream/a/b%20c", `[1]`, asJSON, "Stream-TTL: 3600")
	const path = "/v1/stream/a/b%20c"
	require.Equal(t, r.server.URL+path, created.Get("Location"))
	r.do(200, "POST "+path, `[2, 3]`, producer(4, 0, "Stream-Seq: m")...)
	r.stop()
	r.start()

	r.do(200, "PUT "+path, `[9]`, asJSON, "Stream-TTL: 3600")
	r.do(409, "PUT "+path, ``, asJSON)
	r.do(409, "PUT "+path, ``, asPlain, "Stream-TTL: 3600")
	r.do(409, "POST "+path, `x`, asPlain)
	r.do(409, "POST "+path, `9`, asJSON, "Stream-Seq: m")
	r.do(204, "POST "+path, `[2, 3]`, producer(4, 0, "Stream-Seq: m")...)
	require.Equal(t, "4", r.do(403, "POST "+path, `9`, producer(3, 0)...).Get(headerEpoch))
	require.Equal(t, "1", r.do(409, "POST "+path, `9`, producer(4, 2)...).Get(headerExpectedSeq))
	r.do(400, "POST "+path, `9`, producer(5, 1)...)
	last := r.do(200, "POST "+path, `[[4]]`, producer(4, 1, closes)...)
	r.stop()
	r.start()

	r.do(204, "POST "+path, `[[4]]`, producer(4, 1, closes)...)
	require.Equal(t, last.next(), r.do(409, "POST "+path, `9`, asJSON).next())
	require.Equal(t, "3600", r.do(200, "HEAD "+path, "").Get(headerTTL))
	require.Equal(t, "[2,3,[4]]", r.do(200, "GET "+path+"?offset="+created.next(), "").body)
	r.do(204, "DELETE "+path, "")
	r.do(404, "GET "+path, "")
}

func TestPostsLeaveNoProducerBehind(t *testing.T) {
	r := newRig(t, Options{})
	id := r.create(streambed.Name{ID: "s"})
	for range 100 {
		r.do(204, "POST /v1/stream/s?topic=t", `"x"`, asJSON)
	}
	inspection, err := r.store.Inspect(r.ctx, streambed.InspectRequest{Stream: id})
	r.ok(err)
	require.Empty(t, inspection.Producers)
	require.Len(t, r.values(r.do(200, "GET /v1/stream/s?topic=t", "").body), 100)
}

func TestJSONIsTakenAsPeopleSaveIt(t *testing.T) {
	r := newRig(t, Options{})
	r.do(201, "PUT /v1/stream/s", "\ufeff[\r\n  {\"n\": 12345678901234567890},\r\n  \"<é>\"\r\n]\r\n", asJSON)
	for _, body := range []string{"[1] 2", "[1,", " ", "\"\xff\"", "[]"} {
		r.do(400, "POST /v1/stream/s", body, asJSON)
	}
	r.do(415, "POST /v1/stream/s", "1", asJSON, "Content-Encoding: gzip")
	require.Equal(t, `[{"n":12345678901234567890},"<é>"]`, r.do(200, "GET /v1/stream/s", "").body)
}

func TestALongBodyIsCutBetweenCharacters(t *testing.T) {
	r := newRig(t, Options{})
	text := strings.Repeat("€", streambed.MaxRecordBytes/2)
	r.do(201, "PUT /v1/stream/s", text, asPlain)
	first := r.do(200, "GET /v1/stream/s", "")
	require.Empty(t, first.Get(headerUpToDate))
	require.True(t, utf8.ValidString(first.body))
	require.True(t, text == first.body+r.do(200, "GET /v1/stream/s?offset="+first.next(), "").body)
}

// raw sends text on a connection of its own, and leaves it open.
func (r *rig) raw(text string) net.Conn {
	conn, err := net.Dial("tcp", r.server.Listener.Addr().String())
	r.ok(err)
	r.t.Cleanup(func() { _ = conn.Close() })
	r.ok(conn.SetDeadline(time.Now().Add(patience)))
	_, err = io.WriteString(conn, strings.ReplaceAll(text, "\n", "\r\n"))
	r.ok(err)
	return conn
}

func (r *rig) rawStatus(conn net.Conn) (status int) {
	_, err := fmt.Fscanf(conn, "HTTP/1.1 %d", &status)
	r.ok(err)
	return status
}

func TestABodyThatIsTooLargeOrNotWholeWritesNothing(t *testing.T) {
	r := newRig(t, Options{MaxBodyBytes: 10}, func(h *Handler) { h.stall = 500 * time.Millisecond })
	r.do(201, "PUT /v1/stream/s", "0123456789", asPlain)
	require.Contains(t, r.do(413, "POST /v1/stream/s", "0123456789a", asPlain).body, "limit of 10 request bytes")
	const post = "POST /v1/stream/s HTTP/1.1\nHost: here\nContent-Type: text/plain\n"
	require.Equal(t, 413, r.rawStatus(r.raw(post+"Content-Length: 9000000000\n\n")))
	require.Equal(t, 413, r.rawStatus(r.raw(post+"Transfer-Encoding: chunked\n\nb\n0123456789a\n0\n\n")))
	require.Equal(t, 408, r.rawStatus(r.raw(post+"Content-Length: 5\n\nabc")))
	cut := r.raw(post + "Content-Length: 5\n\nabc")
	r.ok(cut.(*net.TCPConn).CloseWrite())
	require.Equal(t, 400, r.rawStatus(cut))
	require.Equal(t, "0123456789", r.do(200, "GET /v1/stream/s", "").body)
}

func TestWhatIsNotSupportedIsRefusedByName(t *testing.T) {
	r := newRig(t, Options{})
	require.Contains(t, r.do(501, "PUT /v1/stream/fork", "", "Stream-Forked-From: /v1/stream/s").body, "forks")
	r.do(404, "HEAD /v1/stream/fork", "")
	require.Contains(t, r.do(501, "PUT /v1/stream/__ds/subscriptions/a", "").body, "subscriptions")
	r.create(workflow("w", "r"))
	for _, method := range []string{http.MethodPut, http.MethodDelete} {
		r.do(405, method+" /v1/workflow/w", "1", asJSON)
	}
	r.do(400, "PUT /v1/stream/", "")
	r.do(400, "PUT /v1/stream/%ff", "")
	r.do(400, "PUT /v1/stream/s", "", "Stream-TTL: 9999999999999")
}

func TestExpiry(t *testing.T) {
	r := newRig(t, Options{})
	r.do(201, "PUT /v1/stream/past", "", "Stream-Expires-At: 2001-01-01T00:00:00Z")
	r.do(404, "GET /v1/stream/past", "")
	r.do(201, "PUT /v1/stream/past", "")

	// The one with a reader is made first, so without that it would go no later than the other.
	r.do(201, "PUT /v1/stream/read", "", "Stream-TTL: 2")
	reader := r.listen("/v1/stream/read?offset=now")
	r.do(201, "PUT /v1/stream/idle", "", "Stream-TTL: 3")
	gone := func(id string) func() bool {
		return func() bool {
			_, err := r.store.Lookup(r.ctx, streambed.Name{ID: id})
			return err != nil
		}
	}
	r.eventually("the idle stream goes", gone("idle"))
	r.do(200, "HEAD /v1/stream/read", "")
	r.ok(reader.body.Close())
	r.eventually("the other goes once its reader has", gone("read"))
}
