package reply

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/web/chat"
)

const (
	// heartbeat is how often a response gets a comment, so that no proxy takes it for dead.
	heartbeat = 15 * time.Second
	// A client that takes longer than stall over pieceBytes is dropped.
	stall      = 30 * time.Second
	pieceBytes = 64 << 10
)

// A Response is written to a client that may stall. Its first error is kept, and stops the rest.
type Response struct {
	w       http.ResponseWriter
	control *http.ResponseController
	err     error
	// extended is when the deadline was last set.
	extended time.Time
}

func newResponse(w http.ResponseWriter, contentType string) *Response {
	header := w.Header()
	header.Set("Content-Type", contentType)
	header.Set("X-Content-Type-Options", "nosniff")
	// A proxy that compresses the events would hold them back, and so would nginx's buffer.
	header.Set("Cache-Control", "no-cache, no-store, no-transform")
	header.Set("X-Accel-Buffering", "no")
	return &Response{w: w, control: http.NewResponseController(w)}
}

// NewResponse starts a response of server-sent events.
func NewResponse(w http.ResponseWriter) *Response { return newResponse(w, "text/event-stream") }

// WriteJSON makes a value the whole response.
func WriteJSON(w http.ResponseWriter, value any) {
	out := newResponse(w, "application/json")
	out.write(out.encode(value))
}

// Send writes an event.
func (r *Response) Send(event Event) { r.SendData(r.encode(event)) }

// SendData writes an event whose data has no line break.
func (r *Response) SendData(data []byte) {
	r.write(slices.Concat([]byte("data: "), data, []byte("\n\n")))
}

func (r *Response) encode(value any) []byte {
	data, _ := json.Marshal(value) // All of it came from JSON.
	return data
}

func (r *Response) write(data []byte) {
	for len(data) > 0 && r.err == nil {
		// Setting the deadline for every small write would cost more than the write.
		if time.Since(r.extended) > stall/32 {
			r.extended = time.Now()
			_ = r.control.SetWriteDeadline(r.extended.Add(stall)) // A writer that has no deadlines is left to its server's.
		}
		piece := data[:min(len(data), pieceBytes)]
		_, r.err = r.w.Write(piece)
		data = data[len(piece):]
	}
}

func (r *Response) flush() {
	if r.err != nil {
		return
	}
	if r.err = r.control.Flush(); errors.Is(r.err, http.ErrNotSupported) {
		r.err = fmt.Errorf("streaming needs a ResponseWriter that has Flush or Unwrap: %w", r.err)
	}
}

// Refuse answers a request whose conversation cannot be read. The cause goes to the log.
func Refuse(w http.ResponseWriter, r *http.Request, c chat.Conversation, err error) {
	report(r.Context(), c, err)
	if errors.Is(err, streambed.ErrNotFound) {
		http.Error(w, "There is no such conversation.", http.StatusNotFound)
		return
	}
	http.Error(w, interruptedText, http.StatusServiceUnavailable)
}

// report logs a failure, unless the request has ended and so caused it.
func report(ctx context.Context, c chat.Conversation, err error) {
	if ctx.Err() == nil {
		cmp.Or(c.Logger, slog.Default()).Error("streambed: a chat cannot be served", "stream", c.Name.String(), "error", err)
	}
}
