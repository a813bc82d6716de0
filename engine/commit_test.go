package engine

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// queued waits until the open group holds n writes.
func (r *rig) queued(n int) {
	r.t.Helper()
	require.Eventually(r.t, func() bool {
		r.commits.mu.Lock()
		defer r.commits.mu.Unlock()
		return r.commits.open != nil && len(r.commits.open.updates) == n
	}, 20*time.Second, time.Millisecond)
}

// requireWaits checks that call has no answer yet.
func (r *rig) requireWaits(what string, call func(brief *rig) error) {
	r.t.Helper()
	brief := *r
	var cancel func()
	brief.ctx, cancel = context.WithTimeout(r.ctx, 20*time.Millisecond)
	defer cancel()
	require.ErrorIs(r.t, call(&brief), context.DeadlineExceeded, what)
}

func second[T any](_ T, err error) error { return err }

func TestNothingShowsBeforeItsSync(t *testing.T) {
	disk := &walDisk{FS: vfs.NewMem()}
	r := newRig(t, disk)
	r.ok(r.put("p", 1, 0, "old"))
	r.ok(r.commit(streambed.Task{ID: "t", Run: "r"}, protocol.Effects{Watch: &protocol.Watch{Seen: r.info().Latest, Readers: []protocol.RunReader{{Start: streambed.End()}}}}))
	info, records := r.info(), r.all()
	status, err := r.AwaitRun(r.ctx, protocol.RunRequest{Stream: r.stream})
	r.ok(err)
	waiting, release := disk.hold(nil)
	defer release()
	acknowledged := make(chan error, 1)
	go func() { acknowledged <- r.put("p", 2, 0, "new") }()
	<-waiting

	for what, call := range map[string]func(*rig) error{
		"a repeat":         func(r *rig) error { return r.put("p", 2, 0, "new") },
		"a refusal":        func(r *rig) error { return r.put("p", 1, 1, "stale") },
		"DescribeProducer": func(r *rig) error { return second(r.DescribeProducer(r.ctx, r.stream, "p")) },
		"Truncate":         func(r *rig) error { return r.Truncate(r.ctx, r.stream, 1) },
		"AwaitRun": func(r *rig) error {
			return second(r.AwaitRun(r.ctx, protocol.RunRequest{Stream: r.stream, Revision: status.Revision}))
		},
		"a look that holds": func(r *rig) error { return second(r.Look(r.ctx, protocol.LookRequest{Stream: r.stream, Run: "other"})) },
		"Follow": func(r *rig) error {
			for page, err := range r.Follow(r.ctx, streambed.ReadRequest{Stream: r.stream, Start: streambed.At(1)}) {
				if err != nil || len(page.Records) > 0 {
					return err
				}
			}
			return nil
		},
	} {
		r.requireWaits(what, call)
	}
	require.Equal(t, info.Latest, r.look(protocol.LookRequest{Run: "r"}).At, "a look that the watch covers waits for no sync")
	require.Equal(t, info, r.info())
	require.Equal(t, records, r.all())
	require.ErrorAs(t, second(r.Digests(r.ctx, r.stream, 2)), new(*streambed.BeyondEndError))
	require.Empty(t, acknowledged)

	release()
	r.ok(<-acknowledged)
	require.EqualValues(t, 2, r.info().End)
}

func TestNoNameShowsBeforeItsSync(t *testing.T) {
	disk := &walDisk{FS: vfs.NewMem()}
	r := newRig(t, disk)
	name := streambed.Name{ID: "new"}
	waiting, release := disk.hold(nil)
	defer release()
	ctx, giveUp := context.WithCancel(r.ctx)
	go func() {
		<-waiting
		giveUp()
	}()
	require.ErrorIs(t, second(r.Create(ctx, name, streambed.CreateOptions{})), context.Canceled)
	r.requireWaits("Create", func(r *rig) error { return second(r.Create(r.ctx, name, streambed.CreateOptions{})) })
	r.requireWaits("Lookup", func(r *rig) error { return second(r.Lookup(r.ctx, name)) })
	r.requireWaits("List", func(r *rig) error { return second(r.List(r.ctx, streambed.ListRequest{})) })
	release()
	r.ok(second(r.Lookup(r.ctx, name)))
}

func TestConcurrentAppendsShareASync(t *testing.T) {
	const writers = 40
	disk := &walDisk{FS: vfs.NewMem()}
	r := newRig(t, disk)
	other := *r
	other.stream = r.create("other")
	before := disk.syncs.Load()
	waiting, release := disk.hold(nil)
	defer release()
	var group errgroup.Group
	group.Go(func() error { return r.put("first", 1, 0, "a") })
	<-waiting
	for i := range writers {
		group.Go(func() error { return []*rig{r, &other}[i%2].put(fmt.Sprint(i), 1, 0, "a") })
	}
	r.queued(writers)
	release()
	r.ok(group.Wait())
	require.EqualValues(t, 2, disk.syncs.Load()-before)
	require.EqualValues(t, 1+writers, r.info().End+other.info().End)
}

func TestAFailedSyncStopsTheStore(t *testing.T) {
	memory := vfs.NewCrashableMem()
	disk := &walDisk{FS: memory}
	r := newRig(t, disk)
	r.ok(r.put("p", 1, 0, "kept"))
	records := r.all()
	next, stop := iter.Pull2(r.Follow(r.ctx, streambed.ReadRequest{Stream: r.stream}))
	defer stop()
	_, err, _ := next()
	r.ok(err)

	broken := errors.New("broken disk")
	waiting, release := disk.hold(broken)
	defer release()
	errs := make(chan error, 2)
	go func() { errs <- r.put("p", 1, 1, "lost") }()
	<-waiting
	go func() { errs <- r.put("p", 1, 2, "behind it") }()
	r.queued(1)
	release()

	_, followErr, _ := next()
	for _, err := range []error{
		<-errs, <-errs, followErr, r.put("p", 1, 1, "lost"),
		second(r.Describe(r.ctx, r.stream)), second(r.Create(r.ctx, streambed.Name{ID: "new"}, streambed.CreateOptions{})), r.Close(),
	} {
		require.ErrorIs(t, err, streambed.ErrStoreFailed)
		require.ErrorIs(t, err, broken)
	}
	r.start(memory.CrashClone(vfs.CrashCloneCfg{}))
	require.Equal(t, records, r.all())
	r.ok(r.Close())

	// Close gave the directory back, so the same process can reopen it.
	r.start(memory)
	r.ok(r.put("p", 1, 1, "lost"))
	require.Len(t, r.all(), 2)
}
