package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"

	"github.com/streambed/streambed/access"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider"
	"github.com/streambed/streambed/remote"
	"github.com/streambed/streambed/web"
)

const (
	headerTimeout  = 10 * time.Second
	idleTimeout    = 2 * time.Minute
	maxHeaderBytes = 64 << 10
	// requestWindowBytes is how much of its body an HTTP/2 request holds while it waits for memory.
	requestWindowBytes = 128 << 10
	// stopGrace is how long HTTP requests under way get to finish.
	stopGrace = 5 * time.Second
)

// A service is a running serve.
type service struct {
	*serveFlags
	log   *slog.Logger
	store protocol.Store
	meter *meter
	where slog.Attr
	// streams is nil without --temporal.
	streams *provider.Provider
}

// run serves until ctx ends or a listener fails.
func (s *service) run(ctx context.Context) (err error) {
	// The addresses come first, so that one which is refused leaves no store behind.
	// They stay open, so that a client which connects while the store opens waits for it.
	listeners := map[string]net.Listener{}
	for _, l := range [][2]string{{"http", s.http}, {"metrics", s.metrics}, {"grpc", s.grpc}} {
		if flag, address := l[0], l[1]; address != "" {
			listener, err := s.access.Listen(ctx, address)
			if err != nil {
				return explainListen(flag, address, err)
			}
			defer func() { _ = listener.Close() }() // Its server may have closed it.
			listeners[flag] = listener
		}
	}
	store, made, err := s.openHome(ctx)
	if err != nil {
		return err
	}
	defer func() {
		if err = errors.Join(err, store.Close()); err == nil {
			s.log.Info("stopped")
		}
	}()
	if made {
		s.log.Warn("made a new, empty store", s.where)
	}
	s.meter = newMeter(store, s.dir, s.engine.MinFreeBytes)
	s.store = meteredStore{store, s.meter}

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	servers, ctx := errgroup.WithContext(ctx)
	if s.provider.on {
		disconnect, err := s.connect(ctx)
		if err != nil {
			return err
		}
		// The provider closes after the servers that use it, and before the store.
		defer disconnect()
	}
	if err := s.start(ctx, servers, listeners); err != nil {
		stop()
		return errors.Join(err, servers.Wait())
	}
	<-ctx.Done()
	s.log.Info("stopping")
	return servers.Wait()
}

// start starts servers that stop when ctx ends.
func (s *service) start(ctx context.Context, servers *errgroup.Group, listeners map[string]net.Listener) error {
	tokens := len(s.access.ReadTokens) + len(s.access.WriteTokens)
	if tokens == 0 && slices.Contains(s.web.Origins, "*") {
		s.log.Warn("with --cors-origin * and no token, any page that is opened on this machine can read, write and delete streams")
	}
	facts := []any{"store", s.store.ID(), s.where, "tls", s.access.TLS != nil, "tokens", tokens}
	if listener := listeners["http"]; listener != nil {
		streams, err := s.newHandler(ctx)
		if err != nil {
			return exitUsage.errorf("%w", err)
		}
		// Long polls and SSE responses end first, or they would use up the grace.
		s.serveHTTP(ctx, servers, listener, s.meter.http(streams), streams.Close)
		facts = append(facts, "http", listener.Addr().String())
	}
	if listener := listeners["metrics"]; listener != nil {
		s.serveHTTP(ctx, servers, listener, http.HandlerFunc(notFound), func() {})
		facts = append(facts, "metrics", listener.Addr().String())
	}
	if listener := listeners["grpc"]; listener != nil {
		scratch := ""
		if s.dir != "" {
			scratch = filepath.Join(s.dir, scratchDir)
			if err := os.Mkdir(scratch, 0o700); err != nil {
				return err
			}
		}
		server, err := remote.ServeListener(s.store, listener, remote.ServerOptions{
			Access: s.access, MemoryBytes: s.web.MemoryBytes, ScratchDir: scratch, Logger: s.log, Refused: s.meter.refused,
			UnaryInterceptors: []grpc.UnaryServerInterceptor{s.meter.unary}, StreamInterceptors: []grpc.StreamServerInterceptor{s.meter.stream},
		})
		if err != nil {
			return err
		}
		context.AfterFunc(ctx, func() { _ = server.Close() }) // Wait has its error.
		servers.Go(func() error { return errors.Join(server.Wait(), os.RemoveAll(scratch)) })
		facts = append(facts, "grpc", server.Addr().String())
	}
	s.log.Info("serving", facts...)
	return nil
}

func (s *service) newHandler(ctx context.Context) (*web.Handler, error) {
	if s.streams != nil {
		return s.streams.Handler(s.authorize, s.web)
	}
	if os.Getenv("TEMPORAL_ADDRESS") != "" {
		s.log.Info("TEMPORAL_ADDRESS is set, but is used only with --temporal")
	}
	if codec := &s.provider.codec; codec.Endpoint != "" {
		s.web.Provider = &codecProvider{store: s.store, codec: codec, namespace: s.web.Namespace, serving: afterGrace(ctx)}
	}
	return web.New(s.store, s.authorize, s.web)
}

func (s *service) serveHTTP(ctx context.Context, servers *errgroup.Group, listener net.Listener, handler http.Handler, stopping func()) {
	server := &http.Server{
		Handler: s.checkHost(listener.Addr(), s.withStatus(handler)),
		// Package web bounds the time for each piece of a body and of a response.
		ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderBytes,
		HTTP2:    &http.HTTP2Config{MaxReceiveBufferPerStream: requestWindowBytes},
		ErrorLog: slog.NewLogLogger(s.log.Handler(), slog.LevelWarn),
	}
	servers.Go(func() error {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	servers.Go(func() error {
		<-ctx.Done()
		stopping()
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopGrace)
		defer cancel()
		if server.Shutdown(grace) != nil {
			return server.Close()
		}
		return nil
	})
}

func explainListen(flag, address string, err error) error {
	switch {
	case errors.Is(err, access.ErrNeedsToken):
		return exitUsage.errorf("--%s %s is not loopback, so it needs a token; give --write-token-file or --read-token-file, or set $%s", flag, address, writeTokenVariable)
	case errors.Is(err, access.ErrNeedsTLS):
		return exitUsage.errorf("--%s %s is not loopback, so it needs --tls-cert and --tls-key; or, if only a proxy that ends TLS can reach it, --behind-proxy", flag, address)
	case errors.As(err, new(*net.AddrError)):
		return exitUsage.errorf("--%s %s is not an address; give host:port, or :port for loopback", flag, address)
	}
	return fmt.Errorf("--%s %s: %w", flag, address, err)
}
