package web

import (
	"context"
	"embed"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"time"

	"github.com/streambed/streambed"
)

// The page holds no data, so anyone may load it. It asks for the rest with the user's token.
//
//go:embed console
var consoleFiles embed.FS

const consolePolicy = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

func (h *Handler) routeConsole(mux *http.ServeMux) {
	serveFile := func(pattern, file string) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Security-Policy", consolePolicy)
			http.ServeFileFS(w, r, consoleFiles, file)
		})
	}
	serveFile("GET /{$}", "console/page.html")
	files, _ := fs.Glob(consoleFiles, "console/*.*s") // The pattern is well formed.
	for _, file := range files {
		serveFile("GET /"+file, file)
	}
	h.routeQuery(mux, "/v1/streams", (*call).list)
	h.routeQuery(mux, "/v1/console/stream", (*call).summarize)
	h.routeQuery(mux, "/v1/console/records", (*call).browse)
	h.routeQuery(mux, "/v1/console/details", (*call).inspect)
	h.routeQuery(mux, "/v1/console/topics", (*call).listTopics)
}

// routeQuery adds a route that has all its arguments in the query. It is for serve to ask the authorizer. No link opens such a route.
func (h *Handler) routeQuery(mux *http.ServeMux, path string, serve func(*call, context.Context) error) {
	mux.HandleFunc("GET "+path, func(w http.ResponseWriter, r *http.Request) {
		c := &call{Handler: h, w: w, r: r, arrived: time.Now()}
		defer c.hold(nil)
		var err error
		if c.query, err = url.ParseQuery(r.URL.RawQuery); err != nil {
			err = invalid("the query does not parse: %v", err)
		} else {
			err = serve(c, r.Context())
		}
		if err != nil {
			h.refuse(w, r, err)
		}
	})
}

// chosenStream returns the stream that a console's query names, if the call may read it.
//
// The name is in the query, since a browser would rewrite a path such as "..". With the parameter stream, the
// call means that one stream, and never a later one of the same name. It then does not wait for Temporal.
func (c *call) chosenStream(ctx context.Context) (info streambed.Info, err error) {
	q := c.query
	c.name = streambed.Name{Owner: streambed.Owner(q.Get("owner")), Namespace: q.Get("namespace"), ID: q.Get("id"), Activity: q.Get("activity"), Run: q.Get("run")}
	if c.name.Owner != streambed.OwnerNone {
		if c.name.Namespace, err = c.namespace(c.name.Namespace); err != nil {
			return info, err
		}
	}
	if err := c.name.Validate(); err != nil {
		return info, err
	}
	if err := c.allow(c.r, c.name, Read); err != nil {
		return info, err
	}
	if !q.Has("stream") {
		return c.find(ctx)
	}
	var id streambed.StreamID
	if err := id.UnmarshalText([]byte(q.Get("stream"))); err != nil {
		return info, err
	}
	if info, err = c.store.Describe(ctx, id); err != nil || info.Name == c.name {
		return info, err
	}
	// A stream gets its run when its owner adopts it, so the run alone may differ.
	if c.name.Run = info.Name.Run; info.Name != c.name {
		return streambed.Info{}, fmt.Errorf("%w: %s", streambed.ErrNotFound, id)
	}
	return info, c.allow(c.r, c.name, Read)
}

// sendJSON answers the call, once the budget has room for the answer.
func (c *call) sendJSON(ctx context.Context, answer any) error {
	body, err := json.Marshal(answer)
	if err != nil {
		return err
	}
	room, err := c.budget.Sending.Hold(ctx, len(body))
	if err != nil {
		return err
	}
	c.hold(room)
	c.sendHeld(body)
	return nil
}

// sendHeld answers with JSON that the call has room for.
func (c *call) sendHeld(body []byte) {
	out := c.output()
	defer out.close()
	c.w.Header().Set("Content-Type", jsonType)
	out.holding(func() { out.write(body) })
}
