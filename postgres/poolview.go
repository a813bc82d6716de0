package postgres

import (
	"context"

	"github.com/streambed/streambed/index"
)

// A poolView takes a connection for each call, and holds none between them.
type poolView struct {
	ctx   context.Context
	store *Store
	// check, if set, queues a question to go with each call, and returns a function for the answer.
	check func(*session) (answer func() error)
	// scanning is the connection of a scan, which a visit must not wait for a second of.
	scanning *session
}

func (v *poolView) with(f func(sessionView) error) error {
	if v.scanning != nil {
		return f(v.scanning.view(v.ctx))
	}
	return v.store.with(v.ctx, func(x *session) error {
		v.scanning = x
		defer func() { v.scanning = nil }()
		if v.check == nil {
			return f(x.view(v.ctx))
		}
		x.queue(oneSnapshot)
		answer := v.check(x)
		if err := f(x.view(v.ctx)); err != nil {
			return err
		}
		return answer()
	})
}

func (v *poolView) Get(key []byte) (value []byte, _ error) {
	err := v.with(func(view sessionView) (err error) {
		value, err = view.Get(key)
		return err
	})
	return value, err
}

func (v *poolView) Scan(lo, hi []byte, order index.Order, visit func(key, value []byte) (bool, error)) error {
	return v.with(func(view sessionView) error { return view.Scan(lo, hi, order, visit) })
}

// Fork implements [index.Forker].
func (v *poolView) Fork(read func(index.View)) bool {
	forked := &poolView{ctx: v.ctx, store: v.store}
	return v.store.spawn(func() { read(forked) })
}
