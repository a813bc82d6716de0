package engine

import (
	"fmt"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
)

// Merged segments are decompressed ahead, into buffers that a reader with Reuse uses again and any other must not.
func TestCatchingUpOnMergedSegments(t *testing.T) {
	t.Parallel()
	const records, batch = 100_000, 100
	ctx := t.Context()
	store, err := Open("store", Options{FS: vfs.NewMem()})
	require.NoError(t, err)
	defer func() { require.NoError(t, store.Close()) }()
	info, err := store.Create(ctx, streambed.Name{ID: "tokens"}, streambed.CreateOptions{})
	require.NoError(t, err)
	var want []string
	for p := streambed.NewProducer(store, info.ID, streambed.ProducerOptions{}); len(want) < records; {
		entries := make([]streambed.Entry, batch)
		for i := range entries {
			entries[i].Body = fmt.Append(nil, "the token at ", len(want))
			want = append(want, string(entries[i].Body))
		}
		_, err := p.Append(ctx, entries...)
		require.NoError(t, err)
	}
	require.NoError(t, store.CloseStream(ctx, info.ID, streambed.Completed))
	require.NoError(t, store.Compact(ctx))

	for _, reuse := range []bool{false, true} {
		var got []string
		var kept []streambed.Record
		take := func() {
			for _, r := range kept {
				got = append(got, string(r.Body))
			}
			kept = kept[:0]
		}
		for page, err := range store.Follow(ctx, streambed.ReadRequest{Stream: info.ID, Reuse: reuse}) {
			require.NoError(t, err)
			kept = append(kept, page.Records...)
			if reuse {
				take()
			}
		}
		take()
		require.Equal(t, want, got, "Reuse: %v", reuse)
	}
}
