package postgres

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
	"github.com/streambed/streambed/internal/core"
)

// lookupUnconfirmed reads a name that may not be durable. The stream that it leads to is shown only once it is.
func (s *Store) lookupUnconfirmed(ctx context.Context, name streambed.Name) (id streambed.StreamID, _ error) {
	err := s.retry(ctx, func() (err error) {
		id, err = index.Lookup(&poolView{ctx: ctx, store: s}, name)
		return err
	})
	return id, err
}

func (s backend) Lookup(ctx context.Context, name streambed.Name) (streambed.StreamID, error) {
	if id, err := s.lookupUnconfirmed(ctx, name); !errors.Is(err, streambed.ErrNotFound) {
		return id, err
	}
	return core.List(ctx, s, func(names index.View) (streambed.StreamID, error) { return index.Lookup(names, name) })
}

func (s backend) Create(ctx context.Context, name streambed.Name, options streambed.CreateOptions) (streambed.StreamID, error) {
	// Most calls find the stream there, and need no lock.
	id, err := s.lookupUnconfirmed(ctx, name)
	if err == nil {
		err = s.Write(ctx, id, func(st *index.Stream, tx *index.Tx) error {
			if st.Head.Name != name {
				return streambed.ErrNotFound
			}
			return st.Recreate(tx, options)
		})
	}
	for c := (creation{name: name, options: options}); isAbsent(err); id = c.id {
		if err = s.transact(ctx, readCommitted, func(x *session) error { return c.try(ctx, x) }); err == nil && c.to != "" {
			// Whoever describes it next then knows that it is durable.
			defer s.streams.Get(c.id).Release()
			s.invalidate(c.id, c.to.newest())
			s.announce(c.id, c.to)
			s.compactor.Wake()
		}
	}
	return id, err
}

// isAbsent reports whether err says that a name is free.
func isAbsent(err error) bool {
	return errors.Is(err, streambed.ErrNotFound) && !errors.Is(err, streambed.ErrErased)
}

// A creation makes or adopts a stream as another process would, outside the stream's queue of calls.
type creation struct {
	name    streambed.Name
	options streambed.CreateOptions
	change
	// made are the ids of earlier tries, which may have landed.
	made []streambed.StreamID
}

func (c *creation) try(ctx context.Context, x *session) error {
	view := x.view(ctx)
	x.queue("select pg_advisory_xact_lock($1)", x.lock(lockName+c.name.ID))
	id, op, err := core.Resolve(view, c.name, c.options)
	if err != nil {
		return err
	}
	c.change = change{id: id}
	tx := &index.Tx{View: view, Now: x.now(), Epoch: x.epoch}
	var refusal error
	if op == nil {
		c.made = append(c.made, id)
		index.Create(tx, id, c.name, c.options)
		x.queue("insert into @.streams (stream, stamp) values ($1, '')", id[:])
	} else if row, err := x.readStreamRow(ctx, id, true); err != nil || row.version == "" {
		// Deleted since the name was read.
		return cmp.Or(err, x.refuseIfNamed(ctx, c.name, id))
	} else if c.from = row.version; !slices.Contains(c.made, id) {
		state, err := loadState(view, id)
		if err != nil {
			return err
		}
		refusal = op(state, tx)
	}
	if c.writes = tx.Writes; len(c.writes) > 0 {
		c.to = newWriter().next(c.from)
		x.swap(new([]bool), &c.change)
	}
	return cmp.Or(x.commit(ctx), refusal)
}

// refuseIfNamed returns [streambed.ErrNotFound] for a stream with no row, unless its name still leads to it.
func (x *session) refuseIfNamed(ctx context.Context, name streambed.Name, id streambed.StreamID) error {
	if again, _, err := core.Resolve(x.view(ctx), name, streambed.CreateOptions{}); err != nil || again != id {
		return cmp.Or(err, streambed.ErrNotFound)
	}
	return &streambed.CorruptError{Stream: id, Cause: errors.New("it has a name and no row")}
}

func (s backend) DeleteIf(ctx context.Context, id streambed.StreamID, due func(*index.Head) bool) error {
	st := s.streams.Get(id)
	defer st.Release()
	if err := s.await(st, &call{ctx: ctx, deletes: due}); !core.IsCorrupt(err) {
		return err
	}
	err := s.transact(ctx, readCommitted, func(x *session) error {
		x.queue("delete from @.streams where stream = $1", id[:])
		tx := &index.Tx{View: x.view(ctx)}
		if err := index.Purge(tx, id); err != nil {
			return err
		}
		x.apply(tx.Writes)
		x.barrier(id)
		return x.commit(ctx)
	})
	s.invalidate(id, "")
	s.announce(id, "")
	return err
}
