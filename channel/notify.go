package channel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/flow"
)

// Notify durably records the counter, position and metadata of n, and returns how
// many listen. A counter that is not above the latest changes nothing.
func (h *Hub) Notify(ctx context.Context, a Address, n Notification) (listeners int, err error) {
	if _, _, ok := a.source(); ok {
		return 0, fmt.Errorf("%w: only a stream's appends notify a channel whose name starts with %q", streambed.ErrInvalid, streamPrefix)
	}
	if err := n.validate(); err != nil {
		return 0, err
	}
	n.Closed = ""
	err = h.use(ctx, &a, func(log *streambed.Info) error {
		listeners = CountListeners(log)
		return h.write(ctx, log.ID, &n)
	})
	return listeners, err
}

// CountListeners returns how many listen to the channel that has this log, its owner included.
func CountListeners(log *streambed.Info) int {
	if log.Name.Owner != streambed.OwnerNone {
		return log.Listeners + 1
	}
	return log.Listeners
}

func (h *Hub) write(ctx context.Context, log streambed.StreamID, n *Notification) error {
	_, err := h.store.Write(ctx, n.write(log))
	if errors.As(err, new(*streambed.VersionError)) {
		return nil
	}
	return err
}

// PollOptions say what a poll returns.
type PollOptions struct {
	// After keeps the notifications with a higher counter.
	After int64
	// Wait is how long to wait for one, if there is none. When it has passed the result is empty.
	Wait time.Duration
	// Limit, if not 0, bounds how many are returned.
	Limit int
}

// Poll returns retained notifications, oldest first.
func (h *Hub) Poll(ctx context.Context, a Address, options PollOptions) (found []Notification, err error) {
	if min(options.After, int64(options.Wait), int64(options.Limit)) < 0 {
		return nil, fmt.Errorf("%w: the poll options %+v have a negative number", streambed.ErrInvalid, options)
	}
	log, err := h.look(ctx, &a)
	if err == nil {
		found, err = h.retained(ctx, &a, &log, options)
	}
	if err = flow.Ignore(err, streambed.ErrNotFound); err != nil || len(found) > 0 || options.Wait == 0 {
		return found, err
	}
	waiting, cancel := context.WithTimeout(ctx, options.Wait)
	defer cancel()
	err = h.use(ctx, &a, func(log *streambed.Info) error {
		if err := h.store.Touch(ctx, log.ID); err != nil {
			return err
		}
		tap := h.tap(a, log.ID, make(chan struct{}, 1))
		defer tap.close()
		// The end of the wait, or of the owner, leaves it to the log to say what there is.
		if err := tap.await(waiting, options.After); waiting.Err() == nil && flow.Ignore(err, streambed.ErrStreamClosed) != nil {
			return err
		}
		if *log, err = h.store.Describe(ctx, log.ID); err == nil {
			found, err = h.retained(ctx, &a, log, options)
		}
		return err
	})
	return found, err
}

func (h *Hub) retained(ctx context.Context, a *Address, log *streambed.Info, options PollOptions) (found []Notification, _ error) {
	// Counters rise by one at least, which bounds how far back the first can be.
	from := log.End - max(min(counterOf(log)-options.After, log.End-log.Base), 0)
	for req := (streambed.ReadRequest{Stream: log.ID}); from < log.End; {
		req.Start = streambed.At(from).SkipTruncated()
		page, err := h.store.Read(ctx, req)
		if err != nil {
			return nil, err
		}
		for i := range page.Records {
			if page.Records[i].Kind != streambed.Data {
				continue
			}
			if n, err := a.decode(&page.Records[i]); err != nil {
				return nil, err
			} else if n.Counter > options.After {
				found = append(found, *n)
			}
			if len(found) == cmp.Or(options.Limit, maxRetained) {
				return found, nil
			}
		}
		// A flood can truncate all that was there, and what follows is then the oldest.
		if from = page.Next.Offset; len(found) == 0 {
			log.End = page.End
		}
	}
	return found, nil
}
