package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/remote"
)

var loadFactor = flag.Int("load", 1, "multiply the clients of TestMemoryUnderLoad by this")

const (
	// burstTime bounds how long a burst of gRPC writes waits. The server bounds HTTP's.
	burstTime = 20 * time.Second
	// The stream that stalled readers read has this many records, of this size.
	longRecords, longRecordBytes = 4096, 8 << 10
)

// A load is a running serve, and clients that try to make it use memory.
type load struct {
	*server
	store *remote.Client
}

func TestMemoryUnderLoad(t *testing.T) {
	loads := []struct {
		name    string
		clients int
		run     func(*load, int)
	}{
		{"http-zeros", 12, func(l *load, n int) { l.post(n, "application/json", "["+strings.Repeat("0,", 999_999)+"0]") }},
		{"http-bodies", 100, func(l *load, n int) { l.post(n, "text/plain", strings.Repeat("a", 16e6)) }},
		{"http-stalled", 200, (*load).stallEvents},
		{"grpc-zeros", 12, func(l *load, n int) { l.write(n, 1e6, 1) }},
		{"grpc-bodies", 100, func(l *load, n int) { l.write(n, 4, 4e6) }},
		{"grpc-stalled", 200, (*load).stallFollowers},
	}
	s := serve(t, t.TempDir(), anyPorts...)
	// All the loads come at once. With -run, one comes alone.
	var all sync.WaitGroup
	for _, c := range loads {
		all.Go(func() { t.Run(c.name, func(t *testing.T) { c.run(newLoad(t, s), c.clients**loadFactor) }) })
	}
	all.Wait()
	process, err := procfs.NewProc(s.Process.Pid)
	require.NoError(t, err)
	usage, err := process.NewStatus()
	require.NoError(t, err)
	t.Logf("peak RSS: %d MiB", usage.VmHWM>>20)
	require.Less(t, usage.VmHWM, uint64(1<<30))
}

func newLoad(t *testing.T, s *server) *load {
	store, err := remote.Dial(t.Context(), s.grpc, remote.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, store.Close()) })
	return &load{&server{process: &process{t: t}, http: s.http, grpc: s.grpc, client: s.client, scheme: s.scheme}, store}
}

func (l *load) create(options streambed.CreateOptions) streambed.Info {
	info, err := l.store.Create(l.t.Context(), streambed.Name{ID: rand.Text()}, options)
	require.NoError(l.t, err)
	return info
}

// burst runs clients at once. Each reports whether its write was taken, which the stream must bear out.
func (l *load) burst(clients int, info streambed.Info, client func(i int) bool) (taken int64) {
	var all sync.WaitGroup
	var count atomic.Int64
	for i := range clients {
		all.Go(func() {
			if client(i) {
				count.Add(1)
			}
		})
	}
	assert.Equal(l.t, http.StatusCreated, l.do(http.MethodPut, "/v1/stream/"+info.Name.ID+"-small", "[1]", asJSON).status)
	all.Wait()
	l.t.Logf("%d of %d writes were taken", count.Load(), clients)
	for began := time.Now(); count.Load() == 0 && time.Since(began) < patience; {
		if client(0) {
			count.Add(1)
		}
	}
	require.Positive(l.t, count.Load())
	return count.Load()
}

func (l *load) post(clients int, contentType, body string) {
	// The policy keeps the disk small.
	info := l.create(streambed.CreateOptions{ContentType: contentType, Policy: streambed.Policy{MaxRecords: 1}})
	taken := l.burst(clients, info, func(int) bool {
		req, _ := http.NewRequestWithContext(l.t.Context(), http.MethodPost, "http://"+l.http+"/v1/stream/"+info.Name.ID, strings.NewReader(body))
		req.Header.Set("Content-Type", contentType)
		res, err := (&http.Client{Transport: l.client.Transport}).Do(req)
		if !assert.NoError(l.t, err) {
			return false
		}
		assert.NoError(l.t, res.Body.Close())
		assert.Contains(l.t, []int{http.StatusNoContent, http.StatusServiceUnavailable}, res.StatusCode)
		return res.StatusCode == http.StatusNoContent
	})
	info, err := l.store.Describe(l.t.Context(), info.ID)
	require.NoError(l.t, err)
	records := map[string]int64{"application/json": 1e6, "text/plain": 4}[contentType]
	require.Equal(l.t, taken*records, info.End, "a request that was refused wrote nothing")
}

// createLong returns a stream that is far more than a connection holds.
func (l *load) createLong() streambed.Info {
	entries := make([]streambed.Entry, longRecords)
	for i := range entries {
		entries[i].Body = []byte(strings.Repeat(rand.Text(), longRecordBytes)[:longRecordBytes])
	}
	return l.create(streambed.CreateOptions{Entries: entries})
}

