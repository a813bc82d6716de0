package engine

import (
	"context"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
	"github.com/streambed/streambed/internal/move"
)

// rawKeys is a stopped store's keys and values.
type rawKeys struct{ store *Store }

// OpenKeys is for 'streambed migrate', and other programs have no need of it. It opens
// dir as [Open] does, but runs no background work, and admits a store that is being moved.
func OpenKeys(dir string, options Options) (move.Keys, error) {
	s, err := open(dir, options, func(*Store) error { return nil })
	if err != nil {
		return nil, err
	}
	return &rawKeys{s}, nil
}

// View runs f on the keys.
func (k *rawKeys) View(ctx context.Context, f func(index.View) error) error {
	return backend{k.store}.Survey(ctx, streambed.StreamID{}, f)
}

// Apply makes writes atomically and durably.
func (k *rawKeys) Apply(ctx context.Context, writes []index.Write) error {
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
func (k *rawKeys) Mark(ctx context.Context, mark []byte) error {
	return k.apply(ctx, []index.Write{{Key: index.MoveKey(), Value: mark}})
}

func (k *rawKeys) apply(ctx context.Context, writes []index.Write) error {
	return k.store.longRunning(ctx, func(ctx context.Context) error { return k.store.applyRaw(ctx, writes) })
}

func (s backend) Set(ctx context.Context, key, value []byte) error {
	return (&rawKeys{s.Store}).apply(ctx, []index.Write{{Key: key, Value: value}})
}

// applyRaw makes writes that no stream in memory knows of. It is called inside the gate.
func (s *Store) applyRaw(ctx context.Context, writes []index.Write) error {
	if len(writes) == 0 {
		return nil
	}
	none := s.streams.Get(streambed.StreamID{})
	defer none.Release()
	return s.commits.wait(ctx, s.commits.add(&index.Tx{Writes: writes}, none, nil, nil))
}

func (k *rawKeys) String() string { return k.store.dir }

// Close releases the directory.
func (k *rawKeys) Close() error { return k.store.Close() }
