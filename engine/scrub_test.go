package engine

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/engine/internal/segmentfile"
	"github.com/streambed/streambed/internal/erasetest"
)

// A scrubRig is a store, and secrets to put in it.
type scrubRig struct {
	*rig
	erasetest.Secrets
	options Options
}

func newScrubRig(t *testing.T, dir string, options Options) *scrubRig {
	options.Logger = slog.New(slog.DiscardHandler)
	r := &scrubRig{rig: &rig{t: t, ctx: t.Context(), disk: options.disk()}, Secrets: erasetest.New(), options: options}
	r.openIn(dir)
	t.Cleanup(func() { r.ok(r.Close()) })
	r.stream = r.create("stream")
	return r
}

func (r *scrubRig) openIn(dir string) {
	store, err := Open(dir, r.options)
	r.ok(err)
	r.Store = store
}

func (r *scrubRig) found() []string { return r.In(r.t, r.disk, r.dir) }

func (r *scrubRig) flushNow() { r.ok(r.longRunning(r.ctx, r.flush)) }

func (r *scrubRig) requireErased() {
	r.t.Helper()
	result, err := r.Erase(r.ctx, r.Workflow())
	r.ok(err)
	require.Empty(r.t, r.found())
	require.True(r.t, result.Scrubbed)
	damage, err := r.Verify(r.ctx)
	r.ok(err)
	require.Empty(r.t, damage)
}

func TestErasureLeavesTheBytesInNoFile(t *testing.T) {
	for name, c := range map[string]struct {
		// between puts the secrets in a file that matches.
		between func(*scrubRig)
		file    string
	}{
		"log":          {func(*scrubRig) {}, "*.log"},
		"recycled log": {func(r *scrubRig) { r.flushNow(); r.flushNow() }, "*.sst"},
		"manifest":     {(*scrubRig).flushNow, "MANIFEST-*"},
		"last level":   {func(r *scrubRig) { r.ok(r.Compact(r.ctx)) }, "*.sst"},
		"reopened":     {func(r *scrubRig) { r.ok(r.Close()); r.openIn(r.dir) }, "*.sst"},
	} {
		for _, bodyBytes := range []int{100, 200 << 10} {
			t.Run(fmt.Sprint(name, "/", bodyBytes), func(t *testing.T) {
				t.Parallel()
				r := newScrubRig(t, t.TempDir(), Options{})
				r.ok(r.put("p", 1, 0, "kept"))
				r.Fill(t, r.rig, bodyBytes, func() { c.between(r) })
				require.True(t, slices.ContainsFunc(r.found(), func(path string) bool {
					matches, _ := filepath.Match(c.file, filepath.Base(path))
					return matches
				}), "the search finds the secrets only in %s", r.found())
				require.Equal(t, bodyBytes > maxLargeAppendBytes, len(r.In(t, r.disk, filepath.Join(r.dir, segmentfile.DirName))) > 0)
				r.requireErased()
				r.ok(r.Close())
				r.openIn(r.dir)
				require.Empty(t, r.found())
				require.Equal(t, "kept", string(r.all()[0].Body))
			})
		}
	}
}

// The more tables a store has, the more edits Pebble wants before it starts a new manifest.
func TestErasureInALargeStoreLeavesOtherTablesAlone(t *testing.T) {
	t.Parallel()
	r := newScrubRig(t, "streams", Options{FS: vfs.NewMem(), MemoryBytes: 1 << 20})
	for i := range int64(4000) {
		r.ok(r.put("p", 1, i, string(erasetest.Noise(4<<10))))
	}
	r.ok(r.Compact(r.ctx))
	r.ok(r.Scrub(r.ctx))
	r.Fill(t, r.Store, 100, r.flushNow)
	tables := func() []string {
		names, err := listFiles(r.disk, r.path, func(name string) bool { return filepath.Ext(name) != "" })
		r.ok(err)
		return names
	}
	before := tables()
	r.requireErased()
	after := tables()
	rewritten := slices.DeleteFunc(slices.Clone(before), func(name string) bool { return slices.Contains(after, name) })
	require.Greater(t, len(before), 50)
	require.Less(t, len(rewritten), len(before)/2)
	require.Len(t, r.all(), 4000)
}

