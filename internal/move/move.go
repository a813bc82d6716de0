// Package move copies a stopped store to another, key by key, and then retires the original.
//
// At no moment can both be opened. The target is marked before it has a key, and the
// source once the copy is verified; only then does the target lose its mark. Up to
// there the source is untouched, and may even be used again between tries, because
// a try does not resume from a position: it compares the two and mends what differs.
package move

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
)

// ErrOccupied refuses a target that holds anything but an earlier try at the same store.
var ErrOccupied = errors.New("streambed: the target is not empty")

// Keys is a stopped store, which nothing else can change.
type Keys interface {
	View(context.Context, func(index.View) error) error
	Apply(context.Context, []index.Write) error
	// Mark sets the value of [index.MoveKey], or removes it if that is nil.
	Mark(context.Context, []byte) error
	Close() error
	// String says where the store is, for people, and holds no secret.
	String() string
}

// A Side is the source or the target.
type Side struct {
	Keys
	// Local says that many small reads are cheap.
	Local bool
}

// A Move is one try. Its counts may be read while it runs.
type Move struct {
	From, To Side
	// Store is set by Run.
	Store streambed.StoreID

	// Bytes is what this pass has seen of the source, and Written what has been copied.
	Bytes, Written atomic.Int64
	Verifying      atomic.Bool
}

func (s Side) identify(ctx context.Context) (id streambed.StoreID, m *mark, _ error) {
	err := s.View(ctx, func(view index.View) (err error) {
		var data []byte
		data, m, err = identify(view)
		id = streambed.StoreID(data)
		return err
	})
	return id, m, err
}

// Run moves the store, or finishes an earlier try. If the source is damaged it stays where it is.
func (m *Move) Run(ctx context.Context) error {
	id, left, err := m.From.identify(ctx)
	if err != nil {
		return err
	}
	targetID, arriving, err := m.To.identify(ctx)
	if err != nil {
		return err
	}
	m.Store = id
	switch retired := left != nil && left.To != ""; {
	case retired && arriving != nil && arriving.To == "" && arriving.Move == left.Move:
		return m.To.Mark(ctx, nil)
	case retired && arriving == nil && targetID == id && left.To == m.To.String():
		return nil
	case left != nil:
		return fmt.Errorf("%s: %w", m.From, left.err())
	case id == "":
		return fmt.Errorf("%w: %s holds no store", streambed.ErrInvalid, m.From)
	}
	if err := m.admit(ctx, arriving); err != nil {
		return err
	}
	move := rand.Text()
	for _, step := range []func() error{
		func() error { return m.To.Mark(ctx, (&mark{Move: move, Store: id, From: m.From.String()}).bytes()) },
		func() error { return m.compare(ctx, m.write) },
		func() error { return m.verify(ctx) },
		func() error { return m.From.Mark(ctx, (&mark{Move: move, Store: id, To: m.To.String()}).bytes()) },
		func() error { return m.To.Mark(ctx, nil) },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// admit takes a target that has at most an identity, or that is an unfinished copy of this store.
func (m *Move) admit(ctx context.Context, arriving *mark) error {
	if arriving != nil && arriving.To == "" && arriving.Store == m.Store {
		return nil
	}
	return m.To.View(ctx, func(view index.View) error {
		return view.Scan(nil, lastKey, index.Ascending, func(key, _ []byte) (bool, error) {
			if string(key) == string(index.IdentityKey()) {
				return true, nil
			}
			return false, fmt.Errorf("%w: %s holds a store, or one that has moved; name a new place", ErrOccupied, m.To)
		})
	})
}

func (m *Move) write(ctx context.Context, writes []index.Write) error {
	err := m.To.Apply(ctx, writes)
	for i := 0; i < len(writes) && err == nil; i++ {
		m.Written.Add(int64(len(writes[i].Key) + len(writes[i].Value)))
	}
	return err
}

// verify reads the copy back, and then checks the streams on whichever side is cheaper, since they are the same.
func (m *Move) verify(ctx context.Context) error {
	m.Verifying.Store(true)
	err := m.compare(ctx, func(_ context.Context, writes []index.Write) error {
		return fmt.Errorf("streambed: the copy in %s differs at the key %.64q; migrate again", m.To, writes[0].Key)
	})
	if err != nil {
		return err
	}
	side := m.To
	if m.From.Local {
		side = m.From
	}
	return side.View(ctx, func(view index.View) error {
		found, err := index.Verify(view)
		if err == nil && len(found) > 0 {
			err = fmt.Errorf("%s was not moved; 'streambed verify' lists its damage: %w", m.From, found[0])
		}
		return err
	})
}
