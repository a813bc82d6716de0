package engine

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
	"github.com/streambed/streambed/protocol"
)

// settle does all the background work, as if the streams had gone cold.
func (r *rig) settle() {
	r.t.Helper()
	for passes := 0; !r.compactor.Pass(r.ctx, time.Now().Add(time.Hour)).IsZero(); passes++ {
		require.Less(r.t, passes, 100, "tidying never ends")
	}
}

// stored counts the stream's keys that start with tag, and their values' bytes.
func (r *rig) stored(tag string) (keys, bytes int) {
	prefix := "s" + string(r.stream[:]) + tag
	r.ok(r.view(streambed.StreamID{}).Scan([]byte(prefix), []byte(prefix+"\xff"), index.Ascending, func(_, value []byte) (bool, error) {
		keys, bytes = keys+1, bytes+len(value)
		return true, nil
	}))
	return keys, bytes
}

func (r *rig) digests() (all []uint64) {
	for end := r.info().End; int64(len(all)) <= end; {
		digests, err := r.Digests(r.ctx, r.stream, int64(len(all)))
		r.ok(err)
		all = append(all, digests...)
	}
	return all
}

func TestMergingChangesOnlyTheSize(t *testing.T) {
	const count = 600
	r := newRig(t, vfs.NewMem())
	write := func() {
		for i := range int64(count) {
			r.ok(r.put(fmt.Sprint(i%2), 1, i/2, fmt.Sprintf(`{"token":"word %d"}`, i)))
		}
	}
	write()
	records, digests := r.all(), r.digests()
	_, loose := r.stored("s")
	r.settle()
	segments, merged := r.stored("s")
	require.Equal(t, 1, segments)
	require.Less(t, merged, loose/5)
	for range 2 {
		write()
		require.ErrorAs(t, r.put("0", 1, 7, "other"), new(*streambed.ConflictError))
		require.Equal(t, records, r.all())
		require.Equal(t, digests, r.digests())
		r.reopen()
	}
}

func TestTheBackgroundPassResumesAfterReopen(t *testing.T) {
	r := newRig(t, vfs.NewMem())
	r.ok(r.put("p", 1, 0, "a"))
	r.ok(r.Truncate(r.ctx, r.stream, 1))
	r.reopen()
	require.Eventually(t, func() bool {
		segments, _ := r.stored("s")
		return segments == 0
	}, 20*time.Second, 10*time.Millisecond)
}

// attempts writes one record, too large to merge, as each attempt in [from, to).
func (r *rig) attempts(from, to int64) {
	for attempt := from; attempt < to; attempt++ {
		r.ok(r.put("p", attempt, 0, strings.Repeat("x", 10<<10)))
	}
}

func TestReclaimFreesAllButPins(t *testing.T) {
	r := newRig(t, vfs.NewMem())
	pinned := func(from int64) ([]streambed.Record, error) {
		return r.records(streambed.ReadRequest{Start: streambed.At(from), Pinned: true, Limit: 1})
	}
	r.attempts(1, 4)
	r.ok(r.commit(streambed.Task{ID: "t", Run: "r"}, protocol.Effects{Watch: &protocol.Watch{Readers: []protocol.RunReader{{Start: streambed.End()}}}}))
	r.attempts(4, 6)
	seen := r.look(protocol.LookRequest{Run: "r"}).At
	r.ok(r.commit(streambed.Task{ID: "u", Run: "r", Started: 1}, protocol.Effects{Watch: &protocol.Watch{Readers: []protocol.RunReader{{Placed: true}}, Seen: seen, Floor: 3}}))
	r.attempts(6, 11)
	shown, err := pinned(3)
	r.ok(err)
	r.ok(r.Truncate(r.ctx, r.stream, 9))

	r.settle()
	segments, _ := r.stored("s")
	require.Equal(t, 7, segments, "a live watch pins all from its floor on")
	require.ErrorAs(t, second(pinned(2)), new(*streambed.TruncatedError))

	r.ok(r.commit(streambed.Task{ID: "v", Run: "r", Started: 2}, protocol.Effects{EndsRun: true}))
	r.settle()
	r.reopen()
	segments, _ = r.stored("s")
	notices, _ := r.stored("n")
	require.Equal(t, []int{3, 4}, []int{segments, notices})
	replayed, err := pinned(3)
	require.Equal(t, &streambed.TruncatedError{Offset: seen.Offset, Base: 9}, err)
	require.Equal(t, shown[:5], replayed, "with the notice at the edge")

	lost := r.look(protocol.LookRequest{Run: "reset", Seen: seen, Reading: true}).Lost
	require.Equal(t, protocol.Range{From: 5, To: 9}, lost)

	r.ok(r.Delete(r.ctx, r.stream))
	keys, _ := r.stored("")
	require.Zero(t, keys)
}

