package web

import (
	"context"
	"errors"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/catalog"
	"github.com/streambed/streambed/internal/flow"
)

// A read with reuse=follow goes from one stream of a workflow id to the next. Each of its readers still keeps to
// one stream. Where that closes, or the next begins, it has a last batch, and the read is opened again from there.

// locate is findFor for such a read. It returns errEarly while the id has no further stream.
func (c *call) locate(ctx context.Context, q readQuery) (catalog.Step, error) {
	succession, err := c.successionFor(ctx, q)
	if err != nil {
		return catalog.Step{}, err
	}
	step, err := succession.Locate(ctx, q.start)
	if errors.Is(err, catalog.ErrCaughtUp) {
		return step, errEarly
	} else if err != nil {
		return step, err
	}
	// The request names the id, and may be allowed only some of its streams.
	if err := c.mayRead(step.Stream.Name); err != nil {
		return step, err
	}
	if c.options.Provider != nil && step.Stream.Closed == "" {
		// This puts every task that Temporal has accepted into the stream, and closes it if its workflow has closed.
		byRun := *c
		byRun.name = step.Stream.Name
		_, err = byRun.findFor(ctx, q)
	}
	return step, flow.Ignore(err, streambed.ErrNotFound)
}

// successionFor finds the stream that the request names, as for any read, unless a cursor says where the reader is.
func (c *call) successionFor(ctx context.Context, q readQuery) (*catalog.Succession, error) {
	name := c.name
	if q.start.Cursor.IsZero() {
		named, err := c.findFor(ctx, q)
		if name.Run != "" {
			name.Run = named.Name.Run
		} else {
			// The store may have outlasted the Histories.
			err = flow.Ignore(err, streambed.ErrNotFound)
		}
		if err != nil {
			return nil, err
		}
	} else if c.succession != nil {
		return c.succession, nil
	}
	c.succession = catalog.NewSuccession(c.store, name)
	return c.succession, nil
}

// handOver returns the reader's last batch, which has these notices and leaves it at a cursor.
func (r *reader) handOver(at streambed.Cursor, notices ...streambed.Record) *batch {
	body, shown := r.view.render(notices)
	return r.view.complete(batch{next: position{Cursor: at}, more: true, last: true, body: body, shown: shown})
}

// keptOpen returns a batch that does not tell the reader's client of a close, if it follows reuse.
func (r *reader) keptOpen(b *batch) *batch {
	if !r.followsReuse || b.closed == "" {
		return b
	}
	open := *b
	open.closed, open.more, open.last = "", true, true
	return r.view.complete(open)
}
