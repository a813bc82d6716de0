package web

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
)

func TestAnEventSourceResumesAndStops(t *testing.T) {
	r := newRig(t, Options{})
	id := r.create(workflow("w", "r"))
	const path = "/v1/workflow/w?offset=-1"
	r.put(id, 1, "t:a")
	first := r.listen(path).next()
	require.Equal(t, []string{"a"}, r.values(first.data))
	r.put(id, 2, "t:b")

	resumed := r.listen(path, "Last-Event-ID: "+first.id)
	r.ok(r.store.CloseStream(r.ctx, id, streambed.Failed))
	values, last := resumed.rest()
	require.Equal(t, []string{"<superseded>", "b"}, values)
	offset := strings.TrimSuffix(last.id, endMark)
	require.JSONEq(t, `{"streamNextOffset": "`+offset+`", "upToDate": true, "streamClosed": true, "outcome": "failed"}`, last.data)
	r.do(204, "GET "+path+"&live=sse", "", "Last-Event-ID: "+last.id)
	require.Equal(t, last, r.listen(path, "Last-Event-ID: "+offset).next(), "one that missed the end is told of it")

	info, err := r.store.Describe(r.ctx, id)
	r.ok(err)
	r.ok(r.store.Reconcile(r.ctx, id, info.Generation, ""))
	r.put(id, 2, "t:reset")
	require.Equal(t, []string{"reset"}, r.values(r.listen(path, "Last-Event-ID: "+last.id).next().data))
}

func TestTextStaysTextInEvents(t *testing.T) {
	r := newRig(t, Options{})
	r.do(201, "PUT /v1/stream/s", " a\n\nid:x\r\n  event: control\rb\n", asPlain)
	require.Equal(t, " a\n\nid:x\n  event: control\nb\n", r.listen("/v1/stream/s?offset=-1").next().data)
}

func TestLiveReadersShareOneFollower(t *testing.T) {
	r := newRig(t, Options{}, func(h *Handler) { h.heartbeat, h.linger = patience, time.Millisecond })
	id := r.create(workflow("w", "r"))
	var sources []*source
	for range crowd + 1 {
		sources = append(sources, r.listen("/v1/workflow/w?offset=now"))
	}
	r.awaitReaders(len(sources))
	r.store.reads.Store(0)
	for i := range 10 {
		r.put(id, 1, fmt.Sprint("t:", i))
		for _, s := range sources {
			require.Equal(t, []string{fmt.Sprint(i)}, r.values(s.until("data").data))
		}
	}
	require.EqualValues(t, 1, r.store.follows.Load())
	require.Zero(t, r.store.reads.Load())

	// Most of these come while the crowd rests.
	for range 20 {
		r.put(id, 1, "t:burst")
	}
	for _, s := range sources {
		var got []string
		for len(got) < 20 {
			got = append(got, r.values(s.until("data").data)...)
		}
		require.Equal(t, slices.Repeat([]string{"burst"}, 20), got)
	}

	for _, s := range sources {
		r.ok(s.body.Close())
	}
	r.eventually("the feed stops", func() bool {
		r.handler.feeds.mu.Lock()
		defer r.handler.feeds.mu.Unlock()
		return len(r.handler.feeds.byKey) == 0
	})
}

// Readers come and go, stall and filter, while attempts replace one another. Each must see just what a plain read does.
func TestEveryReaderGetsEachRecordOnce(t *testing.T) {
	r := newRig(t, Options{LongPollTimeout: 5 * time.Millisecond}, func(h *Handler) { h.heartbeat = 7 * time.Millisecond })
	id := r.create(workflow("w", "r"))
	paths := []string{"/v1/workflow/w?", "/v1/workflow/w?topic=rare&"}
	got := make([][]string, 12)
	var readers sync.WaitGroup
	for i := range got {
		readers.Go(func() {
			for path, offset := paths[i%2], "-1"; ; time.Sleep(rand.N(20 * time.Millisecond)) {
				if i < 4 {
					resp := r.send("GET "+path+"live=long-poll&offset="+offset, "")
					if offset = resp.Header.Get(headerNextOffset); resp.StatusCode == http.StatusOK {
						body, err := io.ReadAll(resp.Body)
						assert.NoError(t, err)
						got[i] = append(got[i], r.values(string(body))...)
					}
					if _ = resp.Body.Close(); resp.Header.Get(headerClosed) != "" {
						return
					}
					continue
				}
				s := r.listen(path + "offset=" + offset)
				for range 1 + rand.N(60) {
					e := s.next()
					if offset = e.id; e.name == "data" {
						got[i] = append(got[i], r.values(e.data)...)
					} else if strings.HasSuffix(e.id, endMark) {
						return
					}
				}
				_ = s.body.Close()
			}
		})
	}
	for n := range 600 {
		words := fmt.Sprintf("common:%d%s", n, strings.Repeat("x", rand.N(8<<10)))
		if n%7 == 0 {
			words += fmt.Sprintf(" rare:%d common:after", n)
		}
		r.put(id, int64(1+n/50), words)
	}
	r.ok(r.store.CloseStream(r.ctx, id, streambed.Completed))
	readers.Wait()
	for parity, path := range paths {
		want, _ := r.listen(path + "offset=-1").rest()
		require.Len(t, want, []int{600 + 2*86 + 11, 86 + 11}[parity])
		for i := parity; i < len(got); i += 2 {
			require.True(t, slices.Equal(want, got[i]), "reader %d has %d of %d records", i, len(got[i]), len(want))
		}
	}
}

