// Package formattest is the sample that each store keeps as test data, once for every
// version of its format, to show that what a release stored opens whole in every later one.
package formattest

import (
	"context"
	"flag"
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/channel"
	"github.com/streambed/streambed/protocol"
)

// Asked says that this run of the tests is to write the sample of the current version.
var Asked = flag.Bool("write-format", false, "write the sample of the current format, if it has none")

// A Store is one that can keep a sample.
type Store interface {
	streambed.Store
	Tidy(context.Context) error
	Verify(context.Context) ([]*streambed.CorruptError, error)
}

// Write fills an empty store, and says what it then holds in a new file. It calls
// layer between parts of the work, for a store that keeps old and new writes apart.
func Write(t *testing.T, store Store, textPath string, layer func()) {
	require.NoFileExists(t, textPath, "a sample is never written again")
	s := newSample(t, store)
	s.fillStandalone()
	s.fillNames()
	layer()
	s.fillChannels()
	s.fillReplaced()
	s.fillChat(layer)
	require.NoError(t, os.WriteFile(textPath, []byte(s.describe()), 0o644))
}

// Check compares a copy of a sample with its text, and then goes on using it.
func Check(t *testing.T, store Store, textPath string) {
	want, err := os.ReadFile(textPath)
	require.NoError(t, err)
	s := newSample(t, store)
	require.Equal(t, string(want), s.describe())
	s.verify()
	s.ok(nil, s.Tidy(s.ctx))
	require.Equal(t, string(want), s.describe(), "after background work")
	s.useStandalone()
	s.useChannels()
	s.useReplaced()
	s.useChat()
	s.ok(nil, s.Tidy(s.ctx))
	s.verify()
}

// A sample's helpers end the test on an error.
type sample struct {
	Store
	hub *channel.Hub
	t   *testing.T
	ctx context.Context
}

func newSample(t *testing.T, store Store) sample {
	return sample{store, channel.NewHub(store, nil), t, t.Context()}
}

func (s sample) ok(_ any, err error) {
	s.t.Helper()
	require.NoError(s.t, err)
}

func (s sample) verify() {
	found, err := s.Verify(s.ctx)
	s.ok(nil, err)
	require.Empty(s.t, found)
}

func (s sample) create(name streambed.Name, options streambed.CreateOptions) streambed.StreamID {
	info, err := s.Create(s.ctx, name, options)
	s.ok(nil, err)
	return info.ID
}

func (s sample) lookup(name streambed.Name) streambed.Info {
	info, err := s.Lookup(s.ctx, name)
	s.ok(nil, err)
	return info
}

// put returns the offset after the entries.
func (s sample) put(id streambed.StreamID, attempt, sequence int64, entries ...streambed.Entry) int64 {
	cursor, err := s.Append(s.ctx, streambed.AppendRequest{Stream: id, Producer: "a/1", Attempt: attempt, Sequence: sequence, Entries: entries})
	s.ok(nil, err)
	return cursor.Offset
}

func (s sample) promote(id streambed.StreamID, task streambed.Task) protocol.Receipt {
	receipt, err := s.Promote(s.ctx, id, task)
	s.ok(nil, err)
	return receipt
}

func (s sample) commit(id streambed.StreamID, task streambed.Task, effects protocol.Effects) {
	s.ok(nil, s.Stage(s.ctx, id, task, effects))
	s.promote(id, task)
}

func (s sample) wake(id streambed.StreamID, run string) streambed.Wake {
	wake, err := s.NextWake(s.ctx, streambed.WakeRequest{Stream: id, Run: run})
	s.ok(nil, err)
	return wake
}

func entry(topic, body string) streambed.Entry {
	return streambed.Entry{Topic: topic, Body: []byte(body)}
}

func task(run string, started int64) streambed.Task {
	return streambed.Task{ID: fmt.Sprint(run, started), Run: run, Started: started, Token: []byte{0, 0xff}}
}

func at(id streambed.StreamID, offset int64) streambed.Cursor {
	return streambed.Cursor{Stream: id, Offset: offset}
}

func workflow(id string) streambed.Name {
	return streambed.Name{Owner: streambed.OwnerWorkflow, Namespace: "default", ID: id, Run: "a"}
}
