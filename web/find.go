package web

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/streambed/streambed"
)

// find returns the stream that the call names.
func (c *call) find(ctx context.Context) (streambed.Info, error) {
	switch {
	case c.name.Owner == streambed.OwnerNone:
		return c.findStandalone(ctx)
	case c.options.Provider != nil:
		return c.options.Provider.Find(ctx, c.name)
	}
	return c.findOwned(ctx)
}

// findStandalone does not wait for the store to notice that a fixed time has passed.
func (c *call) findStandalone(ctx context.Context) (streambed.Info, error) {
	info, err := c.store.Lookup(ctx, c.name)
	if at := info.Expiry.At; err != nil || at.IsZero() || at.After(time.Now()) {
		return info, err
	}
	if err := c.store.Delete(ctx, info.ID); err != nil {
		return streambed.Info{}, err
	}
	return streambed.Info{}, notFound(c.name)
}

func notFound(name streambed.Name) error { return fmt.Errorf("%w: %s", streambed.ErrNotFound, name) }

// findOwned goes by the store alone: the newest stream of that name, or the one that has the run.
func (c *call) findOwned(ctx context.Context) (streambed.Info, error) {
	found, err := c.store.Lookup(ctx, c.name)
	if !errors.Is(err, streambed.ErrNotFound) && (err != nil || c.name.Run != "") {
		return found, err
	}
	after := c.name
	after.Run = ""
	for {
		infos, err := c.store.List(ctx, streambed.ListRequest{Prefix: &c.name, After: &after, Limit: 64})
		if err != nil {
			return streambed.Info{}, err
		}
		more := len(infos) > 0
		for _, info := range infos {
			if more = info.Name.ID == c.name.ID && info.Name.Activity == c.name.Activity; !more {
				break
			}
			if meant, err := c.means(ctx, &info); err != nil {
				return streambed.Info{}, err
			} else if meant && !info.Created.Before(found.Created) {
				found = info
			}
			after = info.Name
		}
		if !more && found.ID == (streambed.StreamID{}) {
			return found, notFound(c.name)
		} else if !more {
			return found, nil
		}
	}
}

// means reports whether the call's run, if it names one, is of this stream's chain.
func (c *call) means(ctx context.Context, info *streambed.Info) (bool, error) {
	if info.Created.IsZero() {
		// It is listed as damaged. Passing over it could serve an older stream in its place.
		_, err := c.store.Describe(ctx, info.ID)
		return false, err
	}
	if c.name.Run == "" || c.name.Run == info.Run {
		return true, nil
	}
	runs, err := c.store.Runs(ctx, info.ID, c.name.Run, 1)
	return len(runs) > 0 && runs[0].ID == c.name.Run, err
}

// await finds a stream whose owner may be about to start, for as long as a long poll lasts.
// It asks again and again: making a stream for the owner to adopt would let any reader fill the store.
func (c *call) await(ctx context.Context) (streambed.Info, error) {
	delays := backoff.NewExponentialBackOff()
	delays.InitialInterval, delays.MaxInterval = 20*time.Millisecond, time.Second
	return backoff.Retry(ctx, func() (streambed.Info, error) {
		info, err := c.find(ctx)
		if err != nil && !errors.Is(err, streambed.ErrNotFound) {
			err = backoff.Permanent(err)
		}
		return info, err
	}, backoff.WithBackOff(delays), backoff.WithMaxElapsedTime(c.options.LongPollTimeout))
}

// describe answers HEAD.
func (c *call) describe(ctx context.Context) error {
	info, err := c.find(ctx)
	if err == nil {
		setInfo(c.w.Header(), &info)
	}
	return err
}
