package engine

import (
	"fmt"
	"log/slog"
	"sync"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
	"github.com/streambed/streambed/internal/topictest"
)

func (r *rig) requireSound() {
	r.t.Helper()
	damage, err := r.Verify(r.ctx)
	r.ok(err)
	require.Empty(r.t, damage)
}

func TestARareTopicCostsTheSameInALongerStream(t *testing.T) {
	for _, turns := range []int{300, 3000} {
		t.Run(fmt.Sprint(turns), func(t *testing.T) {
			t.Parallel()
			r := newRig(t, vfs.NewMem())
			topictest.Fill(t, r, turns)
			r.ok(r.Tidy(r.ctx))
			topictest.NewReader(t, backend{r.Store}, turns).RequireCheap()
			r.requireSound()

			r.ok(second(r.Erase(r.ctx, streambed.EraseRequest{ID: topictest.Name.ID})))
			r.requireSound()
		})
	}
}

func TestAStreamOfFormat1GetsItsIndexThroughAnyCrash(t *testing.T) {
	t.Parallel()
	// That is more topics than one batch takes.
	const turns = 9000
	disk := vfs.NewCrashableMem()
	keys, err := OpenKeys("data/streams", Options{FS: disk, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	require.NoError(t, keys.Apply(t.Context(), append(topictest.Format1(turns), index.Write{Key: index.IdentityKey(), Value: []byte("old")})))
	require.NoError(t, keys.Close())
	require.NoError(t, writeFormat(disk, "data/streams", 1))

	var mu sync.Mutex
	var images []vfs.FS
	r := &rig{t: t, ctx: t.Context()}
	r.start(errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
		if op.Kind == errorfs.OpFileSyncData {
			mu.Lock()
			defer mu.Unlock()
			images = append(images, disk.CrashClone(crashKeeping(0)))
		}
		return nil
	})))
	// Nothing but opening the store sets it off.
	topictest.NewReader(t, backend{r.Store}, turns).AwaitIndex()
	r.ok(r.Close())
	require.Greater(t, len(images), 3)

	for i, image := range images {
		t.Run(fmt.Sprint(i), func(t *testing.T) {
			t.Parallel()
			r := &rig{t: t, ctx: t.Context()}
			r.start(image)
			defer func() { r.ok(r.Close()) }()
			reader := topictest.NewReader(t, backend{r.Store}, turns)
			reader.AwaitIndex()
			reader.RequireCheap()
			r.requireSound()
		})
	}
}
