package web

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/inflight"
)

// A problem is a refusal as the client sees it.
type problem struct {
	status  int
	Code    string `json:"error"`
	Message string `json:"message"`
	// Base is the oldest retained offset, and BaseOffset the offset to ask for to read from there.
	Base       int64  `json:"base,omitempty"`
	BaseOffset string `json:"baseOffset,omitempty"`
}

func (p *problem) Error() string { return p.Message }

// statusClientLeft is nginx's code for a request whose client hung up, which logs and metrics must not take for a failure.
const statusClientLeft = 499

var (
	errClientLeft        = &problem{status: statusClientLeft, Code: "canceled", Message: "the request was canceled"}
	errShutdown          = &problem{status: http.StatusServiceUnavailable, Code: "unavailable", Message: "the server is shutting down; try again"}
	errInterrupted error = &problem{status: http.StatusServiceUnavailable, Code: "unavailable", Message: "the read was interrupted; try again"}
)

func invalid(format string, args ...any) error {
	return &problem{status: http.StatusBadRequest, Code: "invalid", Message: fmt.Sprintf(format, args...)}
}

func conflict(format string, args ...any) error {
	return &problem{status: http.StatusConflict, Code: "conflict", Message: fmt.Sprintf(format, args...)}
}

func unsupported(what string) error {
	return &problem{status: http.StatusNotImplemented, Code: "unsupported", Message: "this server has no " + what}
}

// nameBase adds to a truncation the offset from which the stream can be read.
func nameBase(err error, stream streambed.StreamID) error {
	truncated, ok := errors.AsType[*streambed.TruncatedError](err)
	if !ok {
		return err
	}
	return &problem{
		status: http.StatusGone, Code: "truncated", Message: err.Error(),
		Base: truncated.Base, BaseOffset: formatOffset(streambed.Cursor{Stream: stream, Offset: truncated.Base}),
	}
}

func has[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

// statusOf returns 0 for an error that is the server's.
func statusOf(err error) (status int, code string) {
	switch {
	case errors.Is(err, errLinkExpired):
		return http.StatusUnauthorized, "link-expired"
	case errors.Is(err, ErrUnauthorized):
		return http.StatusUnauthorized, "unauthorized"
	case errors.Is(err, ErrForbidden):
		return http.StatusForbidden, "forbidden"
	case errors.Is(err, streambed.ErrNotFound):
		return http.StatusNotFound, "not-found"
	case errors.Is(err, streambed.ErrInvalid), has[*streambed.BeyondEndError](err):
		return http.StatusBadRequest, "invalid"
	case errors.Is(err, streambed.ErrForeignCursor):
		return http.StatusGone, "foreign-offset"
	case errors.Is(err, streambed.ErrRolledBack):
		return http.StatusGone, "rolled-back"
	case errors.Is(err, streambed.ErrStreamClosed):
		return http.StatusConflict, "closed"
	case has[*streambed.VersionError](err), has[*streambed.SequenceError](err), has[*streambed.AbortedError](err):
		return http.StatusConflict, "conflict"
	case has[*streambed.LimitError](err):
		return http.StatusRequestEntityTooLarge, "too-large"
	case has[*streambed.NoSpaceError](err):
		return http.StatusInsufficientStorage, "no-space"
	case errors.Is(err, inflight.ErrBusy):
		return http.StatusServiceUnavailable, "busy"
	case errors.Is(err, streambed.ErrStoreClosed):
		return http.StatusServiceUnavailable, "unavailable"
	}
	return 0, ""
}

// explain returns what to tell the client of err. The cause of the server's own failure goes to the log instead.
func (h *Handler) explain(r *http.Request, err error) *problem {
	if cause := context.Cause(r.Context()); errors.Is(cause, errLinkExpired) {
		err = cause
	}
	if p, ok := errors.AsType[*problem](err); ok {
		return p
	}
	if status, code := statusOf(err); status != 0 {
		return &problem{status: status, Code: code, Message: err.Error()}
	}
	if h.serving.Err() != nil {
		return errShutdown
	}
	if errors.Is(r.Context().Err(), context.Canceled) {
		return errClientLeft
	}
	// Not the query, which may have a link or a token.
	h.options.Logger.Error("streambed: an HTTP request failed", "method", r.Method, "path", r.URL.Path, "error", err)
	return &problem{status: http.StatusInternalServerError, Code: "internal", Message: "the request failed; the server's log says why"}
}

func (h *Handler) refuse(w http.ResponseWriter, r *http.Request, err error) {
	p := h.explain(r, err)
	if p.status == http.StatusUnauthorized {
		w.Header().Set("WWW-Authenticate", "Bearer")
	} else if errors.Is(err, inflight.ErrBusy) {
		w.Header().Set("Retry-After", "1")
	}
	w.Header().Set("Content-Type", jsonType)
	w.WriteHeader(p.status)
	_, _ = w.Write(append(p.json(), '\n')) // If the client has gone there is nobody to tell.
}

func (p *problem) json() []byte {
	text, _ := json.Marshal(p) // Strings and numbers cannot fail.
	return text
}
