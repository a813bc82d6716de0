package main

import (
	"bufio"
	"bytes"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/web"
)

// sseFanout has each reader on a loopback connection of its own. The readers share the server's process, and so its cores.
var sseFanout = workload{
	name: "sse-fanout", entrants: entrants(ours, bareSockets), targets: []target{{bound: 100}},
	run: func(t *trial) error {
		var handler http.Handler
		var send func(body []byte) error
		var err error
		if t.System == bareSockets {
			bare := newBareSSE(t.ctx)
			handler, send = bare, bare.publish
		} else if handler, send, err = t.streambedEvents(); err != nil {
			return err
		}
		server := httptest.NewServer(handler)
		defer server.Close()

		data := eventBodies(t)
		// Closing 5,000 connections is no part of delivering the last record.
		conns := make(chan net.Conn, sseReaders)
		defer func() {
			for range len(conns) {
				_ = (<-conns).Close()
			}
		}()
		var published []time.Time
		err = fan{
			publish: func(i int) error {
				published = append(published, time.Now())
				return send(data[i])
			},
			subscribe: func(ready func(), arrived func(func(int) bool) bool) error {
				conn, err := net.Dial("tcp", server.Listener.Addr().String())
				if err != nil {
					return err
				}
				conns <- conn
				return readEvents(conn, data, ready, arrived)
			},
		}.measure(t, sseReaders)
		if err == nil && len(published) > 1 {
			// A writer that is starved misses its turns, which would flatter the latency.
			t.reportRate("/pace", len(published)-1, published[len(published)-1].Sub(published[0]))
		}
		return err
	},
}

const sseReaders = 5000

// streambedEvents returns a handler for a new stream, and a function that adds to it.
func (t *trial) streambedEvents() (_ http.Handler, send func(body []byte) error, _ error) {
	store, err := t.openStore()
	if err != nil {
		return nil, nil, err
	}
	info, err := store.Create(t.ctx, streambed.Name{ID: "fan"}, streambed.CreateOptions{ContentType: "application/json"})
	if err != nil {
		return nil, nil, err
	}
	handler, err := web.New(store, func(*http.Request, streambed.Name, web.Action) error { return nil }, web.Options{})
	if err != nil {
		return nil, nil, err
	}
	t.later(func() error {
		handler.Close()
		return nil
	})
	p := streambed.NewProducer(store, info.ID, streambed.ProducerOptions{})
	// Send keeps the pace even while a sync waits for a core.
	return handler, func(body []byte) error { return p.Send(t.ctx, streambed.Entry{Body: body}) }, nil
}

// readEvents follows the stream, and compares each element of each data event with the body that is due.
func readEvents(conn net.Conn, data bodies, ready func(), arrived func(func(int) bool) bool) error {
	if _, err := fmt.Fprint(conn, "GET /v1/stream/fan?offset=-1&live=sse HTTP/1.1\r\nHost: localhost\r\n\r\n"); err != nil {
		return err
	}
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil) //nolint:bodyclose // That would read to the end. The caller closes conn.
	if err != nil {
		return err
	}
	ready()
	var rest []byte
	right := func(i int) (found bool) {
		rest, found = bytes.CutPrefix(rest[1:], data[i])
		return found
	}
	lines := bufio.NewScanner(resp.Body)
	for lines.Scan() {
		if bytes.HasPrefix(lines.Bytes(), []byte("event: error")) && lines.Scan() {
			return fmt.Errorf("the server ended a read with %s", lines.Bytes())
		}
		if bytes.HasPrefix(lines.Bytes(), []byte("data:[")) {
			for rest = lines.Bytes()[len("data:"):]; len(rest) > len("]"); {
				if !arrived(right) {
					return nil
				}
			}
		}
	}
	return lines.Err()
}
