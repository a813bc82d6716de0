package channel

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
)

// These are in recorded Histories and in stores. They never change.
const (
	batchOfVersion1 = `{"v":1,"n":3,"lineage":"r","nonce":"X","items":[` +
		`{"channel":"c","linked":true,"number":1,"notification":{"namespace":"n","channel":"c","owner":{"kind":"workflow","id":"w","run":"r"},` +
		`"counter":7,"position":"cA==","metadata":{"k":{"metadata":{"encoding":"ZQ=="},"data":"ZA=="}},"closed":"completed"}},` +
		`{"channel":"d","number":2,"refusal":{"what":"listeners","size":1001,"limit":1000}}]}`
	loggedOfVersion1 = `{"v":1,"counter":7,"position":"cA==","metadata":{"k":{"metadata":{"encoding":"ZQ=="},"data":"ZA=="}},"closed":"completed"}`
)

var linked = Address{Namespace: "n", Name: "c", Owner: Execution{streambed.OwnerWorkflow, "w", "r"}}

func TestVersion1(t *testing.T) {
	n := &Notification{"n", "c", linked.Owner, 7, []byte("p"), map[string]Payload{"k": {map[string][]byte{"encoding": []byte("e")}, []byte("d")}}, streambed.Completed}
	batch, err := ParseBatch([]byte(batchOfVersion1))
	require.NoError(t, err)
	require.Equal(t, Batch{1, 3, "r", "X", []Item{{Key{"c", true, 1}, n, nil}, {Key{"d", false, 2}, nil, &Refusal{"listeners", 1001, 1000}}}}, batch)
	require.Equal(t, batchOfVersion1, string(encode(batch)))

	write := n.write(streambed.StreamID{})
	require.Equal(t, []string{loggedOfVersion1, "0000000000000000007"}, []string{string(write.Entries[0].Body), write.Version})
	read, err := linked.decode(&streambed.Record{Entry: write.Entries[0]})
	require.NoError(t, err)
	require.Equal(t, n, read)

	_, err = ParseBatch([]byte(`{"v":2,"n":"other"}`))
	require.ErrorContains(t, err, "upgrade")
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte(batchOfVersion1))
	f.Add([]byte(loggedOfVersion1))
	f.Fuzz(func(t *testing.T, data []byte) {
		batch, err := ParseBatch(data)
		if err != nil || batch.Number == 0 {
			require.Zero(t, batch)
		}
		for _, item := range batch.Items {
			require.True(t, item.Refusal != nil || item.Notification.Counter > 0)
		}
		if n, err := linked.decode(&streambed.Record{Entry: streambed.Entry{Body: data}}); err == nil {
			require.NoError(t, n.validate())
			require.Equal(t, linked.Owner, n.Owner)
		}
	})
}

func FuzzStreamChannelNames(f *testing.F) {
	f.Add("a/b", "%2F")
	f.Add("", "a/b%")
	f.Fuzz(func(t *testing.T, activity, topic string) {
		stream := streambed.Name{Owner: streambed.OwnerWorkflowActivity, ID: "w", Activity: activity, Run: "r"}
		if activity == "" {
			stream.Owner = streambed.OwnerWorkflow
		}
		a := Address{Chain: "r"}
		a.Name, a.Owner = OfStream(stream, "t"+topic)
		source, topics, ok := a.source()
		require.Equal(t, []any{stream, []string{"t" + topic}, true}, []any{source, topics, ok})
	})
}
