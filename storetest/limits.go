package storetest

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

func sized(bodyBytes int) streambed.Entry {
	return streambed.Entry{Body: bytes.Repeat([]byte{'x'}, bodyBytes)}
}

func requireOneOver(t *testing.T, err error, limit int) {
	t.Helper()
	refusal := as[*streambed.LimitError](t, err)
	require.Equal(t, limit, refusal.Limit)
	require.Equal(t, limit+1, refusal.Size)
	require.NotEmpty(t, refusal.What)
}

// batchLimit checks one limit on both an append and a task. The batch has size n in the limit's unit.
func batchLimit(name string, limit int, batch func(n int) []streambed.Entry) check {
	return check{name, func(t *testing.T, f *fixture) {
		over := batch(limit + 1)
		requireOneOver(t, second(f.try("p", 1, 0, over...)), limit)
		requireOneOver(t, f.Stage(f.ctx, f.id, task("r", 1), protocol.Effects{Entries: over}), limit)
		require.Zero(t, f.info().End)
		require.Empty(t, f.info().Stages)
		require.Zero(t, f.producer("p"))

		most := batch(limit)
		f.ok(second(f.try("p", 1, 0, most...)))
		f.commit(task("r", 1), protocol.Effects{Entries: most})
		count := int64(len(most))
		require.Equal(t, 2*count, f.info().End)
		for _, end := range []int64{count, 2 * count} {
			page, err := f.Read(f.ctx, streambed.ReadRequest{Stream: f.id, Start: streambed.At(end - 1), Limit: 1})
			f.ok(err)
			require.Len(t, page.Records, 1)
			got, want := page.Records[0], most[count-1]
			require.True(t, bytes.Equal(want.Body, got.Body) && want.Metadata == got.Metadata, "the last entry reads back whole")
		}
	}}
}

var limitChecks = []check{
	batchLimit("RecordBytes", streambed.MaxRecordBytes, func(n int) []streambed.Entry {
		return []streambed.Entry{sized(1), sized(n)}
	}),
	batchLimit("MetadataBytes", streambed.MaxMetadataBytes, func(n int) []streambed.Entry {
		return []streambed.Entry{sized(1), {Metadata: streambed.Metadata(sized(n).Body)}}
	}),
	batchLimit("TopicBytes", streambed.MaxNameBytes, func(n int) []streambed.Entry {
		return []streambed.Entry{sized(1), {Topic: strings.Repeat("t", n)}}
	}),
	batchLimit("BatchBytes", streambed.MaxBatchBytes, func(n int) []streambed.Entry {
		full := slices.Repeat([]streambed.Entry{sized(streambed.MaxRecordBytes)}, n/streambed.MaxRecordBytes)
		return append(full, sized(n%streambed.MaxRecordBytes))
	}),
	batchLimit("BatchMetadataBytes", streambed.MaxBatchBytes, func(n int) []streambed.Entry {
		most := streambed.Metadata(sized(streambed.MaxMetadataBytes).Body)
		return append(slices.Repeat([]streambed.Entry{{Metadata: most}}, n/len(most)), streambed.Entry{Metadata: most[:n%len(most)]})
	}),
	batchLimit("BatchRecords", streambed.MaxBatchRecords, func(n int) []streambed.Entry {
		return make([]streambed.Entry, n)
	}),
	{"IDBytes", func(t *testing.T, f *fixture) {
		most := strings.Repeat("i", streambed.MaxIDBytes)
		for _, name := range []streambed.Name{
			{ID: most + "i"}, {Namespace: most + "i", ID: "a"}, workflow("a", most+"i"),
			{Owner: streambed.OwnerWorkflowActivity, ID: "a", Activity: most + "i"},
		} {
			requireOneOver(t, second(f.Create(f.ctx, name, streambed.CreateOptions{})), streambed.MaxIDBytes)
			requireOneOver(t, second(f.Lookup(f.ctx, name)), streambed.MaxIDBytes)
		}
		require.Len(t, f.list(streambed.ListRequest{}), 1)
		name := streambed.Name{Owner: streambed.OwnerWorkflow, Namespace: most, ID: most, Run: most}
		f.id = f.create(name).ID
		requireOneOver(t, f.refusal(most+"i", 1, 0, "a"), streambed.MaxIDBytes)
		f.put(most, 1, 0, "a")
		f.reopen()
		require.Equal(t, name, f.info().Name)
		require.Equal(t, streambed.ProducerInfo{Attempt: 1, Next: 1}, f.producer(most))
	}},
	{"TaskIDBytes", func(t *testing.T, f *fixture) {
		most := strings.Repeat("i", streambed.MaxIDBytes)
		for _, err := range []error{
			f.Stage(f.ctx, f.id, streambed.Task{ID: most + "i", Run: "r"}, publish("a")),
			f.Stage(f.ctx, f.id, streambed.Task{ID: "t", Run: most + "i"}, publish("a")),
			f.tryBegin("r", retryOf(most+"i")),
			f.tryBegin("r", resetOf("q", streambed.Task{ID: most + "i"})),
		} {
			requireOneOver(t, err, streambed.MaxIDBytes)
		}
		require.Empty(t, f.info().Stages)
		f.commit(streambed.Task{ID: most, Run: most}, publish("a"))
		f.begin("r", resetOf(most, streambed.Task{ID: most}))
		require.Equal(t, []int64{1}, f.replacedFrom())
	}},
	{"FilterTopicBytes", func(t *testing.T, f *fixture) {
		calls := func(topic string) []error {
			req := streambed.ReadRequest{Stream: f.id, Topics: []string{topic}}
			return []error{
				second(f.Read(f.ctx, req)),
				f.Stage(f.ctx, f.id, task("r", 1), protocol.Effects{Watch: watching(protocol.RunReader{Topics: req.Topics})}),
				f.Stage(f.ctx, f.id, task("r", 2), protocol.Effects{Carry: []protocol.Carried{{Topic: topic}}}),
			}
		}
		most := strings.Repeat("t", streambed.MaxNameBytes)
		for _, err := range append(calls(most+"t"), f.followError(streambed.ReadRequest{Stream: f.id, Topics: []string{most + "t"}})) {
			requireOneOver(t, err, streambed.MaxNameBytes)
		}
		require.Empty(t, f.info().Stages)
		require.Equal(t, make([]error, 3), calls(most))
	}},
}