func TestAQuietResponseMovesOnAndIsAuthorizedAgain(t *testing.T) {
	r := newRig(t, Options{}, func(h *Handler) { h.heartbeat = 10 * time.Millisecond })
	id := r.create(workflow("w", "r"))
	s := r.listen("/v1/workflow/w?offset=now&topic=rare")
	r.put(id, 1, "common:a")
	for end := r.do(200, "HEAD /v1/workflow/w", "").next(); s.until("control").id != end; {
	}
	r.authorize.Store(new(Authorizer(func(*http.Request, streambed.Name, Action) error { return ErrUnauthorized })))
	require.Contains(t, s.until("error").data, `"unauthorized"`)
	require.Zero(t, s.next())
}

func TestALiveReaderIsToldWhyItEnds(t *testing.T) {
	r := newRig(t, Options{})
	info, err := r.store.Create(r.ctx, streambed.Name{ID: "s"}, streambed.CreateOptions{Policy: streambed.Policy{MaxRecords: 1}})
	r.ok(err)
	s := r.listen("/v1/stream/s?offset=now")
	r.put(info.ID, 1, "t:a t:b t:c")
	require.Contains(t, s.until("error").data, `"base":2`)

	s = r.listen("/v1/stream/s?offset=now")
	r.put(info.ID, 1, "t:d")
	require.Equal(t, []string{"d"}, r.values(s.until("data").data))
	r.do(204, "DELETE /v1/stream/s", "")
	require.Contains(t, s.until("error").data, `"not-found"`)
}

// stalled returns a rig with a client that has asked for more than its connection holds, and reads nothing.
func stalled(t *testing.T, stall time.Duration) *rig {
	r := newRig(t, Options{LongPollTimeout: patience}, func(h *Handler) { h.stall = stall })
	id := r.create(streambed.Name{ID: "s"})
	r.raw("GET /v1/stream/s?offset=-1&live=sse HTTP/1.1\nHost: here\n\n")
	r.awaitReaders(1)
	for range 24 {
		r.put(id, 1, "t:"+strings.Repeat("x", 1<<20))
	}
	return r
}

func TestAStalledClientIsDropped(t *testing.T) {
	r := stalled(t, 200*time.Millisecond)
	r.eventually("the handler gives up", func() bool { return r.serving.Load() == 0 })
}

func TestShutdownEndsEveryLiveRead(t *testing.T) {
	r := stalled(t, time.Hour)
	r.handler.feeds.mu.Lock()
	for _, f := range r.handler.feeds.byKey {
		assert.Less(t, f.state.Load().bytes, 3<<20, "the feed keeps nothing for a stalled client")
	}
	r.handler.feeds.mu.Unlock()

	s, poll := r.listen("/v1/stream/s?offset=now"), r.later(204, "GET /v1/stream/s?offset=now&live=long-poll")
	at := s.next().id
	r.awaitReaders(3)
	r.handler.Close()
	require.Equal(t, at, poll().next())
	require.Contains(t, s.until("error").data, "shutting down")
	r.do(503, "GET /v1/stream/s?offset=now&live=long-poll", "")
	require.Equal(t, "error", r.listen("/v1/stream/s?offset=now").next().name, "a status would stop an EventSource for good")
	r.do(204, "POST /v1/stream/s", "1", asJSON)
	r.ok(r.server.Config.Shutdown(r.ctx))
	require.Empty(t, r.log.String())
}

func TestLiveReadsOutlastTheServersTimeoutsOnHTTP2Too(t *testing.T) {
	r := newRig(t, Options{LongPollTimeout: 1500 * time.Millisecond})
	id := r.create(streambed.Name{ID: "s"})
	for _, http2 := range []bool{false, true} {
		r.server.Close()
		r.server = httptest.NewUnstartedServer(r.handler)
		r.server.EnableHTTP2, r.server.Config.WriteTimeout, r.server.Config.ReadTimeout = http2, time.Second, time.Second
		r.server.StartTLS()
		s := r.listen("/v1/stream/s?offset=now")
		r.do(204, "GET /v1/stream/s?offset=now&live=long-poll", "")
		r.put(id, 1, "t:late")
		require.Equal(t, []string{"late"}, r.values(s.until("data").data))
		r.ok(s.body.Close())
	}
}
