package web

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"

	"golang.org/x/time/rate"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/catalog"
	"github.com/streambed/streambed/internal/inflight"
	"github.com/streambed/streambed/protocol"
)

// A Handler serves a store. To mount it below the root, use [http.StripPrefix].
//
// Its server is left to check the Host header, and to bound connections and the time for headers.
type Handler struct {
	store     protocol.Store
	authorize Authorizer
	options   Options
	routes    http.Handler
	feeds     feeds
	lookups   lookups
	budget    *inflight.Budget

	// heartbeat is how often a quiet SSE response is sent something, and stall how long a client may take over one piece.
	heartbeat, stall time.Duration
	// linger keeps a feed, and its watch on Temporal, from one long poll to the next.
	linger time.Duration
	// patience is how long one call to the store or the provider may take.
	patience time.Duration
	// These pace the log.
	warnings, encodeFailures, decodeFailures rate.Sometimes
	// serving ends at Close.
	serving context.Context
	stop    context.CancelCauseFunc
}

// New returns a handler on a store, which the caller closes after the handler.
// Every request for a stream is put to authorize first, unless it has a link. With [Options.LinkKeys], a nil authorize lets in links alone.
func New(store streambed.Store, authorize Authorizer, options Options) (*Handler, error) {
	whole, err := protocol.Of(store)
	if err != nil {
		return nil, err
	}
	if authorize == nil && options.LinkKeys != nil {
		authorize = onlyLinks
	} else if authorize == nil {
		return nil, fmt.Errorf("%w: authorize is nil; give a function that says who may do what to which stream", streambed.ErrInvalid)
	}
	if err := options.complete(); err != nil {
		return nil, err
	}
	h := &Handler{
		authorize: authorize, options: options, budget: inflight.Shared(options.MemoryBytes), warnings: rate.Sometimes{Interval: 10 * time.Second},
		encodeFailures: rate.Sometimes{Interval: time.Second}, decodeFailures: rate.Sometimes{Interval: time.Second},
		heartbeat: 15 * time.Second, stall: 30 * time.Second, linger: 2 * time.Second, patience: 20 * time.Second,
	}
	h.store = patientStore{whole, h}
	mux := http.NewServeMux()
	h.routeWrites(mux)
	for owner, path := range paths {
		h.route(mux, "GET "+path, owner, Read, (*call).read)
		h.route(mux, "HEAD "+path, owner, Read, (*call).describe)
	}
	if options.Console {
		h.routeConsole(mux)
	}
	if h.routes, err = h.guardBrowsers(h.explainPaths(mux)); err != nil {
		return nil, err
	}
	h.serving, h.stop = context.WithCancelCause(context.Background())
	return h, nil
}

// explainPaths answers a request that shows the handler to be mounted wrongly.
func (h *Handler) explainPaths(mux *http.ServeMux) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if path := r.URL.Path; !strings.HasPrefix(path, "/v1/") {
			if _, pattern := mux.Handler(r); pattern == "" || strings.HasPrefix(path, "v1/") {
				h.refuse(w, r, &problem{status: http.StatusNotFound, Code: "not-found", Message: fmt.Sprintf(
					"the handler was given the path %.200q, and serves /v1/; mount it with http.StripPrefix, and no slash at the prefix's end", path)})
				return
			}
		}
		mux.ServeHTTP(w, r)
	})
}

// paths are where each kind of stream is served. That of a workflow's activity is its workflow's, with a parameter.
var paths = map[streambed.Owner]string{
	streambed.OwnerNone:     "/v1/stream/",
	streambed.OwnerWorkflow: "/v1/workflow/",
	streambed.OwnerActivity: "/v1/activity/",
}

// urlOf returns where a stream is served, relative to the handler's root. A standalone stream that is in a namespace has no such place.
func urlOf(name streambed.Name) string {
	if name.Owner == streambed.OwnerNone && name.Namespace != "" {
		return ""
	}
	query := url.Values{}
	for key, value := range map[string]string{"namespace": name.Namespace, "run": name.Run, "activity": name.Activity} {
		if value != "" {
			query.Set(key, value)
		}
	}
	path := cmp.Or(paths[name.Owner], paths[streambed.OwnerWorkflow])[1:]
	return (&url.URL{Path: path + name.ID, RawPath: path + url.PathEscape(name.ID), RawQuery: query.Encode()}).String()
}

// ServeHTTP implements [http.Handler].
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.ContentLength != 0 {
		// Even a refusal waits for the body. A writer that cannot set deadlines is left to its server's.
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(h.stall))
	}
	h.routes.ServeHTTP(w, r)
}

// Close ends the long polls and SSE responses, whose clients then try again, and
// refuses new ones. Give it to [http.Server.RegisterOnShutdown]. Closing again does nothing.
func (h *Handler) Close() {
	h.stop(errShutdown)
	h.feeds.wait()
}

// A call is one request about one stream.
type call struct {
	*Handler
	w     http.ResponseWriter
	r     *http.Request
	query url.Values
	name  streambed.Name
	// link is what let the call in, if one did.
	link *Link
	// succession is set once a read that follows a reused id has begun.
	succession *catalog.Succession
	// arrived is when the request came, and newest is the store's newest stream with the name's id, if the call has looked.
	arrived time.Time
	newest  streambed.StreamID
	// room is the call's hold on the budget, for its body or for the part of its response that is being sent.
	room *inflight.Hold
}

func (h *Handler) route(mux *http.ServeMux, pattern string, owner streambed.Owner, action Action, serve func(*call, context.Context) error) {
	mux.HandleFunc(pattern+"{id...}", func(w http.ResponseWriter, r *http.Request) {
		c := &call{Handler: h, w: w, r: r, arrived: time.Now()}
		defer c.hold(nil)
		err := c.admit(owner, action)
		if err == nil {
			defer c.endWithLink()()
			err = serve(c, c.r.Context())
		}
		c.hold(nil)
		if err != nil {
			h.refuse(w, c.r, err)
		}
	})
}

// hold releases the call's room, and keeps this in its place.
func (c *call) hold(room *inflight.Hold) {
	c.room.Release()
	c.room = room
}

// admit names the call's stream, and refuses a call that is not allowed.
func (c *call) admit(owner streambed.Owner, action Action) (err error) {
	if c.query, err = url.ParseQuery(c.r.URL.RawQuery); err != nil {
		return invalid("the query does not parse: %v", err)
	}
	c.name = streambed.Name{Owner: owner, ID: c.r.PathValue("id")}
	if owner != streambed.OwnerNone {
		c.name.Run, c.name.Activity = c.query.Get("run"), c.query.Get("activity")
		if owner == streambed.OwnerWorkflow && c.query.Has("activity") {
			c.name.Owner = streambed.OwnerWorkflowActivity
		}
		if c.name.Namespace, err = c.namespace(c.query.Get("namespace")); err != nil {
			return err
		}
	} else if root, _, _ := strings.Cut(c.name.ID, "/"); root == "__ds" {
		return unsupported("subscriptions")
	}
	if err := cmp.Or(c.name.Validate(), checkDestination(c.r)); err != nil {
		return err
	}
	if c.options.LinkKeys != nil && c.query.Has(linkParameter) {
		return c.admitByLink(action)
	}
	return c.allow(c.r, c.name, action)
}