func (l *load) stallEvents(clients int) {
	info := l.createLong()
	// Loopback's own segments are so large that the kernel would take megabytes for each client.
	dialer := net.Dialer{Control: func(_, _ string, conn syscall.RawConn) (err error) {
		return errors.Join(conn.Control(func(fd uintptr) {
			err = syscall.SetsockoptInt(int(fd), syscall.IPPROTO_TCP, syscall.TCP_MAXSEG, 1400)
		}), err)
	}}
	for i := range clients {
		conn, err := dialer.DialContext(l.t.Context(), "tcp", l.http)
		require.NoError(l.t, err)
		l.t.Cleanup(func() { _ = conn.Close() })
		_, err = fmt.Fprintf(conn, "GET /v1/stream/%s?live=sse&offset=now&last=%d HTTP/1.1\r\nHost: localhost\r\n\r\n", info.Name.ID, longRecords-i%2000)
		require.NoError(l.t, err)
	}
	l.readPastStalled(info)
}

func (l *load) stallFollowers(clients int) {
	info := l.createLong()
	for i := range clients {
		stream, err := l.dial().NewStream(l.t.Context(), &grpc.StreamDesc{ServerStreams: true}, "/streambed.v2.Store/Follow")
		require.NoError(l.t, err)
		start := append(number(1, uint64(streambed.FromOffset)), number(3, uint64(i%2000))...)
		require.NoError(l.t, stream.SendMsg(mem.BufferSlice{mem.SliceBuffer(append(field(1, info.ID[:]), field(2, start)...))}))
	}
	l.readPastStalled(info)
}

// readPastStalled shows that small requests do not wait for the stalled readers, and that a page gets its turn.
func (l *load) readPastStalled(info streambed.Info) {
	small := "/v1/stream/" + info.Name.ID + "-small"
	require.Equal(l.t, http.StatusCreated, l.do(http.MethodPut, small, "[1]", asJSON).status)
	require.Equal(l.t, "[1]", l.get(small).body)
	began := time.Now()
	page := l.get("/v1/stream/" + info.Name.ID)
	for page.status == http.StatusServiceUnavailable && time.Since(began) < patience {
		page = l.get("/v1/stream/" + info.Name.ID)
	}
	require.Equal(l.t, http.StatusOK, page.status)
	require.Greater(l.t, len(page.body), streambed.MaxPageBytes/2)
}

// write sends a Write or an Append from each client. They share their records' bytes, which a [remote.Client] would copy.
func (l *load) write(clients, records, recordBytes int) {
	info := l.create(streambed.CreateOptions{Policy: streambed.Policy{MaxRecords: 1}})
	sizes := bytes.Repeat(protowire.AppendVarint(nil, uint64(recordBytes)), records)
	entries := bytes.Join([][]byte{field(2, number(1, uint64(records))), field(3, sizes), field(4, bytes.Repeat([]byte("0"), records*recordBytes))}, nil)
	conns := make([]*grpc.ClientConn, clients)
	for i := range conns {
		conns[i] = l.dial()
	}
	taken := l.burst(clients, info, func(i int) bool {
		ctx, cancel := context.WithTimeout(l.t.Context(), burstTime)
		defer cancel()
		method, head := "Write", append(field(1, info.ID[:]), fieldHead(2, len(entries))...)
		if i%2 == 1 {
			method, head = "Append", bytes.Join([][]byte{
				field(1, info.ID[:]), field(2, fmt.Append(nil, i)), number(3, 1), number(4, 0), number(5, 0), number(6, 0), number(7, 0),
				field(8, make([]byte, 8)), number(9, uint64(records)), fieldHead(10, len(entries)),
			}, nil)
		}
		stream, err := conns[i].NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, "/streambed.v2.Store/"+method)
		if err == nil {
			err = stream.SendMsg(mem.BufferSlice{mem.SliceBuffer(head), mem.SliceBuffer(entries)})
		}
		if err == nil || errors.Is(err, io.EOF) {
			err = stream.RecvMsg(nil)
		}
		assert.Contains(l.t, []codes.Code{codes.OK, codes.DeadlineExceeded}, status.Code(err), "%v", err)
		return err == nil
	})
	info, err := l.store.Describe(l.t.Context(), info.ID)
	require.NoError(l.t, err)
	require.GreaterOrEqual(l.t, info.End, taken*int64(records))
}

func (l *load) dial() *grpc.ClientConn {
	conn, err := grpc.NewClient("passthrough:///"+l.grpc, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithDisableRetry(),
		grpc.WithStaticStreamWindowSize(64<<10), grpc.WithDefaultCallOptions(grpc.ForceCodecV2(rawCodec{})))
	require.NoError(l.t, err)
	l.t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// A rawCodec sends messages that are already encoded, and ignores the answers.
type rawCodec struct{}

func (rawCodec) Name() string                           { return "proto" }
func (rawCodec) Marshal(v any) (mem.BufferSlice, error) { return v.(mem.BufferSlice), nil }
func (rawCodec) Unmarshal(mem.BufferSlice, any) error   { return nil }

func number(n protowire.Number, value uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(nil, n, protowire.VarintType), value)
}

func fieldHead(n protowire.Number, size int) []byte {
	return protowire.AppendVarint(protowire.AppendTag(nil, n, protowire.BytesType), uint64(size))
}

func field(n protowire.Number, value []byte) []byte {
	return append(fieldHead(n, len(value)), value...)
}
