package fuzz

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/engine"
)

// A diskRig is a store with one stream and a producer. Its helpers end the test on an error.
type diskRig struct {
	*engine.Store
	t      *testing.T
	stream streambed.StreamID
	next   int64
	// short cuts each body down, since Pebble takes long over a large damaged block.
	short bool
}

func newDiskRig(t *testing.T, options engine.Options) *diskRig {
	store, err := engine.Open(crashDir, options)
	require.NoError(t, err)
	t.Cleanup(func() { _ = store.Close() }) // Some tests break the disk.
	return (&diskRig{Store: store, t: t}).another("stream")
}

func (r *diskRig) another(name string) *diskRig {
	info, err := r.Create(r.t.Context(), streambed.Name{ID: name}, streambed.CreateOptions{})
	require.NoError(r.t, err)
	return &diskRig{Store: r.Store, t: r.t, stream: info.ID, next: info.End}
}

// diskEntries is one record that neither compresses nor is merged.
func diskEntries(sequence int64) []streambed.Entry {
	return []streambed.Entry{{Body: crashNoise[sequence%11*(10<<10):][:10<<10]}}
}

func (r *diskRig) entries(sequence int64) []streambed.Entry {
	entries := diskEntries(sequence)
	if r.short {
		entries[0].Body = entries[0].Body[:200]
	}
	return entries
}

func (r *diskRig) put(sequence int64) error {
	_, err := r.Append(r.t.Context(), streambed.AppendRequest{Stream: r.stream, Producer: "p", Attempt: 1, Sequence: sequence, Entries: r.entries(sequence)})
	if err == nil {
		r.next = max(r.next, sequence+1)
	}
	return err
}

// readFrom checks the records from an offset on, and returns where an error or the end stopped it.
func (r *diskRig) readFrom(offset int64) (int64, error) {
	for page := (streambed.Page{More: true}); page.More; {
		var err error
		if page, err = r.Read(r.t.Context(), streambed.ReadRequest{Stream: r.stream, Start: streambed.At(offset)}); err != nil {
			return offset, err
		}
		for _, record := range page.Records {
			require.Equal(r.t, offset, record.Offset)
			require.Equal(r.t, r.entries(offset)[0].Body, record.Body)
			offset++
		}
	}
	return offset, nil
}

func (r *diskRig) requireWhole(from int64) {
	r.t.Helper()
	end, err := r.readFrom(from)
	require.NoError(r.t, err)
	require.Equal(r.t, r.next, end)
}
