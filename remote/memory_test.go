package remote_test

import (
	"bytes"
	"encoding/binary"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/inflight"
	"github.com/streambed/streambed/remote"
	"github.com/streambed/streambed/remote/internal/wire"
)

func isFree(share *inflight.Share) bool {
	all, ok := share.TryHold(1 << 30)
	all.Release()
	return ok
}

// serveTightly has a budget that one large message fills. At the test's end all the room must be back.
// Each test gives its own number, and so has its own budget.
func serveTightly(t *testing.T, store streambed.Store, number int64) (*remote.Server, *inflight.Budget) {
	options := remote.ServerOptions{MemoryBytes: 16<<20 + number}
	b := inflight.Shared(options.MemoryBytes)
	t.Cleanup(func() {
		require.Eventually(t, func() bool {
			return isFree(b.Receiving) && isFree(b.Writing) && isFree(b.Reading) && isFree(b.Sending)
		}, patience, time.Millisecond)
	})
	return serveWith(t, store, options), b
}

func TestAnUploaderThatStallsGivesWay(t *testing.T) {
	t.Parallel()
	store := open(t, t.TempDir())
	server, budget := serveTightly(t, store, 1)
	// A gRPC client cannot stop inside a message, so this one is plain HTTP/2.
	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetUnencryptedHTTP2(true)
	defer transport.CloseIdleConnections()
	never, end := io.Pipe()
	defer func() { require.NoError(t, end.Close()) }()
	body := struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(binary.BigEndian.AppendUint32([]byte{0}, 16<<20)), never), never}
	req, err := http.NewRequestWithContext(testContext(t), http.MethodPost, "http://"+server.Addr().String()+wire.Store_Write_FullMethodName, body)
	require.NoError(t, err)
	req.Header.Set("Content-Type", "application/grpc")
	refusal := make(chan string, 1)
	go func() {
		defer close(refusal)
		if res, err := transport.RoundTrip(req); err == nil {
			refusal <- res.Header.Get("Grpc-Message")
			_ = res.Body.Close()
		}
	}()
	require.Eventually(t, func() bool { return !isFree(budget.Receiving) }, patience, time.Millisecond, "the server takes room before it reads a message")

	put(t, dial(t, server), create(t, store), streambed.Entry{Body: make([]byte, streambed.MaxRecordBytes)})
	require.Contains(t, <-refusal, "too slowly")
}

func TestAFollowerThatStallsGivesWayAndLosesNothing(t *testing.T) {
	t.Parallel()
	const pages = 6
	store := open(t, t.TempDir())
	server, budget := serveTightly(t, store, 2)
	stream := create(t, store)
	for range pages {
		put(t, store, stream, streambed.Entry{Body: make([]byte, streambed.MaxRecordBytes)})
	}
	next := pull(t, dial(t, server), streambed.ReadRequest{Stream: stream})
	next()
	require.Eventually(t, func() bool { return !isFree(budget.Sending) }, patience, time.Millisecond)

	page, err := dial(t, server).Read(testContext(t), streambed.ReadRequest{Stream: stream})
	require.NoError(t, err)
	require.Len(t, page.Records[0].Body, streambed.MaxRecordBytes)
	for offset := int64(1); offset < pages; offset++ {
		require.Equal(t, offset, next().Records[0].Offset)
	}
}
