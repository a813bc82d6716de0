package web

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/catalog"
)

// find returns the stream that the call names.
func (c *call) find(ctx context.Context) (streambed.Info, error) { return c.findFor(ctx, readQuery{}) }

// findFor is find for a read, which may not need Temporal to be asked.
func (c *call) findFor(ctx context.Context, q readQuery) (streambed.Info, error) {
	switch {
	case c.name.Owner == streambed.OwnerNone:
		return c.findStandalone(ctx)
	case c.options.Provider != nil:
		return patiently(ctx, c.Handler, func(ctx context.Context) (streambed.Info, error) { return c.findShared(ctx, q) })
	}
	return c.findOwned(ctx)
}

// findStandalone does not wait for the store to notice that a fixed time has passed.
func (c *call) findStandalone(ctx context.Context) (streambed.Info, error) {
	info, err := c.store.Lookup(ctx, c.name)
	if at := info.Expiry.At; err != nil || at.IsZero() || at.After(time.Now()) {
		return info, err
	}
	// Only a request that needs the name frees it, so that reading needs no right to write.
	if c.r.Method == http.MethodPut {
		if err := c.store.Delete(ctx, info.ID); err != nil {
			return streambed.Info{}, err
		}
	}
	return streambed.Info{}, fmt.Errorf("%w: %s", streambed.ErrNotFound, c.name)
}

// findOwned goes by the store alone.
func (c *call) findOwned(ctx context.Context) (streambed.Info, error) {
	return catalog.FindIntact(ctx, c.store, c.name)
}

// describe answers HEAD.
func (c *call) describe(ctx context.Context) error {
	info, err := c.find(ctx)
	if err == nil {
		setInfo(c.w.Header(), &info)
	}
	return err
}
