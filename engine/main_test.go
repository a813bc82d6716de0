package engine

import (
	"context"
	"log/slog"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/storetest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestConformance(t *testing.T) {
	storetest.Run(t, func(t *testing.T) func() streambed.Store {
		dir := t.TempDir()
		return func() streambed.Store {
			store, err := Open(dir, Options{})
			require.NoError(t, err)
			return store
		}
	})
}

// A rig is a store with one stream in it. Its helpers end the test on an error.
type rig struct {
	*Store
	t      *testing.T
	ctx    context.Context
	disk   vfs.FS
	stream streambed.StreamID
}

func newRig(t *testing.T, disk vfs.FS) *rig {
	r := &rig{t: t, ctx: t.Context()}
	r.start(disk)
	t.Cleanup(func() { _ = r.Close() }) // Some tests break the disk.
	r.stream = r.create("stream")
	return r
}

func (r *rig) ok(err error) {
	r.t.Helper()
	require.NoError(r.t, err)
}

func (r *rig) start(disk vfs.FS) {
	r.t.Helper()
	store, err := Open("data/streams", Options{FS: disk, Logger: slog.New(slog.DiscardHandler)})
	r.ok(err)
	r.Store, r.disk = store, disk
}

func (r *rig) reopen() {
	r.t.Helper()
	r.ok(r.Close())
	r.start(r.disk)
}

func (r *rig) create(name string) streambed.StreamID {
	r.t.Helper()
	info, err := r.Create(r.ctx, streambed.Name{ID: name}, streambed.CreateOptions{})
	r.ok(err)
	return info.ID
}

func (r *rig) info() streambed.Info {
	r.t.Helper()
	info, err := r.Describe(r.ctx, r.stream)
	r.ok(err)
	return info
}

func bodies(list ...string) (entries []streambed.Entry) {
	for _, body := range list {
		entries = append(entries, streambed.Entry{Body: []byte(body)})
	}
	return entries
}

func (r *rig) put(producer string, attempt, sequence int64, list ...string) error {
	_, err := r.Append(r.ctx, streambed.AppendRequest{
		Stream: r.stream, Producer: producer, Attempt: attempt, Sequence: sequence, Entries: bodies(list...),
	})
	return err
}

func (r *rig) commit(task streambed.Task, effects protocol.Effects) error {
	if err := r.Stage(r.ctx, r.stream, task, effects); err != nil {
		return err
	}
	_, err := r.Promote(r.ctx, r.stream, task)
	return err
}

// records reads to the end of the stream, or to an error.
func (r *rig) records(req streambed.ReadRequest) (records []streambed.Record, err error) {
	for req.Stream = r.stream; ; {
		page, err := r.Read(r.ctx, req)
		if records = append(records, page.Records...); err != nil || !page.More {
			return records, err
		}
		req.Start = streambed.After(page.Next)
	}
}

func (r *rig) all() []streambed.Record {
	r.t.Helper()
	records, err := r.records(streambed.ReadRequest{})
	r.ok(err)
	return records
}
