package reply

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/web/chat"
)

const (
	// maxBodyBytes bounds a request, in which both protocols send the whole conversation.
	maxBodyBytes = 16 << 20
	// maxTurnBytes leaves room, below the 2 MiB that Temporal allows an update's argument, for a codec's overhead.
	maxTurnBytes = 1536 << 10
	// bodyTime is how long a client may take to send its request.
	bodyTime = 2 * time.Minute
)

// ReadRequest reads a request's body, and has parse find the turn in it. If that fails, it answers the request and returns why.
func ReadRequest(w http.ResponseWriter, r *http.Request, parse func(body []byte) (chat.Turn, error)) error {
	status, err := readRequest(w, r, parse)
	if err != nil {
		http.Error(w, err.Error(), status)
	}
	return err
}

func readRequest(w http.ResponseWriter, r *http.Request, parse func(body []byte) (chat.Turn, error)) (status int, _ error) {
	// A browser lets a page of any origin post a form or plain text, but asks first about JSON.
	if mediaType, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type")); mediaType != "application/json" {
		return http.StatusUnsupportedMediaType, errors.New("the request's Content-Type must be application/json")
	}
	body, err := readBody(w, r)
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return http.StatusRequestEntityTooLarge, fmt.Errorf("the request is over %d MiB; send fewer of the earlier messages", maxBodyBytes>>20)
	} else if err != nil {
		return http.StatusBadRequest, errors.New("the request's body was cut short")
	}
	turn, err := parse(body)
	if err == nil {
		err = streambed.ValidateName("chat's id", turn.ChatID)
	}
	if err != nil {
		return http.StatusBadRequest, err
	}
	if encoded, _ := json.Marshal(turn); len(encoded) > maxTurnBytes { // All of it came from JSON.
		return http.StatusRequestEntityTooLarge, fmt.Errorf("the message is over %d KiB; upload large files, and attach their URLs", maxTurnBytes>>10)
	}
	return 0, nil
}

func readBody(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	if r.ContentLength > maxBodyBytes {
		return nil, &http.MaxBytesError{Limit: maxBodyBytes}
	}
	// A writer that has no deadlines is left to its server's, and a server with a ReadTimeout keeps that.
	if server, ok := r.Context().Value(http.ServerContextKey).(*http.Server); ok && server.ReadTimeout == 0 {
		control := http.NewResponseController(w)
		_ = control.SetReadDeadline(time.Now().Add(bodyTime))
		defer func() { _ = control.SetReadDeadline(time.Time{}) }()
	}
	return io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
}

// DiscardBody reads a request's body, within the same limits, and drops it.
func DiscardBody(w http.ResponseWriter, r *http.Request) {
	_, _ = readBody(w, r) // If the client has gone, the request's context says so.
}
