package web

import (
	"context"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/access"
	"github.com/streambed/streambed/remote"
)

// answer has a handler answer a GET whose context is ctx.
func answer(ctx context.Context, h *Handler, path string) *httptest.ResponseRecorder {
	w := httptest.NewRecorder()
	h.ServeHTTP(w, httptest.NewRequestWithContext(ctx, http.MethodGet, path, nil))
	return w
}

func TestAWebTierReadsWithAReadOnlyToken(t *testing.T) {
	r := newRig(t, Options{})
	quiet := slog.New(slog.DiscardHandler)
	server, err := remote.Serve(r.ctx, r.store, ":0", remote.ServerOptions{Access: access.Config{ReadTokens: []string{"reader"}}, Logger: quiet})
	r.ok(err)
	defer func() { r.ok(server.Close()) }()
	store, err := remote.Dial(r.ctx, server.Addr().String(), remote.Options{Token: "reader"})
	r.ok(err)
	defer func() { r.ok(store.Close()) }()
	tier, err := New(store, func(*http.Request, streambed.Name, Action) error { return nil }, Options{Logger: quiet})
	r.ok(err)
	defer tier.Close()

	r.do(201, "PUT /v1/stream/idle", "a", asPlain, "Stream-TTL: 3600")
	r.do(201, "PUT /v1/stream/past", "a", asPlain, "Stream-Expires-At: 2001-01-01T00:00:00Z")
	require.Equal(t, http.StatusNotFound, answer(r.ctx, tier, "/v1/stream/past").Code)
	require.Equal(t, "a", answer(r.ctx, tier, "/v1/stream/idle").Body.String())
}

func TestATierWhoseStoreIsAwaySaysToTryAgain(t *testing.T) {
	r := newRig(t, Options{})
	quiet := slog.New(slog.DiscardHandler)
	server, err := remote.Serve(r.ctx, r.store, ":0", remote.ServerOptions{})
	r.ok(err)
	defer func() { r.ok(server.Close()) }()
	store, err := remote.Dial(r.ctx, server.Addr().String(), remote.Options{Logger: quiet})
	r.ok(err)
	defer func() { r.ok(store.Close()) }()
	open := func(patience time.Duration) *Handler {
		tier, err := New(store, func(*http.Request, streambed.Name, Action) error { return nil }, r.options)
		r.ok(err)
		tier.patience, tier.heartbeat = patience, 10*time.Millisecond
		t.Cleanup(tier.Close)
		return tier
	}
	r.do(201, "PUT /v1/stream/s", "a", asPlain)
	reads, hasty, patient := r.store.reads.Load(), open(20*time.Millisecond), open(5*time.Second)
	followed := make(chan string)
	go func() { followed <- answer(r.ctx, patient, "/v1/stream/s?offset=-1&live=sse").Body.String() }()
	r.eventually("the reader has had a heartbeat", func() bool { return r.store.reads.Load() > reads+1 })

	r.ok(server.Close())
	for _, request := range []string{
		"GET /v1/stream/s", "HEAD /v1/stream/s", "PUT /v1/stream/s", "POST /v1/stream/s", "DELETE /v1/stream/s",
		"GET /v1/workflow/w?offset=-1&live=long-poll",
	} {
		method, path, _ := strings.Cut(request, " ")
		w := httptest.NewRecorder()
		hasty.ServeHTTP(w, httptest.NewRequestWithContext(r.ctx, method, path, nil))
		require.Equal(t, http.StatusServiceUnavailable, w.Code, request)
		require.NotContains(t, w.Body.String(), server.Addr().String())
	}
	require.Regexp(t, `(?s)data:a\n.*event: error\ndata:{"error":"unavailable"`, <-followed)
	require.Contains(t, r.log.String(), "HTTP requests are timing out")

	server, err = remote.Serve(r.ctx, r.store, server.Addr().String(), remote.ServerOptions{})
	r.ok(err)
	require.Equal(t, "a", answer(r.ctx, open(patience), "/v1/stream/s").Body.String())
}

func TestAClientThatHangsUpIsNoFailureOfTheServer(t *testing.T) {
	r := newRig(t, Options{LongPollTimeout: patience})
	end := r.do(201, "PUT /v1/stream/s", "a", asPlain).next()
	ctx, hangUp := context.WithCancel(r.ctx)
	answered := make(chan *httptest.ResponseRecorder)
	go func() { answered <- answer(ctx, r.handler, "/v1/stream/s?offset=now&live=long-poll") }()
	r.awaitReaders(1)
	hangUp()
	polled := <-answered
	require.Equal(t, http.StatusNoContent, polled.Code)
	require.Equal(t, end, polled.Header().Get(headerNextOffset))

	require.Equal(t, 499, answer(ctx, r.handler, "/v1/workflow/late?offset=-1&live=long-poll").Code)
	require.Contains(t, answer(ctx, r.handler, "/v1/stream/s?offset=-1&live=sse").Body.String(), "event: error", "an EventSource that is still there tries again")
	require.Empty(t, r.log.String())
}
