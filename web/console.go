package web

import (
	"cmp"
	"embed"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"net/url"
	"time"

	"github.com/streambed/streambed"
)

// The page holds no data, so anyone may load it. It asks for the rest with the user's token.
//
//go:embed console
var consoleFiles embed.FS

const (
	consolePolicy = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
	listedAtOnce = 100
)

func (h *Handler) routeConsole(mux *http.ServeMux) {
	for path, file := range map[string]string{"{$}": "page.html", "console.js": "console.js", "console.css": "console.css"} {
		mux.HandleFunc("GET /"+path, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("Content-Security-Policy", consolePolicy)
			http.ServeFileFS(w, r, consoleFiles, "console/"+file)
		})
	}
	mux.HandleFunc("GET /v1/streams", func(w http.ResponseWriter, r *http.Request) {
		if err := (&call{Handler: h, w: w, r: r, query: r.URL.Query()}).list(); err != nil {
			h.refuse(w, r, err)
		}
	})
}

type listJSON struct {
	Streams []listedJSON `json:"streams"`
	// Next, if there may be more, is the next request's after.
	Next string `json:"next,omitempty"`
}

type listedJSON struct {
	Name streambed.Name `json:"name"`
	// URL is relative to the handler's root. A standalone stream that is in a namespace has none.
	URL         string            `json:"url,omitempty"`
	ContentType string            `json:"contentType,omitempty"`
	Created     time.Time         `json:"created,omitzero"`
	Base        int64             `json:"base"`
	End         int64             `json:"end"`
	Closed      streambed.Outcome `json:"closed,omitempty"`
}

func (c *call) list() error {
	if err := c.allow(c.r, streambed.Name{}, List); err != nil {
		return err
	}
	req, err := c.listRequest()
	if err != nil {
		return err
	}
	infos, err := c.store.List(c.r.Context(), req)
	if err != nil {
		return err
	}
	list := listJSON{Streams: []listedJSON{}}
	for _, info := range infos {
		list.Streams = append(list.Streams, listedJSON{info.Name, urlOf(info.Name), info.ContentType, info.Created.UTC(), info.Base, info.End, info.Closed})
	}
	if len(infos) > 0 {
		// A short result is not the end: only an empty one is.
		req.After, req.Limit = &infos[len(infos)-1].Name, 1
		if more, err := c.store.List(c.r.Context(), req); err != nil {
			return err
		} else if len(more) > 0 {
			last, _ := json.Marshal(req.After) // Strings cannot fail.
			list.Next = base64.RawURLEncoding.EncodeToString(last)
		}
	}
	body, err := json.Marshal(list)
	if err == nil {
		out := c.output()
		defer out.close()
		c.w.Header().Set("Content-Type", jsonType)
		out.write(body)
	}
	return err
}

func (c *call) listRequest() (req streambed.ListRequest, err error) {
	req.Limit = listedAtOnce
	if after := c.query.Get("after"); after != "" {
		name, err := base64.RawURLEncoding.DecodeString(after)
		if cmp.Or(err, json.Unmarshal(name, &req.After)) != nil {
			return req, invalid("after is not the next of an earlier list")
		}
	}
	switch owner := streambed.Owner(c.query.Get("kind")); owner {
	case "":
		if c.query.Get("prefix")+c.query.Get("namespace") != "" {
			err = invalid("a list by prefix or namespace needs a kind")
		}
	case "standalone":
		req.Prefix = &streambed.Name{ID: c.query.Get("prefix")}
	case streambed.OwnerWorkflow, streambed.OwnerWorkflowActivity, streambed.OwnerActivity:
		req.Prefix = &streambed.Name{Owner: owner, ID: c.query.Get("prefix")}
		req.Prefix.Namespace, err = c.namespace(c.query.Get("namespace"))
	default:
		err = invalid("kind is %.40q; it can be standalone, workflow, workflow-activity or activity", owner)
	}
	return req, err
}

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
