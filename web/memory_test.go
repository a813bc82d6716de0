package web

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/inflight"
)

const smallBudget, everything = 16 << 20, 1 << 30

func isFree(share *inflight.Share) bool {
	all, ok := share.TryHold(everything)
	all.Release()
	return ok
}

// tightRig has a budget that one large request or response fills. At its end all the room must be back.
func tightRig(t *testing.T) *rig {
	t.Cleanup(func() {
		b := inflight.Shared(smallBudget)
		for i, share := range []*inflight.Share{b.Receiving, b.Writing, b.Reading, b.Sending, b.Caching} {
			require.True(t, isFree(share), "share %d", i)
		}
	})
	return newRig(t, Options{MemoryBytes: smallBudget}, func(h *Handler) { h.stall = 2 * patience })
}

func TestAnUploaderThatStallsGivesWay(t *testing.T) {
	r := tightRig(t)
	r.do(201, "PUT /v1/stream/s", "", asPlain)
	start := strings.Repeat("x", 2*inflight.FreeBytes)
	for _, rest := range []string{"Content-Length: 16000000\n\n" + start, fmt.Sprintf("Transfer-Encoding: chunked\n\n%x\n%s\n", len(start), start)} {
		slow := r.raw("POST /v1/stream/s HTTP/1.1\nHost: here\nContent-Type: text/plain\n" + rest)
		r.eventually("it has the room", func() bool { return !isFree(r.handler.budget.Receiving) })
		r.do(204, "POST /v1/stream/s", strings.Repeat("y", 1<<20), asPlain)
		require.Equal(t, 408, r.rawStatus(slow))
	}
	require.Zero(t, strings.Count(r.do(200, "GET /v1/stream/s", "").body, "x"))
}

func TestAReaderThatStallsGivesWay(t *testing.T) {
	r := tightRig(t)
	id := r.create(streambed.Name{ID: "s"})
	r.raw("GET /v1/stream/s?offset=-1&live=sse HTTP/1.1\nHost: here\n\n")
	r.awaitReaders(1)
	for range 8 {
		r.put(id, 1, "t:"+strings.Repeat("x", 3<<20))
	}
	r.eventually("it is dropped for other readers", func() bool {
		require.Greater(t, len(r.do(200, "GET /v1/stream/s", "").body), 3<<20)
		return r.serving.Load() == 0
	})
}

func TestLiveReadersGetEverythingWhenFeedsHaveNoRoom(t *testing.T) {
	r := tightRig(t)
	all, _ := r.handler.budget.Caching.TryHold(everything)
	defer all.Release()
	id := r.create(streambed.Name{ID: "s"})
	s := r.listen("/v1/stream/s?offset=now")
	r.awaitReaders(1)
	for _, size := range []int{1, 5 << 10, 5 << 10, 1 << 20, 1} {
		value := strings.Repeat("x", size)
		r.put(id, 1, "t:"+value)
		require.Equal(t, []string{value}, r.values(s.until("data").data))
	}
	r.handler.feeds.mu.Lock()
	defer r.handler.feeds.mu.Unlock()
	for _, f := range r.handler.feeds.byKey {
		require.LessOrEqual(t, f.state.Load().bytes, inflight.FreeBytes)
	}
}
