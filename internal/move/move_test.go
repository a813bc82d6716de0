package move_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/engine"
	"github.com/streambed/streambed/index"
	"github.com/streambed/streambed/internal/move"
)

var errInterrupted = errors.New("interrupted")

// A disk holds the stores "from" and "to".
type disk struct {
	*testing.T
	options engine.Options
	// left counts the writes until one is interrupted. With garbles, the target loses a key of each.
	left    int
	garbles bool
}

func newDisk(t *testing.T) *disk {
	d := &disk{T: t, options: engine.Options{FS: vfs.NewMem()}, left: -1}
	d.add("from", "s", 9)
	return d
}

func (d *disk) use(dir string, f func(*engine.Store)) error {
	store, err := engine.Open(dir, d.options)
	if err != nil {
		return err
	}
	f(store)
	return store.Close()
}

// add makes a stream of so many mebibytes.
func (d *disk) add(dir, name string, size int) {
	require.NoError(d, d.use(dir, func(store *engine.Store) {
		entries := make([]streambed.Entry, size)
		for i := range entries {
			entries[i].Body = make([]byte, 1<<20)
			_, _ = rand.Read(entries[i].Body)
		}
		_, err := store.Create(d.Context(), streambed.Name{ID: name}, streambed.CreateOptions{Entries: entries})
		require.NoError(d, err)
	}))
}

func (d *disk) describe(dir string) (text string, err error) {
	err = d.use(dir, func(store *engine.Store) {
		infos, err := store.List(d.Context(), streambed.ListRequest{})
		found, verifyErr := store.Verify(d.Context())
		require.NoError(d, errors.Join(err, verifyErr))
		text = fmt.Sprint(store.ID(), infos, found)
	})
	return text, err
}

type faulty struct {
	move.Keys
	*disk
}

func (f faulty) write(do func() error) error {
	if f.left--; f.left == -1 {
		return errInterrupted
	}
	return do()
}

func (f faulty) Apply(ctx context.Context, writes []index.Write) error {
	if f.garbles {
		writes = writes[1:]
	}
	return f.write(func() error { return f.Keys.Apply(ctx, writes) })
}

func (f faulty) Mark(ctx context.Context, mark []byte) error {
	return f.write(func() error { return f.Keys.Mark(ctx, mark) })
}

func (d *disk) move(from, to string) (written int64, _ error) {
	side := func(dir string) move.Side {
		keys, err := engine.OpenKeys(dir, d.options)
		require.NoError(d, err)
		return move.Side{Keys: faulty{keys, d}}
	}
	m := &move.Move{From: side(from), To: side(to)}
	err := errors.Join(m.Run(d.Context()), m.From.Close(), m.To.Close())
	return m.Written.Load(), err
}

func TestInterruptedAtEachWrite(t *testing.T) {
	for at := 1; ; at++ {
		d := newDisk(t)
		want, err := d.describe("from")
		require.NoError(t, err)
		d.left = at
		first, err := d.move("from", "to")
		if err == nil {
			require.Greater(t, at, 4, "the copy has several chunks")
			return
		}
		require.ErrorIs(t, err, errInterrupted)
		_, err = d.describe("to")
		require.ErrorIs(t, err, move.ErrUnfinished)

		for range 2 {
			rest, err := d.move("from", "to")
			require.NoError(t, err)
			require.Less(t, first+rest, int64(10<<20), "nothing is copied twice")
		}
		got, err := d.describe("to")
		require.NoError(t, err)
		require.Equal(t, want, got)
		_, err = d.describe("from")
		require.ErrorIs(t, err, move.ErrLeft)
	}
}

func TestTheSourceMayBeUsedBetweenTries(t *testing.T) {
	d := newDisk(t)
	d.left = 3
	_, err := d.move("from", "to")
	require.ErrorIs(t, err, errInterrupted)
	require.NoError(t, d.use("from", func(store *engine.Store) {
		info, err := store.Lookup(t.Context(), streambed.Name{ID: "s"})
		require.NoError(t, errors.Join(err, store.Delete(t.Context(), info.ID)))
	}))
	d.add("from", "later", 1)
	want, err := d.describe("from")
	require.NoError(t, err)
	_, err = d.move("from", "to")
	require.NoError(t, err)
	got, err := d.describe("to")
	require.NoError(t, err)
	require.Equal(t, want, got)
}

func TestRefusalsLeaveTheSourceAlone(t *testing.T) {
	d := newDisk(t)
	d.add("occupied", "theirs", 0)
	_, err := d.move("from", "occupied")
	require.ErrorIs(t, err, move.ErrOccupied)

	d.garbles = true
	_, err = d.move("from", "to")
	require.ErrorContains(t, err, "differs")
	d.garbles = false
	_, err = d.move("to", "further")
	require.ErrorIs(t, err, move.ErrUnfinished)
	_, err = d.move("occupied", "to")
	require.ErrorIs(t, err, move.ErrOccupied)

	keys, err := engine.OpenKeys("occupied", d.options)
	require.NoError(t, err)
	require.NoError(t, errors.Join(keys.Apply(t.Context(), []index.Write{{Key: index.OwnKeys().Lo, End: index.OwnKeys().Hi}}), keys.Close()))
	_, err = d.move("occupied", "elsewhere")
	require.ErrorAs(t, err, new(*streambed.CorruptError))
	require.NoError(t, d.use("occupied", func(*engine.Store) {}))

	_, err = d.move("from", "to")
	require.NoError(t, err)
	_, err = d.move("from", "second")
	require.ErrorIs(t, err, move.ErrLeft)
	_, err = d.move("to", "from")
	require.ErrorIs(t, err, move.ErrOccupied)
}