func TestErasureBesideWritersAndReaders(t *testing.T) {
	t.Parallel()
	r := newScrubRig(t, "streams", Options{FS: vfs.NewMem(), MemoryBytes: 1 << 20})
	ctx, stop := context.WithCancel(r.ctx)
	defer stop()
	var others errgroup.Group
	repeat := func(f func(i int64) error) {
		others.Go(func() error {
			for i := int64(0); ctx.Err() == nil; i++ {
				if err := f(i); err != nil {
					return err
				}
				time.Sleep(time.Millisecond)
			}
			return nil
		})
	}
	var written int64
	repeat(func(i int64) error { written++; return r.put("p", 1, i, string(erasetest.Noise(2<<10))) })
	repeat(func(int64) error { _, err := r.records(streambed.ReadRequest{Start: streambed.Last(200)}); return err })
	repeat(func(int64) error { _, err := r.Verify(r.ctx); time.Sleep(20 * time.Millisecond); return err })
	repeat(func(int64) error {
		time.Sleep(20 * time.Millisecond)
		return errors.Join(r.Backup(r.ctx, "backup"), r.disk.RemoveAll("backup"))
	})
	repeat(func(i int64) error {
		info, err := r.Create(r.ctx, streambed.Name{ID: fmt.Sprint(i)}, streambed.CreateOptions{Entries: bodies("brief")})
		return errors.Join(err, r.Delete(r.ctx, info.ID))
	})
	for range 4 {
		r.Secrets = erasetest.New()
		open := r.Fill(t, r.Store, 50<<10, func() {})
		// A writer of the erased stream, whose appends are merged meanwhile, and a reader of it that has stalled.
		refused := make(chan error, 1)
		go func() {
			var err error
			for i := int64(0); err == nil; i++ {
				_, err = r.Append(r.ctx, streambed.AppendRequest{Stream: open, Producer: "live", Attempt: 1, Sequence: i, Entries: []streambed.Entry{r.Entry(100)}})
			}
			refused <- err
		}()
		next, done := iter.Pull2(r.Follow(r.ctx, streambed.ReadRequest{Stream: open, Limit: 1}))
		_, err, _ := next()
		r.ok(err)
		r.ok(r.Tidy(r.ctx))
		require.NotEmpty(t, r.found())
		r.requireErased()
		require.ErrorIs(t, <-refused, streambed.ErrErased)
		_, err, _ = next()
		require.ErrorIs(t, err, streambed.ErrErased)
		done()
	}
	stop()
	r.ok(others.Wait())
	require.Len(t, r.all(), int(written))
}

func TestErasureWaitsForAnIteratorThatKeepsOldTables(t *testing.T) {
	t.Parallel()
	r := newScrubRig(t, "streams", Options{FS: vfs.NewMem()})
	r.Fill(t, r.Store, 100, r.flushNow)
	iterator, err := r.db.NewIter(nil)
	r.ok(err)
	require.True(t, iterator.First())
	brief, cancel := context.WithTimeout(r.ctx, time.Second)
	defer cancel()
	_, err = r.Erase(brief, r.Workflow())
	require.NotEmpty(t, r.found())
	r.ok(iterator.Close())
	require.ErrorIs(t, err, context.DeadlineExceeded)
	r.requireErased()
}

func TestAnErasureCutShortIsFinishedByTheNext(t *testing.T) {
	t.Parallel()
	disk := vfs.NewCrashableMem()
	var mu sync.Mutex
	var images []*vfs.MemFS
	var erasing bool
	r := newScrubRig(t, "streams", Options{MemoryBytes: 1 << 20, FS: errorfs.Wrap(disk, errorfs.InjectorFunc(func(op errorfs.Op) error {
		mu.Lock()
		defer mu.Unlock()
		if erasing && op.Kind.ReadOrWrite() == errorfs.OpIsWrite && op.Kind != errorfs.OpFileWriteAt {
			// By turns, a power cut and a killed process.
			images = append(images, disk.CrashClone(crashKeeping(100*(len(images)%2))))
		}
		return nil
	}))})
	r.ok(r.put("p", 1, 0, "kept"))
	r.Fill(t, r.Store, int(r.budget.largeAppend), r.flushNow)
	setErasing := func(now bool) {
		mu.Lock()
		defer mu.Unlock()
		erasing = now
	}
	setErasing(true)
	_, err := r.Erase(r.ctx, r.Workflow())
	r.ok(err)
	setErasing(false)
	require.Empty(t, r.In(t, disk.CrashClone(crashKeeping(0)), r.dir), "a power cut brought back what was erased")

	require.Greater(t, len(images), 20)
	for _, image := range images {
		r.ok(r.Close())
		r.options.FS, r.disk = image, image
		r.openIn(r.dir)
		r.requireErased()
		require.Len(t, r.all(), 1)
	}
}

func TestWhatIsPlainlyDeletedLeavesTheDiskByItself(t *testing.T) {
	for name, remove := range map[string]func(*scrubRig, streambed.StreamID){
		"deleted":   func(r *scrubRig, id streambed.StreamID) { r.ok(r.Delete(r.ctx, id)) },
		"truncated": func(r *scrubRig, id streambed.StreamID) { r.ok(r.Truncate(r.ctx, id, 1)) },
		"deleted by the last process": func(r *scrubRig, id streambed.StreamID) {
			r.ok(r.Close())
			r.options.ScrubEvery = time.Hour
			r.openIn(r.dir)
			r.ok(errors.Join(r.Delete(r.ctx, id), r.Close()))
			r.options.ScrubEvery = 50 * time.Millisecond
			r.openIn(r.dir)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newScrubRig(t, "streams", Options{FS: vfs.NewMem(), ScrubEvery: 50 * time.Millisecond})
			r.ok(r.put("p", 1, 0, string(r.Entry(1<<20).Body)))
			r.ok(r.put("p", 1, 1, "later"))
			r.flushNow()
			require.NotEmpty(t, r.found())
			remove(r, r.stream)
			require.Eventually(t, func() bool { return len(r.found()) == 0 }, time.Minute, 50*time.Millisecond)
		})
	}
}

func crashKeeping(percent int) vfs.CrashCloneCfg {
	return vfs.CrashCloneCfg{UnsyncedDataPercent: percent, RNG: rand.New(rand.NewPCG(1, 1))}
}
