package engine

import (
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
	"github.com/streambed/streambed/protocol"
)

func TestARepeatedCallAboutWorkWritesNothing(t *testing.T) {
	r := newRig(t, vfs.NewMem())
	work := protocol.Work{Producer: "p", Run: "a"}
	begin := func(st *index.Stream, tx *index.Tx) error {
		return second(st.BeginAttempt(tx, &protocol.AttemptRequest{Producer: "p", Attempt: 1, Started: 100, Work: &work}))
	}
	resolve := func(v protocol.Verdict) func(*index.Stream, *index.Tx) error {
		return func(st *index.Stream, tx *index.Tx) error {
			return st.Resolve(tx, []protocol.Verdict{v, {Producer: "unknown", Void: true}})
		}
	}
	for step, op := range []func(*index.Stream, *index.Tx) error{
		begin,
		func(st *index.Stream, tx *index.Tx) error { return st.AddWork(tx, protocol.Work{Producer: "q"}) },
		resolve(protocol.Verdict{Producer: "p", Started: 100}),
		resolve(protocol.Verdict{Producer: "p", Started: 200}),
		resolve(protocol.Verdict{Producer: "p", Outcome: streambed.Failed}),
		resolve(protocol.Verdict{Producer: "p", Void: true}),
	} {
		for _, writes := range []bool{true, false} {
			r.ok(backend{r.Store}.Write(r.ctx, r.stream, func(st *index.Stream, tx *index.Tx) error {
				err := op(st, tx)
				require.Equal(t, writes, len(tx.Writes) > 0, "step %d", step)
				return err
			}))
		}
	}
}

func TestVerifyFindsDamagedWork(t *testing.T) {
	id := "p\x00\x01" + string(make([]byte, 16))
	for name, key := range map[string]string{"the entry": "d" + id, "its open copy": "e" + id, "its run's index": "fa\x00\x01" + id} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, vfs.NewMem())
			r.ok(r.AddWork(r.ctx, r.stream, protocol.Work{Producer: "p", Run: "a"}))
			require.Empty(t, r.verify())
			r.ok(r.db.Delete(r.key(key), nil))
			require.Len(t, r.verify(), 1)
		})
	}
}
