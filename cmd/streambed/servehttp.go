package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/access"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/web"
)

const (
	healthTimeout = 2 * time.Second
	// answerTimeout bounds an exchange that package web does not, so that a client which stalls loses its connection.
	answerTimeout = 30 * time.Second
)

// authorize is the [web.Authorizer] of a server, where a token is good for every stream.
func (s *service) authorize(r *http.Request, _ streambed.Name, action web.Action) error {
	switch level := s.access.Check(access.Bearer(r.Header.Get("Authorization"))); {
	case level == access.None:
		return fmt.Errorf("%w: send a token that the server knows, as Authorization: Bearer TOKEN", web.ErrUnauthorized)
	case level < access.Write && action.Writes():
		return fmt.Errorf("%w: the token may only read", web.ErrForbidden)
	}
	return nil
}

// checkHost keeps out, on loopback, a page whose own name has been made to resolve to this machine.
func (s *service) checkHost(listening net.Addr, next http.Handler) http.Handler {
	if addr, ok := listening.(*net.TCPAddr); ok && !addr.IP.IsLoopback() {
		return next
	}
	allowed := []string{"localhost"}
	for _, host := range s.hosts {
		allowed = append(allowed, hostname(host))
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if host := hostname(r.Host); net.ParseIP(host).IsLoopback() || slices.Contains(allowed, host) {
			next.ServeHTTP(w, r)
			return
		}
		boundExchange(w)
		http.Error(w, "this server answers only to localhost; to accept another Host, start it with --allow-host", http.StatusForbidden)
	})
}

func hostname(hostPort string) string { return strings.ToLower((&url.URL{Host: hostPort}).Hostname()) }

func boundExchange(w http.ResponseWriter) {
	control, deadline := http.NewResponseController(w), time.Now().Add(answerTimeout)
	// These fail only once the connection has gone.
	_, _ = control.SetReadDeadline(deadline), control.SetWriteDeadline(deadline)
}

func notFound(w http.ResponseWriter, r *http.Request) {
	boundExchange(w)
	http.NotFound(w, r)
}

// withStatus answers /healthz and /metrics, and leaves all other paths to next as they came.
func (s *service) withStatus(next http.Handler) http.Handler {
	metrics := s.meter.handler()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/healthz" && r.URL.Path != "/metrics" {
			next.ServeHTTP(w, r)
			return
		}
		boundExchange(w)
		w.Header().Set("Cache-Control", "no-store")
		if r.URL.Path == "/healthz" {
			s.answerHealth(w, r)
		} else if err := s.authorize(r, streambed.Name{}, web.Read); err != nil {
			w.Header().Set("WWW-Authenticate", "Bearer")
			http.Error(w, err.Error(), http.StatusUnauthorized)
		} else {
			metrics.ServeHTTP(w, r)
		}
	})
}

// answerHealth needs no token, so it leaves the cause, which names paths, to the log.
func (s *service) answerHealth(w http.ResponseWriter, r *http.Request) {
	switch err := probe(r.Context(), s.store); {
	case err == nil:
		_, _ = fmt.Fprintln(w, "ok")
	case errors.Is(err, context.DeadlineExceeded):
		http.Error(w, "the store's disk is not answering", http.StatusServiceUnavailable)
	default:
		http.Error(w, "the store has failed; see the server's log", http.StatusServiceUnavailable)
	}
}

// probe asks for an empty list, which a store gives only once the writes under way are synced.
func probe(ctx context.Context, store protocol.Store) error {
	ctx, cancel := context.WithTimeout(ctx, healthTimeout)
	defer cancel()
	_, err := store.Pending(ctx, streambed.StreamID(bytes.Repeat([]byte{0xff}, len(streambed.StreamID{}))))
	return err
}
