package main

import (
	"embed"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
	"github.com/streambed/streambed/web"
)

//go:embed page
var pageFiles embed.FS

// servePage serves the page and the stream that it reads, for the life of the process. opened is closed at the first read.
func servePage(listener net.Listener, streams *provider.Provider) (opened <-chan struct{}, _ error) {
	first := make(chan struct{})
	open := sync.OnceFunc(func() { close(first) })
	// A real application would check here that the request's user owns the chat.
	handler, err := streams.Handler(func(r *http.Request, stream streambed.Name, action web.Action) error {
		if r.Host != listener.Addr().String() || action != web.Read || stream.Owner != streambed.OwnerWorkflow || stream.ID != workflowID {
			return web.ErrForbidden
		}
		open()
		return nil
	}, web.Options{})
	if err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.Handle("/streams/", http.StripPrefix("/streams", handler))
	mux.Handle("/page/", http.FileServerFS(pageFiles))
	mux.Handle("/{$}", http.RedirectHandler("/page/", http.StatusFound))
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second}
	go func() { _ = server.Serve(listener) }()
	return first, nil
}
