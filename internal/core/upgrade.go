package core

import (
	"context"
	"errors"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
	"github.com/streambed/streambed/internal/flow"
)

// upgradeLoop tries upgrade until it has succeeded.
func (c *Compactor) upgradeLoop(ctx context.Context) {
	for c.report(ctx, streambed.StreamID{}, c.upgrade(ctx)) && flow.Pause(ctx, firstBackoff, nil) == nil {
	}
}

// upgrade lists for compaction the streams of format 1 that are due an index of topics. If it is cut short it begins again.
func (c *Compactor) upgrade(ctx context.Context) error {
	searched, err := List(ctx, c.Backend, func(v index.View) ([]byte, error) { return v.Get(index.SearchedKey()) })
	if searched != nil || err != nil {
		return err
	}
	var req streambed.ListRequest
	for {
		var page []index.Listed
		ids, err := List(ctx, c.Backend, func(v index.View) (_ []streambed.StreamID, err error) {
			if page, err = index.List(v, req); err != nil {
				return nil, err
			}
			return index.Unlisted(v, page)
		})
		if err != nil {
			return err
		} else if len(page) == 0 {
			break
		}
		for _, id := range ids {
			if err := c.Backend.Write(ctx, id, (*index.Stream).Reschedule); err != nil && !errors.Is(err, streambed.ErrNotFound) && !IsCorrupt(err) {
				return err
			}
		}
		req.After = &page[len(page)-1].Name
	}
	// A store with no stream is left empty, since an older one may yet be moved into it.
	if req.After == nil {
		return nil
	}
	return c.Backend.Set(ctx, index.SearchedKey(), []byte{1})
}
