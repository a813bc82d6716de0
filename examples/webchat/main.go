// Command webchat is a chat in the browser, on the AI SDK's useChat, that survives a killed worker.
//
//	go run -C examples/webchat .
//
// It starts a Temporal server, a web server that holds the store, and a worker in a process
// of its own. The model is a local stand-in, unless OPENAI_API_KEY or OPENAI_BASE_URL is set;
// OPENAI_MODEL then chooses one. The page loads React and the AI SDK from esm.sh.
//
// The parts to copy are server.go, conversation.go, model.go and page/chat.js. The other files stage the show.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"go.temporal.io/sdk/client"
	"golang.org/x/sync/errgroup"

	"github.com/streambed/streambed/engine"
	"github.com/streambed/streambed/internal/devserver"
	"github.com/streambed/streambed/provider"
	"github.com/streambed/streambed/remote"
)

func main() {
	port := flag.Int("port", 0, "serve the page on this `port` of 127.0.0.1 (default any that is free)")
	if flag.Parse(); flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	if err := run(*port); err != nil {
		fmt.Fprintln(os.Stderr, "webchat:", err)
		os.Exit(1)
	}
}

func run(port int) error {
	if config, ok := os.LookupEnv(workerEnv); ok {
		return workerMain(config)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	listener, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port))
	if err != nil {
		return err
	}
	defer func() { _ = listener.Close() }()
	temporal, err := devserver.Start(ctx, os.Stderr)
	if err != nil {
		return err
	}
	defer func() { _ = temporal.Stop() }()
	dir, err := os.MkdirTemp("", "streambed-webchat-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	return serve(ctx, listener, temporal, dir)
}

// serve runs the web server and its worker until ctx ends.
func serve(ctx context.Context, listener net.Listener, temporal *devserver.Server, dir string) error {
	// This process holds the store and shares it, so readers stay connected while workers come and go.
	store, err := engine.Open(dir, engine.Options{})
	if err != nil {
		return err
	}
	defer func() { _ = store.Close() }()
	shared, err := remote.Serve(ctx, store, "127.0.0.1:0", remote.ServerOptions{})
	if err != nil {
		return err
	}
	defer func() { _ = shared.Close() }()
	streams := provider.New(store)
	defer func() { _ = streams.Close() }()
	c, err := client.DialContext(ctx, temporal.ClientOptions(streams))
	if err != nil {
		return err
	}
	defer c.Close()

	workers := newSupervisor(workerConfig{Temporal: temporal.Address, Namespace: temporal.Namespace, Store: shared.Addr().String()})
	mux := routes(c, streams)
	mux.HandleFunc("POST /api/kill-worker", workers.kill)
	if os.Getenv("OPENAI_API_KEY") == "" && os.Getenv("OPENAI_BASE_URL") == "" {
		mux.HandleFunc("POST /stand-in/chat/completions", standIn)
		workers.env = []string{fmt.Sprintf("OPENAI_BASE_URL=http://%s/stand-in/", listener.Addr())}
		fmt.Println("The model is a stand-in. For a real one, set OPENAI_API_KEY or OPENAI_BASE_URL, and OPENAI_MODEL.")
	}
	server := &http.Server{Handler: localOnly(mux), ReadHeaderTimeout: 10 * time.Second}
	fmt.Printf("Open http://%s/ to chat. Ctrl-C ends it all.\n", listener.Addr())

	running, ctx := errgroup.WithContext(ctx)
	context.AfterFunc(ctx, func() { _ = server.Close() })
	running.Go(func() error { return workers.run(ctx) })
	running.Go(func() error {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	return running.Wait()
}

// localOnly keeps out the pages of other sites. It stands in for a login, which a real application has.
func localOnly(next http.Handler) http.Handler {
	return http.NewCrossOriginProtection().Handler(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if host, _, _ := net.SplitHostPort(r.Host); host != "127.0.0.1" && host != "localhost" {
			http.Error(w, "Open this page at 127.0.0.1 or localhost.", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	}))
}