// overtaken reads from the beginning with a snapshot that is older than change.
func (r *rig) overtaken(change func()) (page streambed.Page, err error) {
	err = backend{r.Store}.Read(r.ctx, r.stream, func(v index.View, snapshot *index.Snapshot) (err error) {
		if change != nil {
			change()
			change = nil
		}
		page, err = index.NewReader(&streambed.ReadRequest{}).Next(v, snapshot)
		return err
	})
	return page, err
}

func TestAReadSurvivesBeingOvertaken(t *testing.T) {
	r := newRig(t, vfs.NewMem())
	r.attempts(1, 2)
	for i := range int64(70) {
		r.ok(r.put("p", 2+i/10, i%10, "a"))
	}
	records := r.all()
	page, err := r.overtaken(func() {
		r.ok(r.put("q", 1, 0, "later"))
		r.settle()
	})
	r.ok(err)
	require.Equal(t, records, page.Records, "by a merge")

	page, err = r.overtaken(func() {
		r.ok(r.Truncate(r.ctx, r.stream, 1))
		r.settle()
	})
	r.ok(err)
	records = r.all()
	require.Equal(t, records, page.Records, "by a reclaim")

	page, err = r.overtaken(func() {
		r.ok(r.Truncate(r.ctx, r.stream, 50))
		r.settle()
	})
	r.ok(err)
	require.Equal(t, records, page.Records, "by a reclaim that leaves the segment, and so must leave its notices")

	_, err = r.overtaken(func() { r.ok(r.Delete(r.ctx, r.stream)) })
	require.ErrorIs(t, err, streambed.ErrNotFound)
}

func TestDamageIsNeverServed(t *testing.T) {
	r := newRig(t, vfs.NewMem())
	r.attempts(1, 4)
	key := append([]byte("s"+string(r.stream[:])+"s"), 0, 0, 0, 0, 0, 0, 0, 2)
	for _, damage := range []func() error{
		func() error { return r.db.Set(key, []byte("not a segment at all"), nil) },
		func() error { return r.db.Delete(key, nil) },
	} {
		r.ok(damage())
		var corrupt *streambed.CorruptError
		require.ErrorAs(t, second(r.records(streambed.ReadRequest{})), &corrupt)
		require.True(t, corrupt.From <= 1 && corrupt.To > 1, corrupt)
		r.ok(second(r.records(streambed.ReadRequest{Start: streambed.At(2)})))
	}
}

func TestCompactGivesBackTheSpaceOfTruncatedRecords(t *testing.T) {
	r := newRig(t, vfs.NewMem())
	noise := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // It cannot fail.
	r.ok(r.put("p", 1, 0, string(noise), "kept"))
	r.ok(r.Compact(t.Context()))
	require.Greater(t, r.db.Metrics().Total().TablesSize, int64(len(noise)))
	r.ok(r.Truncate(t.Context(), r.info().ID, 1))
	r.ok(r.Compact(t.Context()))
	require.Less(t, r.db.Metrics().Total().TablesSize, int64(len(noise)/100))
	require.Equal(t, "kept", string(r.all()[0].Body))
}
