package web

import (
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
)

const skipping = "/v1/workflow/w?superseded=skip"

func TestEveryReadModeSkipsSupersededRecords(t *testing.T) {
	r := newRig(t, Options{})
	id := r.create(workflow("w", "r"))
	for attempt := range int64(20) {
		r.put(id, attempt+1, "t:draft t:draft")
	}
	r.put(id, 21, "t:a t:b")
	for _, query := range []string{"", "&offset=-1", "&last=3", "&offset=-1&live=long-poll", "&topic=t"} {
		require.Equal(t, []string{"a", "b"}, r.values(r.do(200, "GET "+skipping+query, "").body), query)
	}
	require.Contains(t, r.do(400, "GET /v1/workflow/w?superseded=true", "").body, "it can be skip")

	source := r.listen(skipping + "&offset=-1")
	require.Equal(t, []string{"a", "b"}, r.values(source.until("data").data))
	r.put(id, 22, "t:c")
	last := source.until("data")
	require.Equal(t, []string{"<superseded>", "c"}, r.values(last.data))
	r.ok(source.body.Close())

	r.put(id, 22, "t:missed")
	r.put(id, 23, "t:missed")
	r.put(id, 24, "t:d")
	resumed := r.listen(skipping+"&offset=-1", "Last-Event-ID: "+last.id)
	require.Equal(t, []string{"<superseded>", "d"}, r.values(resumed.until("data").data), "the one notice is of c")
}

func TestSkippingAndPlainReadersShareAFeed(t *testing.T) {
	r := newRig(t, Options{}, func(h *Handler) { h.heartbeat = patience })
	id := r.create(workflow("w", "r"))
	sources := []*source{r.listen(skipping + "&offset=-1")}
	r.awaitReaders(1)
	sources = append(sources, r.listen("/v1/workflow/w?offset=-1"))
	r.awaitReaders(2)
	r.store.reads.Store(0)
	for attempt, want := range [][]string{{"0"}, {"<superseded>", "1"}, {"<superseded>", "2"}} {
		r.put(id, int64(attempt+1), fmt.Sprint("t:", attempt))
		for _, s := range sources {
			require.Equal(t, want, r.values(s.until("data").data))
		}
	}
	require.EqualValues(t, 1, r.store.follows.Load())
	require.Zero(t, r.store.reads.Load())
}

func TestASkippingReaderBehindItsFeedGetsNoSupersededRecords(t *testing.T) {
	r := newRig(t, Options{}, func(h *Handler) { h.heartbeat = time.Millisecond })
	id := r.create(workflow("w", "r"))
	// The skipping reader is held up in its check of access, while a plain one sees the feed move on.
	var once sync.Once
	var holding atomic.Bool
	held, release := make(chan struct{}), make(chan struct{})
	authorize := Authorizer(func(req *http.Request, _ streambed.Name, _ Action) error {
		if holding.Load() && req.URL.Query().Has("superseded") {
			once.Do(func() { close(held) })
			select {
			case <-release:
			case <-req.Context().Done():
			}
		}
		return nil
	})
	r.authorize.Store(&authorize)
	slow, plain := r.listen(skipping+"&offset=-1"), r.listen("/v1/workflow/w?offset=-1")
	r.awaitReaders(2)
	holding.Store(true)
	<-held
	r.put(id, 1, "t:draft")
	require.Equal(t, []string{"draft"}, r.values(plain.until("data").data))
	r.put(id, 2, "t:final")
	require.Equal(t, []string{"<superseded>", "final"}, r.values(plain.until("data").data))
	close(release)
	require.Equal(t, []string{"final"}, r.values(slow.until("data").data))
}
