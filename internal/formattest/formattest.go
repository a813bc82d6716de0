// Package formattest is the sample that each store keeps as test data, once for every
// version of its format, to show that what a release stored opens whole in every later one.
package formattest

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"os"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/channel"
	"github.com/streambed/streambed/protocol"
)

// Asked says that this run of the tests is to write the sample of the current version.
var Asked = flag.Bool("write-format", false, "write the sample of the current format, unless that is released")

// released is the newest version that a release has written. The sample of a later one can still change.
const released = 1

// A Store is one that can keep a sample.
type Store interface {
	protocol.Store
	Tidy(context.Context) error
	Verify(context.Context) ([]*streambed.CorruptError, error)
}

// Remove clears the way for a version's sample, which is at path with its text beside it.
func Remove(t *testing.T, version int, path string) {
	require.Greater(t, version, released, "the sample of a released version is never written again")
	require.NoError(t, errors.Join(os.RemoveAll(path), os.RemoveAll(path+".txt")))
}

// Write fills an empty store, and says what it then holds in a new file. It calls
// layer between parts of the work, for a store that keeps old and new writes apart.
// It calls restart once, for the same store in a new epoch.
func Write(t *testing.T, store Store, textPath string, layer func(), restart func() Store) {
	s := newSample(t, store, math.MaxInt)
	s.fillStandalone()
	s.fillAnonymous()
	s.fillNames()
	s.beginEpochs()
	s = newSample(t, restart(), math.MaxInt)
	s.fillEpochs()
	s.fillIndexed()
	s.fillErased()
	layer()
	s.fillChannels()
	s.fillReplaced()
	s.fillResumed()
	s.fillWorking()
	s.fillCarriedOn()
	s.fillAgent()
	s.fillChat(layer)
	require.NoError(t, os.WriteFile(textPath, []byte(s.describe()), 0o644))
}

// retired matches what a text of version 1 says and no store shows any more: its wakes, whose
// places and pins are checked as the sample is used, and the revision of its subscriptions.
var retired = regexp.MustCompile(`(?m)^(wake|place of reader) .*\n| revision \d+`)

// Check compares a copy of a sample with its text, and then goes on using it. Each call of open returns a new copy.
func Check(t *testing.T, open func() Store, version int, textPath string) {
	want, err := os.ReadFile(textPath)
	require.NoError(t, err)
	if version == 1 {
		want = retired.ReplaceAll(want, nil)
		// No look is answered ahead of a stage, so what stands behind this one needs a copy of its own.
		dropped := newSample(t, open(), version)
		dropped.dropsReset = true
		dropped.useReplaced()
	}
	s := newSample(t, open(), version)
	require.Equal(t, string(want), s.describe())
	s.verify()
	s.ok(nil, s.Tidy(s.ctx))
	require.Equal(t, string(want), s.describe(), "after background work")
	s.useReviews()
	s.useStandalone()
	s.useChannels()
	s.useReplaced()
	s.useChat()
	s.useTimedAttempt()
	if version > 1 {
		s.useAnonymous()
		s.useEpochs()
		s.useIndexed()
		s.useErased()
		s.useResumed()
		s.useWorking()
		s.useCarriedOn()
		s.useAgent()
	}
	s.ok(nil, s.Tidy(s.ctx))
	s.verify()
}

// A sample's helpers end the test on an error.
type sample struct {
	Store
	hub *channel.Hub
	t   *testing.T
	ctx context.Context
	// version is that of the format in which the sample was written.
	version int
	// dropsReset says that a staged reset of version 1 is to be dropped, and not promoted.
	dropsReset bool
}

func newSample(t *testing.T, store Store, version int) sample {
	return sample{store, channel.NewHub(store, nil), t, t.Context(), version, false}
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

func (s sample) begin(id streambed.StreamID, run string, replaces *protocol.Replacement) {
	info, err := s.Describe(s.ctx, id)
	s.ok(nil, err)
	s.ok(nil, s.BeginRun(s.ctx, id, info.Generation, run, replaces))
}

// starts returns, by reader, the offsets at which a look places a run's readers.
func (s sample) starts(id streambed.StreamID, run string, readers ...protocol.RunReader) map[int]int64 {
	view, err := s.Look(s.ctx, protocol.LookRequest{Stream: id, Run: run, Readers: readers})
	s.ok(nil, err)
	starts := map[int]int64{}
	for _, place := range view.Places {
		starts[place.Reader] = place.From.Offset
	}
	return starts
}

func (s sample) status(id streambed.StreamID) protocol.RunStatus {
	status, err := s.AwaitRun(s.ctx, protocol.RunRequest{Stream: id})
	s.ok(nil, err)
	return status
}

func (s sample) pins(id streambed.StreamID) []streambed.Pin {
	in, err := s.Inspect(s.ctx, streambed.InspectRequest{Stream: id})
	s.ok(nil, err)
	return in.Pins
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
