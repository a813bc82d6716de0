package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"sync"

	"github.com/streambed/streambed/internal/flow"
)

// A bareSSE goes round its readers on one goroutine, and gives each all that it lacks in one write.
type bareSSE struct {
	wake chan struct{}

	mu      sync.Mutex
	readers []*bareReader
	// text is the whole response so far.
	text []byte
}

type bareReader struct {
	conn net.Conn
	sent int
}

func newBareSSE(ctx context.Context) *bareSSE {
	s := &bareSSE{wake: make(chan struct{}, 1), text: []byte("HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\n")}
	go func() {
		for {
			select {
			case <-s.wake:
				s.deliver()
			case <-ctx.Done():
				return
			}
		}
	}()
	return s
}

// ServeHTTP keeps the connection until the process ends.
func (s *bareSSE) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.readers = append(s.readers, &bareReader{conn: conn})
	flow.Nudge(s.wake)
}

func (s *bareSSE) publish(body []byte) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.text = fmt.Appendf(s.text, "event: data\ndata:[%s]\n\n", body)
	flow.Nudge(s.wake)
	return nil
}

func (s *bareSSE) deliver() {
	s.mu.Lock()
	readers := s.readers
	s.mu.Unlock()
	for _, r := range readers {
		s.mu.Lock()
		text := s.text[r.sent:]
		s.mu.Unlock()
		if len(text) > 0 {
			_, _ = r.conn.Write(text) // A reader that has gone wants no more.
			r.sent += len(text)
		}
	}
}
