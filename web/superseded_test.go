package web

import (
	"context"
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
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

// A lateStore calls meanwhile between making a skipping read's page and returning it.
type lateStore struct {
	protocol.Store
	meanwhile func()
}

func (s lateStore) Read(ctx context.Context, req streambed.ReadRequest) (streambed.Page, error) {
	page, err := s.Store.Read(ctx, req)
	if req.Start.Standing {
		s.meanwhile()
	}
	return page, err
}

func TestASkippingReaderBehindItsFeedGetsNoSupersededRecords(t *testing.T) {
	held, release := make(chan struct{}), make(chan struct{})
	hold := sync.OnceFunc(func() {
		close(held)
		select {
		case <-release:
		case <-t.Context().Done():
		}
	})
	r := newRig(t, Options{}, func(h *Handler) { h.heartbeat, h.store = patience, lateStore{h.store, hold} })
	id := r.create(workflow("w", "r"))
	plain := r.listen("/v1/workflow/w?offset=-1")
	r.awaitReaders(1)
	var behind *source
	var opening sync.WaitGroup
	opening.Go(func() { behind = r.listen(skipping + "&offset=-1") })
	<-held
	r.put(id, 1, "t:draft")
	require.Equal(t, []string{"draft"}, r.values(plain.until("data").data))
	r.put(id, 2, "t:final")
	require.Equal(t, []string{"<superseded>", "final"}, r.values(plain.until("data").data))
	close(release)
	opening.Wait()
	require.Equal(t, []string{"final"}, r.values(behind.until("data").data))
}
