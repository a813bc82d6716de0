package postgres

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
	"github.com/streambed/streambed/internal/core"
)

// backend is the store as package core uses it, with methods that are not for users.
type backend struct{ *Store }

func (s backend) Write(ctx context.Context, id streambed.StreamID, op core.Operation) error {
	st := s.streams.Get(id)
	defer st.Release()
	return s.await(st, &call{ctx: ctx, op: op})
}

func (s backend) Read(ctx context.Context, id streambed.StreamID, f core.ReadFunc) error {
	st := s.streams.Get(id)
	defer st.Release()
	return s.newReader(st, f)(ctx)
}

func (s backend) Watch(ctx context.Context, id streambed.StreamID, f core.ReadFunc, next func() (goOn, again bool)) error {
	st := s.streams.Get(id)
	defer st.Release()
	defer s.followed.add(st)()
	return st.Watch(ctx, s.open, &s.tails, s.newReader(st, f), next)
}

// newReader returns a function that runs f on the watermark. Only its first call asks the server whether that is behind.
func (s *Store) newReader(st *stream, f core.ReadFunc) core.Observe {
	view, ask := &poolView{store: s}, true
	return func(ctx context.Context) error {
		view.ctx = ctx
		var damage error
		for base := int64(-1); ; ask = true {
			if ask {
				ask = false
				if err := s.await(st, &call{ctx: ctx}); err != nil {
					return err
				}
			}
			v := st.Snapshot()
			switch {
			case v == nil:
				// A batch that failed empties the watermark too, so only the server can say that the stream is gone.
				continue
			case v.Base == base:
				return damage
			}
			// Records can be missing because a reclaim or a delete overtook the snapshot. The next one tells.
			damage, base = s.retry(ctx, func() error { return f(view, v) }), v.Base
			core.Recycle(v)
			if damage == nil || !core.IsCorrupt(damage) {
				return damage
			}
		}
	}
}

func (s backend) List(ctx context.Context, f func(index.View) error) error {
	return s.transact(ctx, oneSnapshot, func(x *session) error {
		refusal := f(x.view(ctx))
		if errors.Is(refusal, errDatabase) {
			return refusal
		}
		return cmp.Or(x.confirm(ctx, streambed.StreamID{}), refusal)
	})
}

// transact runs f in a transaction, again after each outage.
func (s *Store) transact(ctx context.Context, how string, f func(*session) error) error {
	return s.retry(ctx, func() error {
		return s.with(ctx, func(x *session) error {
			x.begin(how)
			return f(x)
		})
	})
}

func (s backend) Survey(ctx context.Context, _ streambed.StreamID, f func(index.View) error) error {
	return s.transact(ctx, oneSnapshot, func(x *session) error { return f(x.view(ctx)) })
}

func (s backend) Set(ctx context.Context, key, value []byte) error {
	return s.transact(ctx, readCommitted, func(x *session) error {
		x.apply([]index.Write{{Key: key, Value: value}})
		return x.commit(ctx)
	})
}

// Scrub leaves the files to the server: see docs/postgres.md.
func (backend) Scrub(context.Context) (bool, error) { return false, nil }

// Room leaves the disk to the server. When that is full, calls wait.
func (backend) Room(time.Time, []streambed.Entry) error { return nil }

// Verify reads the whole store as of one moment, while it serves, and returns the damage that it finds.
//
// It checks every stream's segments, digests, offsets and stages, and every name.
// The error is for a check that could not be finished.
func (s *Store) Verify(ctx context.Context) (found []*streambed.CorruptError, _ error) {
	err := backend{s}.Survey(ctx, streambed.StreamID{}, func(view index.View) (err error) {
		found, err = index.Verify(view)
		return err
	})
	return found, err
}

// Tidy does now the merging, reclaiming, trimming and expiring that the background pass has
// due. Programs need not call it; it is for tests.
func (s *Store) Tidy(ctx context.Context) error {
	s.compactor.Settle(ctx)
	return s.ended(ctx)
}

// leaseWork keeps processes from doing the same merge. It only saves work, so it need not be durable.
func (s *Store) leaseWork(ctx context.Context, due index.Due) (leased bool, _ error) {
	err := s.retry(ctx, func() error {
		return s.with(ctx, func(x *session) error {
			x.queue("select set_config('synchronous_commit', 'off', true), @.claim($1, $2, $3)", due.ID[:], index.CompactionKey(due), s.writer.id[:]).into(nil, &leased)
			return x.flush(ctx)
		})
	})
	return leased, err
}
