package channel

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// Owners knows what has become of streams' owners. Package provider asks Temporal.
type Owners interface {
	// Find returns a stream as its owner now stands, or [streambed.ErrNotFound]. A name with no Run means the newest.
	Find(ctx context.Context, name streambed.Name) (streambed.Info, error)
	// Watch sees to it that an owned stream is closed when its owner is, until stop is called.
	Watch(stream streambed.StreamID) (_ context.Context, stop func())
}

// A Decoder undoes [Callback.Encode]. [Owners] may be one.
type Decoder interface {
	DecodeCallback(ctx context.Context, a Address, encoded Payload) (string, error)
}

// A Hub is one process's use of the channels in a store. It is safe for concurrent
// use, and holds nothing but while a call is under way.
type Hub struct {
	store  protocol.Store
	owners Owners

	mu    sync.Mutex
	feeds map[feedKey]*feed
}

// NewHub returns a hub on a store. With nil owners it goes by the store alone.
func NewHub(store protocol.Store, owners Owners) *Hub {
	if owners == nil {
		owners = storedOwners{store}
	}
	return &Hub{store: store, owners: owners, feeds: map[feedKey]*feed{}}
}

func (h *Hub) decode(ctx context.Context, log *streambed.Info, encoded *Payload) (string, error) {
	decoder, ok := h.owners.(Decoder)
	if !ok {
		return "", errors.New("streambed: this process has no codec")
	}
	return decoder.DecodeCallback(ctx, AddressOf(log), *encoded)
}

type storedOwners struct{ store streambed.Store }

func (o storedOwners) Find(ctx context.Context, name streambed.Name) (streambed.Info, error) {
	return o.store.Lookup(ctx, name)
}

func (storedOwners) Watch(streambed.StreamID) (context.Context, func()) {
	return context.Background(), func() {}
}

// open returns a channel's log, which it makes if there is none.
func (h *Hub) open(ctx context.Context, a *Address) (streambed.Info, error) {
	log, err := h.store.Lookup(ctx, a.Log())
	switch {
	case err == nil && log.Closed != "" && a.Linked():
		return h.reopen(ctx, a, log)
	case !errors.Is(err, streambed.ErrNotFound):
		return log, err
	case !a.Linked():
		return h.store.Create(ctx, a.Log(), streambed.CreateOptions{Policy: streambed.Policy{MaxRecords: maxRetained}, Expiry: streambed.Expiry{Idle: idleLife}})
	}
	if err := h.link(ctx, a); err != nil {
		return log, err
	}
	return h.store.Create(ctx, a.Log(), streambed.CreateOptions{Policy: streambed.Policy{MaxRecords: maxRetainedLinked}, Cluster: a.Cluster})
}

// reopen is for a log that closed with its owner, which a reset may have brought back.
func (h *Hub) reopen(ctx context.Context, a *Address, log streambed.Info) (streambed.Info, error) {
	owner, err := h.owners.Find(ctx, a.ownerStream())
	if err == nil && owner.Closed != "" {
		err = fmt.Errorf("%w: the owner of %s has closed", streambed.ErrNotFound, log.Name)
	}
	if err == nil {
		err = h.store.Reconcile(ctx, log.ID, log.Generation, "")
	}
	log.Closed = ""
	return log, err
}

// use runs f on a channel's log, and again on a new one if that has expired meanwhile.
func (h *Hub) use(ctx context.Context, a *Address, f func(log *streambed.Info) error) error {
	if err := a.Validate(); err != nil {
		return err
	}
	log, err := h.open(ctx, a)
	for err == nil {
		used := log.ID
		failure := f(&log)
		if !errors.Is(failure, streambed.ErrNotFound) || a.Linked() {
			return failure
		}
		// If the log is still there, what is missing is something else, such as the stream that it tells of.
		if log, err = h.open(ctx, a); err == nil && log.ID == used {
			return failure
		}
	}
	return err
}

// look returns a channel's log as it now stands, or [streambed.ErrNotFound] if nothing has touched the channel.
func (h *Hub) look(ctx context.Context, a *Address) (streambed.Info, error) {
	if err := a.Validate(); err != nil {
		return streambed.Info{}, err
	}
	if err := h.refresh(ctx, a, nil); err != nil {
		return streambed.Info{}, err
	}
	return h.store.Lookup(ctx, a.Log())
}

// latest returns a log's latest notification, or nil if it has none.
func (h *Hub) latest(ctx context.Context, a *Address, log streambed.StreamID) (*Notification, error) {
	page, err := h.store.Read(ctx, streambed.ReadRequest{Stream: log, Start: streambed.Last(1)})
	if err != nil {
		return nil, err
	}
	return a.last(&page)
}
