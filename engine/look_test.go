package engine

import (
	"fmt"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
	"github.com/streambed/streambed/protocol"
)

func (r *rig) look(req protocol.LookRequest) protocol.View {
	r.t.Helper()
	req.Stream = r.stream
	view, err := r.Look(r.ctx, req)
	r.ok(err)
	return view
}

// stopTidying reopens the store with no background work.
func (r *rig) stopTidying() {
	r.ok(r.Close())
	store, err := open("data/streams", Options{FS: r.disk}, (*Store).identify)
	r.ok(err)
	r.Store = store
}

func TestAPlanMadeBeforeALookFreesNothingThatItShowed(t *testing.T) {
	r := newRig(t, vfs.NewMem())
	r.stopTidying()
	r.ok(r.put("p", 1, 0, "a"))
	r.ok(r.Truncate(r.ctx, r.stream, 1))
	var plan *index.Plan
	r.ok(backend{r.Store}.Read(r.ctx, r.stream, func(v index.View, snapshot *index.Snapshot) (err error) {
		plan, err = snapshot.PlanCompaction(v, time.Now())
		return err
	}))

	// A reset run reads the record and closes its reader, so it leaves neither a hold nor a watch.
	view := r.look(protocol.LookRequest{Run: "r", Seen: streambed.Cursor{Stream: r.stream}, Reading: true})
	require.Zero(t, view.Lost)
	r.ok(r.commit(streambed.Task{ID: "t", Run: "r"}, protocol.Effects{Watch: &protocol.Watch{Seen: view.At}}))
	r.ok(backend{r.Store}.Write(r.ctx, r.stream, func(st *index.Stream, tx *index.Tx) error {
		st.Compact(tx, plan)
		return nil
	}))
	r.settle()
	records, err := r.records(streambed.ReadRequest{Start: streambed.At(0), Pinned: true})
	r.ok(err)
	require.Len(t, records, 1)
}

func TestCarriedCursorsStayOutOfTheHeadAndGoWithTheirRuns(t *testing.T) {
	r := newRig(t, vfs.NewMem())
	info, err := r.Create(r.ctx, streambed.Name{Owner: streambed.OwnerWorkflow, ID: "w", Run: "a"}, streambed.CreateOptions{})
	r.ok(err)
	r.stream = info.ID
	carry := make([]protocol.Carried, 5000)
	for i := range carry {
		carry[i] = protocol.Carried{Topic: fmt.Sprint("turn ", i), At: info.Latest}
	}
	for _, run := range []string{"a", "b", "c"} {
		r.ok(r.commit(streambed.Task{ID: run, Run: run}, protocol.Effects{Carry: carry, EndsRun: true}))
	}
	r.ok(r.BeginRun(r.ctx, r.stream, r.info().Generation, "d", nil))
	_, headBytes := r.stored("h")
	require.Less(t, headBytes, 1000)

	// Each run names the cursors of the one before.
	for _, step := range []struct {
		forget string
		kept   int
	}{{"a", 3}, {"b", 2}, {"c", 1}} {
		r.ok(r.Review(r.ctx, r.stream, protocol.Review{Forget: []string{step.forget}}))
		kept, _ := r.stored("a")
		require.Equal(t, step.kept, kept, step.forget)
	}
}

func TestOnlyAStreamThatARunHasReadNotesItsTopics(t *testing.T) {
	r := newRig(t, vfs.NewMem())
	reclaim := func(offset int64) int {
		r.ok(r.put("p", 1, offset, "a"))
		r.ok(r.Truncate(r.ctx, r.stream, offset+1))
		r.settle()
		topics, _ := r.stored("o")
		return topics
	}
	require.Zero(t, reclaim(0))
	r.ok(r.commit(streambed.Task{ID: "t", Run: "r"}, protocol.Effects{Watch: &protocol.Watch{Seen: r.info().Latest, Floor: 1}}))
	require.Equal(t, 1, reclaim(1))
}
