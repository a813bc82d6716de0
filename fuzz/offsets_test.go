package fuzz

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/engine"
)

const (
	// offsetsMaxInput and offsetsMaxReopens bound the time of one execution.
	offsetsMaxInput   = 600
	offsetsMaxReopens = 2
	// offsetsStoreUses is how many executions share a store, each with a stream of its
	// own. Opening one is slow, and so is reading one that has seen many deletions.
	offsetsStoreUses = 20
)

var offsetsSeeds = flag.Int("long-runs", 24, "how many long runs TestOffsetsOverLongRuns makes")

// FuzzOffsets reads its input as a list of operations, does each to the engine and
// to a naive model, and compares every answer.
func FuzzOffsets(f *testing.F) {
	// Short, for the fuzzer to vary quickly.
	for seed := range 48 {
		f.Add(offsetsInput(seed, 40+4*seed))
	}
	shared := new(offsetsStore)
	f.Cleanup(func() { require.NoError(f, shared.close()) })
	f.Fuzz(func(t *testing.T, input []byte) { shared.try(t, input[:min(len(input), offsetsMaxInput)]) })
}

// TestOffsetsOverLongRuns reaches the many runs, pins and merges that a short input cannot.
func TestOffsetsOverLongRuns(t *testing.T) {
	shared := new(offsetsStore)
	t.Cleanup(func() { require.NoError(t, shared.close()) })
	for seed := range *offsetsSeeds {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { shared.try(t, offsetsInput(seed, 3000)) })
	}
}

func offsetsInput(seed, size int) []byte {
	random, input := rand.New(rand.NewPCG(uint64(seed), 0)), make([]byte, size)
	for i := range input {
		input[i] = byte(random.Uint32())
	}
	return input
}

func (s *offsetsStore) try(t *testing.T, input []byte) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	x := &offsetsTrial{offsetsStore: s, t: t, ctx: ctx, input: input}
	if s.uses%offsetsStoreUses == 0 || s.dirty {
		x.ok(s.close())
		x.open(vfs.NewCrashableMem())
	}
	s.uses, s.dirty = s.uses+1, true
	defer x.unfollow()
	x.create()
	for operations := x.operations(); len(x.input) > 0; x.compareInfo() {
		offsetsPick(x, operations...)()
	}
	x.unfollow()
	x.tidy()
	x.replay()
	x.readKept()
	x.readFrom(streambed.ReadRequest{}, math.MaxInt)
	x.ok(x.Delete(ctx, x.m.id))
	s.dirty = false
}

type offsetsStore struct {
	*engine.Store
	disk  *vfs.MemFS
	epoch streambed.Epoch
	uses  int
	// dirty says that an execution failed and left its stream behind.
	dirty bool
}

func (s *offsetsStore) close() error {
	if s.Store == nil {
		return nil
	}
	return s.Close()
}

// An offsetsTrial is one execution.
type offsetsTrial struct {
	*offsetsStore
	t       *testing.T
	ctx     context.Context
	input   []byte
	reopens int
	// entries counts those made, so that no two bodies are alike.
	entries int

	backup   *offsetsBackup
	restores int
	// given are the cursors that had been given out at each restore.
	given []streambed.Cursor

	offsetsStream
}

// An offsetsStream is what a trial knows of its current stream.
type offsetsStream struct {
	m        *model
	digests  map[int64]uint64
	follower *offsetsFollower

	// run numbers the run that new tasks belong to. seen is its position.
	run   int
	seen  streambed.Cursor
	tasks []modelStage
}

// operations lists each as often as it should be chosen.
func (x *offsetsTrial) operations() []func() {
	return []func(){
		x.append, x.append, x.append, x.append, x.burst, x.retry, x.retry, x.appendAnyhow, x.attempt, x.attempt, x.resolve,
		x.read, x.read, x.read, x.readPinned, x.follow, x.digest,
		x.commit, x.commit, x.commit, x.stage, x.settle, x.settle, x.nextRun, x.look, x.look, x.look, x.replay,
		x.truncate, x.truncate, x.tidy, x.tidy, x.reconcile, x.forget, x.rare,
	}
}

func (x *offsetsTrial) rare() {
	switch x.number(16) {
	case 1:
		x.recreate()
	case 2:
		found, err := x.Verify(x.ctx)
		x.ok(err)
		require.Empty(x.t, found)
	case 3, 4, 5:
		if x.reopens++; x.reopens <= offsetsMaxReopens {
			x.unfollow()
			x.ok(x.Close())
			x.open(x.disk)
		}
	case 6, 7, 8, 9, 10:
		x.backUpOrRestore()
	default:
		x.begin(nil)
	}
}

func (x *offsetsTrial) open(disk *vfs.MemFS) {
	store, err := engine.Open("streams", engine.Options{FS: cloneable{disk}, MemoryBytes: 4 << 20, Logger: slog.New(slog.DiscardHandler)})
	x.ok(err)
	x.Store, x.disk = store, disk
	x.learnEpoch()
}

func (x *offsetsTrial) create() {
	policy := x.policy()
	info, err := x.Create(x.ctx, streambed.Name{Owner: streambed.OwnerWorkflow, ID: "w", Run: "0"}, streambed.CreateOptions{Policy: policy})
	x.ok(err)
	x.offsetsStream = offsetsStream{m: newModel(info.ID, policy), digests: map[int64]uint64{}}
	x.m.epoch = x.epoch
}

func (x *offsetsTrial) recreate() {
	old := x.m.latest()
	x.unfollow()
	x.ok(x.Delete(x.ctx, old.Stream))
	x.create()
	_, err := x.Read(x.ctx, streambed.ReadRequest{Stream: old.Stream})
	x.fails(streambed.ErrNotFound, err)
	x.readFrom(streambed.ReadRequest{Start: streambed.After(old)}, 1)
}

func (x *offsetsTrial) ok(err error) {
	if err != nil {
		x.fails(nil, err)
	}
}

// fails requires the error that the model gave, and reports whether that is one.
func (x *offsetsTrial) fails(want, got error) bool {
	for err := got; !errors.Is(err, want) && !reflect.DeepEqual(err, want); {
		if err = errors.Unwrap(err); err == nil {
			require.Failf(x.t, "the engine and the model differ", "the model's error is %v, and the engine's %v", want, got)
		}
	}
	return want != nil
}
