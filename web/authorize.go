package web

import (
	"errors"
	"net/http"

	"github.com/streambed/streambed"
)

// An Authorizer returns nil if a request may do this to a stream. It is called
// before the store is, and again every 15 seconds while an SSE response lasts.
//
// The name is the request's: its Run is empty if the newest is meant. Check its Owner
// and Namespace as well as its ID. For [List] it is the zero Name. A read that
// follows a reused workflow id also asks about each stream that it comes to, with that one's Run.
//
// The client is shown the text of an error that matches [ErrUnauthorized] or
// [ErrForbidden]. Any other error is taken as ErrForbidden, and its text goes nowhere.
type Authorizer func(r *http.Request, stream streambed.Name, action Action) error

// The refusals of an [Authorizer].
var (
	// ErrUnauthorized is status 401: the request does not show who sent it.
	ErrUnauthorized = errors.New("the request needs valid credentials")
	// ErrForbidden is status 403.
	ErrForbidden = errors.New("the request is not allowed")
)

// An Action is what a request would do.
type Action string

// The actions.
const (
	// Read is GET and HEAD, of any topic.
	Read Action = "read"
	// List shows the name and size of every stream and, in the console, the pins and stages of those that may be read.
	List Action = "list"
	// Create is PUT, which can include the first records.
	Create Action = "create"
	// Append is POST, which can also close the stream.
	Append Action = "append"
	// AppendAsActivity is POST to a workflow's stream, as one of its running activities. It also needs [Options.Activities].
	AppendAsActivity Action = "append-as-activity"
	// Delete is DELETE.
	Delete Action = "delete"
)

// Writes reports whether the action changes the store.
func (a Action) Writes() bool { return a != Read && a != List }

// onlyLinks is the [Authorizer] of a handler that has none.
func onlyLinks(*http.Request, streambed.Name, Action) error { return ErrUnauthorized }

// mayRead asks the call's link, or else the authorizer.
func (c *call) mayRead(stream streambed.Name) error {
	if c.link != nil {
		return c.link.opens(stream, c.query["topic"])
	}
	return c.allow(c.r, stream, Read)
}

func (h *Handler) allow(r *http.Request, stream streambed.Name, action Action) error {
	err := h.authorize(r, stream, action)
	if err == nil || errors.Is(err, ErrUnauthorized) || errors.Is(err, ErrForbidden) {
		return err
	}
	return ErrForbidden
}
