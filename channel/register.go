package channel

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"
	"unicode/utf8"

	"golang.org/x/net/http/httpguts"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/flow"
	"github.com/streambed/streambed/protocol"
)

// MaxCallbackBytes bounds a callback's URL and headers together.
const MaxCallbackBytes = 8 << 10

const callbackPrefix = "callback-"

// A Callback is where to post a channel's notifications.
type Callback struct {
	URL string
	// Header goes with each. Like the URL's query, it is never described or logged.
	Header http.Header
	// RequestID makes the registration safe to repeat: the first with this id stands. If empty, each is new.
	RequestID string
	// Encode, if set, is applied to the URL and the headers before they are stored.
	// Only a hub whose owners are a [Decoder] that can undo it makes the callback.
	Encode func(text string) (Payload, error)
}

// A destination is the secret part of a callback, as it is kept.
type destination struct {
	URL    string      `json:"url,omitempty"`
	Header http.Header `json:"header,omitempty"`
	// Encoded takes the place of the other fields, and holds their JSON.
	Encoded *Payload `json:"encoded,omitempty"`
}

// A callback is the part that may be shown, and its progress.
type callback struct {
	URL string `json:"url,omitempty"`
	// EncodedURL takes the place of URL if the destination is encoded.
	EncodedURL *Payload `json:"encodedUrl,omitempty"`
	// Made tells this registration from an earlier one with the same id.
	Made string `json:"made"`
	Told int64  `json:"told,omitempty"`
	// Claim is unique to the post that is in flight, if any.
	Claim       string `json:"claim,omitempty"`
	Failures    int    `json:"failures,omitempty"`
	LastFailure string `json:"lastFailure,omitempty"`
}

func (c *Callback) listener() (protocol.Listener, error) {
	size, header := len(c.URL), http.Header{}
	for name, values := range c.Header {
		for _, value := range values {
			if size += len(name) + len(value); !httpguts.ValidHeaderFieldName(name) {
				return protocol.Listener{}, fmt.Errorf("%w: a callback's header has a name that HTTP does not allow", streambed.ErrInvalid)
			} else if !httpguts.ValidHeaderFieldValue(value) || !utf8.ValidString(value) {
				return protocol.Listener{}, fmt.Errorf("%w: the callback's header %.40q has a value that HTTP does not allow, or that is not UTF-8", streambed.ErrInvalid, name)
			}
			header.Add(name, value)
		}
	}
	if size > MaxCallbackBytes {
		return protocol.Listener{}, &streambed.LimitError{What: "callback bytes", Size: size, Limit: MaxCallbackBytes}
	}
	u, err := parseURL(c.URL)
	if err != nil {
		return protocol.Listener{}, err
	}
	if !utf8.ValidString(c.URL) {
		return protocol.Listener{}, fmt.Errorf("%w: a callback's URL is not UTF-8; percent-encode it", streambed.ErrInvalid)
	}
	state, to := callback{URL: public(u), Made: rand.Text()}, destination{URL: c.URL, Header: header}
	if c.Encode != nil {
		shown, shownErr := c.Encode(state.URL)
		secret, secretErr := c.Encode(string(encode(to)))
		if err := cmp.Or(shownErr, secretErr); err != nil {
			return protocol.Listener{}, fmt.Errorf("streambed: encoding a callback: %w", err)
		}
		state, to = callback{EncodedURL: &shown, Made: state.Made}, destination{Encoded: &secret}
	}
	id := sha256.Sum256([]byte(cmp.Or(c.RequestID, rand.Text())))
	return protocol.Listener{
		ID: fmt.Sprintf("%s%x", callbackPrefix, id[:12]), Callback: true,
		Data: encode(state), Secret: encode(to),
	}, nil
}

// Register adds a callback, and returns its id and the channel's log.
// It is called by a process that runs [Hub.CallBack] on that log and allows its destination.
func (h *Hub) Register(ctx context.Context, a Address, c Callback) (id string, log streambed.StreamID, err error) {
	listener, err := c.listener()
	if err == nil {
		err = h.use(ctx, &a, func(info *streambed.Info) error {
			log = info.ID
			return h.add(ctx, info, listener)
		})
	}
	if err != nil {
		return "", log, err
	}
	return listener.ID, log, nil
}

// Unregister removes a callback, if it is there. A post that is in flight may still arrive.
func (h *Hub) Unregister(ctx context.Context, a Address, id string) error {
	if err := a.Validate(); err != nil {
		return err
	}
	if !strings.HasPrefix(id, callbackPrefix) {
		return fmt.Errorf("%w: %.80q is not the id of a callback; a workflow unsubscribes itself", streambed.ErrInvalid, id)
	}
	log, err := h.store.Lookup(ctx, a.Log())
	if err != nil {
		return flow.Ignore(err, streambed.ErrNotFound)
	}
	return h.remove(ctx, log.ID, id)
}
