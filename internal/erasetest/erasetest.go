// Package erasetest writes secrets to a store, and searches files for them.
package erasetest

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// Secrets are random, so that no compression can hide them from a search.
type Secrets struct {
	// Text is for names and topics, which are compressed only by repeats. Body is for records.
	Text string
	Body []byte
}

// New returns secrets that are nowhere yet.
func New() Secrets { return Secrets{Text: rand.Text(), Body: Noise(24)} }

// Noise returns bytes that do not compress.
func Noise(size int) []byte {
	noise := make([]byte, size)
	_, _ = rand.Read(noise) // It cannot fail.
	return noise
}

// Entry returns an entry of at least this size, which has both secrets.
func (s Secrets) Entry(size int) streambed.Entry {
	return streambed.Entry{Topic: s.Text, Body: append(append(Noise(size/2), s.Body...), Noise(size/2)...)}
}

// Workflow is the request that erases what [Secrets.Fill] writes.
func (s Secrets) Workflow() streambed.EraseRequest {
	return streambed.EraseRequest{Owner: streambed.OwnerWorkflow, Namespace: "default", ID: s.Text}
}

// Fill gives a workflow, whose id is a secret, all that one can have: an earlier chain that was plainly deleted,
// a closed one, and an open one that was adopted and has pinned records, a stage, a channel and an activity's stream.
// It calls between after each of these, and returns the open stream.
func (s Secrets) Fill(t testing.TB, store protocol.Store, bodyBytes int, between func()) streambed.StreamID {
	t.Helper()
	ctx := t.Context()
	fill := func(name streambed.Name) streambed.StreamID {
		name.Namespace, name.ID = "default", s.Text
		info, err := store.Create(ctx, name, streambed.CreateOptions{})
		require.NoError(t, err)
		// Enough of them that large ones get a file of their own.
		for i := range int64(6) {
			_, err = store.Append(ctx, streambed.AppendRequest{Stream: info.ID, Producer: s.Text + name.Run, Attempt: 1, Sequence: i, Entries: []streambed.Entry{s.Entry(bodyBytes)}})
			require.NoError(t, err)
		}
		between()
		return info.ID
	}
	require.NoError(t, store.Delete(ctx, fill(streambed.Name{Owner: streambed.OwnerWorkflow, Run: "deleted"})))
	require.NoError(t, store.CloseStream(ctx, fill(streambed.Name{Owner: streambed.OwnerWorkflow, Run: "closed"}), streambed.Completed))
	fill(streambed.Name{Owner: streambed.OwnerWorkflow})
	open := fill(streambed.Name{Owner: streambed.OwnerWorkflow, Run: "open"})
	fill(streambed.Name{Owner: streambed.OwnerWorkflow, Run: "open", Channel: s.Text})
	fill(streambed.Name{Owner: streambed.OwnerWorkflowActivity, Run: "open", Activity: s.Text})

	reads := streambed.Task{ID: "reads", Run: "open", Started: 3}
	require.NoError(t, store.Stage(ctx, open, reads, protocol.Effects{Watch: &protocol.Watch{Readers: []protocol.RunReader{{Topics: []string{s.Text}}}}}))
	_, err := store.Promote(ctx, open, reads)
	require.NoError(t, err)
	require.NoError(t, store.Truncate(ctx, open, 3))
	require.NoError(t, store.Stage(ctx, open, streambed.Task{ID: "unsettled", Run: "open", Started: 7}, protocol.Effects{Entries: []streambed.Entry{s.Entry(bodyBytes)}}))
	between()
	return open
}

// In returns the files under dir that have a secret. One that goes during the search has none.
func (s Secrets) In(t testing.TB, disk vfs.FS, dir string) (paths []string) {
	t.Helper()
	names, err := disk.List(dir)
	if !errors.Is(err, fs.ErrNotExist) {
		require.NoError(t, err)
	}
	for _, name := range names {
		path := disk.PathJoin(dir, name)
		if info, err := disk.Stat(path); err == nil && info.IsDir() {
			paths = append(paths, s.In(t, disk, path)...)
			continue
		}
		file, err := disk.Open(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		require.NoError(t, err)
		data, err := io.ReadAll(file)
		require.NoError(t, errors.Join(err, file.Close()))
		// A table leaves out the start that a key shares with the one before.
		if bytes.Contains(data, []byte(s.Text[10:])) || bytes.Contains(data, s.Body) {
			paths = append(paths, path)
		}
	}
	return paths
}
