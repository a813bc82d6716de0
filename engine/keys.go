package engine

import (
	"context"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
)

// Keys is a stopped store's raw keys and values, which 'streambed migrate' copies. Other programs have no need of it.
type Keys struct{ store *Store }

// OpenKeys opens dir as [Open] does, but runs no background work, and admits a store that is being moved.
func OpenKeys(dir string, options Options) (*Keys, error) {
	s, err := open(dir, options, func(*Store) error { return nil })
	if err != nil {
		return nil, err
	}
	return &Keys{s}, nil
}

// View runs f on the keys.
func (k *Keys) View(ctx context.Context, f func(index.View) error) error {
	return backend{k.store}.Survey(ctx, streambed.StreamID{}, f)
}

// Apply makes writes atomically and durably.
func (k *Keys) Apply(ctx context.Context, writes []index.Write) error {
	s := k.store
	sizes := make([]streambed.Entry, len(writes))
	for i := range writes {
		sizes[i].Body = writes[i].Value
	}
	if full := s.space.take(time.Now(), sizes); full != nil {
		return full
	}
	return k.apply(ctx, writes)
}

// Mark sets the value of [index.MoveKey] durably, or removes it if that is nil.
func (k *Keys) Mark(ctx context.Context, mark []byte) error {
	return k.apply(ctx, []index.Write{{Key: index.MoveKey(), Value: mark}})
}

func (k *Keys) apply(ctx context.Context, writes []index.Write) error {
	s := k.store
	return s.lengthy(ctx, func(ctx context.Context) error {
		none := s.streams.Get(streambed.StreamID{})
		defer none.Release()
		return s.commits.wait(ctx, s.commits.add(&index.Tx{Writes: writes}, update{stream: none, deleted: true}))
	})
}

// Close releases the directory.
func (k *Keys) Close() error { return k.store.Close() }
