package storetest

import (
	"crypto/rand"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

func (f *fixture) inspect() streambed.Inspection {
	f.t.Helper()
	in, err := f.Inspect(f.ctx, streambed.InspectRequest{Stream: f.id, Contents: true})
	f.ok(err)
	return in
}

func inspected(id string, attempt, next int64) streambed.InspectedProducer {
	return streambed.InspectedProducer{ID: id, ProducerInfo: streambed.ProducerInfo{Attempt: attempt, Next: next}}
}

var inspectChecks = []check{
	{"AnEmptyStream", func(t *testing.T, f *fixture) {
		require.Equal(t, streambed.Inspection{Info: f.info()}, f.inspect())
		f.ok(f.Delete(f.ctx, f.id))
		require.ErrorIs(t, second(f.Inspect(f.ctx, streambed.InspectRequest{Stream: f.id})), streambed.ErrNotFound)
	}},
	{"ProducersAndTopics", func(t *testing.T, f *fixture) {
		f.put("q", 1, 0, "z:a")
		f.put("q", 2, 0, "b")
		f.commit(task("r", 1), publish("y:c"))
		f.put("q", 2, 1, "d")
		f.put("p", 1, 0, "x:e z:f x:g")
		f.stage(task("r", 2), publish("unsettled:h"))
		records := f.records(streambed.ReadRequest{})
		f.andReopened(func() {
			in := f.inspect()
			require.Equal(t, f.info(), in.Info)
			require.WithinDuration(t, records[len(records)-1].Time, in.Newest, 0)
			require.Equal(t, []streambed.InspectedProducer{inspected("p", 1, 3), inspected("q", 2, 2)}, in.Producers)
			require.Equal(t, []string{"output", "x", "y", "z"}, in.Contents.Topics)
			require.False(t, in.MoreProducers || in.MorePins || in.Contents.MoreTopics)

			brief, err := f.Inspect(f.ctx, streambed.InspectRequest{Stream: f.id})
			f.ok(err)
			in.Contents = streambed.Contents{}
			require.Equal(t, in, brief)
		})
	}},
	{"PinnedRecordsTakeSpace", func(t *testing.T, f *fixture) {
		// It does not compress, and fills a segment by itself.
		body := make([]byte, streambed.MaxPageBytes)
		_, _ = rand.Read(body)
		f.watch(1, protocol.RunReader{})
		f.ok(second(f.try("p", 1, 0, streambed.Entry{Topic: "old", Body: body}, streambed.Entry{Topic: "new", Body: body})))
		f.ok(f.Truncate(f.ctx, f.id, 1))
		f.andReopened(func() {
			contents := f.inspect().Contents
			require.Equal(t, []string{"new"}, contents.Topics)
			require.InEpsilon(t, 2*len(body), contents.StoredBytes, 0.01)
			require.InEpsilon(t, len(body), contents.TruncatedBytes, 0.01)
		})
	}},
	{"Pins", func(t *testing.T, f *fixture) {
		pins := func(want ...streambed.Pin) {
			t.Helper()
			f.andReopened(func() { require.Equal(t, want, f.inspect().Pins) })
		}
		f.put("p", 1, 0, "a")
		f.watch(1, protocol.RunReader{Start: streambed.End()})
		pins(streambed.Pin{Run: "r", From: 1, To: 1, Live: true})
		f.put("p", 1, 1, "b c")
		f.commit(task("r", 2), seeing(f.look(promoted)))
		f.put("p", 1, 3, "d")
		pins(streambed.Pin{Run: "r", From: 1, To: 3, Live: true})
		f.commit(task("r", 3), protocol.Effects{EndsRun: true})
		pins(streambed.Pin{Run: "r", From: 1, To: 3})
		f.watch(4, protocol.RunReader{ID: 1, Start: streambed.End()})
		pins(streambed.Pin{Run: "r", From: 1, To: 3, Live: true})
		f.commit(task("s", 1), protocol.Effects{Watch: watching(protocol.RunReader{Start: streambed.At(2)})})
		pins(streambed.Pin{Run: "s", From: 2, To: 2, Live: true}, streambed.Pin{Run: "r", From: 1, To: 3})
		// It was shown nothing, so it needs nothing.
		f.commit(task("s", 2), protocol.Effects{EndsRun: true})
		pins(streambed.Pin{Run: "r", From: 1, To: 3})
	}},
	{"ListsAreBounded", func(t *testing.T, f *fixture) {
		name := func(i int) string { return fmt.Sprintf("n%04d", i) }
		var writers errgroup.Group
		writers.SetLimit(64)
		for i := 1; i <= streambed.MaxInspected; i++ {
			writers.Go(func() error { return f.refusal(name(i), 1, 0, name(i)+":a") })
		}
		f.ok(writers.Wait())
		in := f.inspect()
		require.False(t, in.MoreProducers || in.Contents.MoreTopics)

		f.put(name(0), 1, 0, name(0)+":a")
		f.andReopened(func() {
			in := f.inspect()
			require.True(t, in.MoreProducers && in.Contents.MoreTopics)
			require.Len(t, in.Contents.Topics, streambed.MaxInspected)
			require.Len(t, in.Producers, streambed.MaxInspected)
			for i, producer := range in.Producers {
				require.Equal(t, inspected(name(i), 1, 1), producer)
			}
		})
	}},
}
