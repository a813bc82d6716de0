package fuzz

import (
	"maps"
	"slices"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
)

// offsetsMaxRestores bounds the time of one execution.
const offsetsMaxRestores = 3

// An offsetsBackup is a copy of the store, and of what the trial knew when it was taken.
type offsetsBackup struct {
	disk   *vfs.MemFS
	stream offsetsStream
}

func (s *offsetsStream) clone() offsetsStream {
	return offsetsStream{m: s.m.clone(), digests: maps.Clone(s.digests), run: s.run, seen: s.seen, tasks: slices.Clone(s.tasks)}
}

// backUpOrRestore takes a backup, or goes back to the one that it has, perhaps not for the first time.
func (x *offsetsTrial) backUpOrRestore() {
	switch {
	case x.restores >= offsetsMaxRestores:
	case x.backup == nil || x.oneIn(4):
		x.backUp()
	default:
		x.restore()
	}
}

// backUp copies what is on the disk, as a snapshot of its volume would. Nothing in the copy says that it is one.
func (x *offsetsTrial) backUp() {
	x.backup = &offsetsBackup{cloneInUse(x.disk, vfs.CrashCloneCfg{}), x.clone()}
}

func (x *offsetsTrial) restore() {
	x.restores++
	x.unfollow()
	x.ok(x.Close())
	for i := range x.m.log {
		x.given = append(x.given, x.m.log[i].Cursor(x.m.id))
	}
	x.offsetsStream = x.backup.stream.clone()
	x.open(x.backup.disk.CrashClone(vfs.CrashCloneCfg{}))
	// The newest is past the end, unless nothing was lost.
	if len(x.given) > 0 {
		x.readFrom(streambed.ReadRequest{Start: streambed.After(x.given[len(x.given)-1])}, 1)
	}
}

// learnEpoch finds the epoch of a store that has just been opened.
func (x *offsetsTrial) learnEpoch() {
	probe, err := x.Create(x.ctx, streambed.Name{ID: "probe"}, streambed.CreateOptions{Entries: []streambed.Entry{{}}})
	x.ok(err)
	x.ok(x.Delete(x.ctx, probe.ID))
	require.NotEqual(x.t, x.epoch, probe.Latest.Epoch)
	x.epoch = probe.Latest.Epoch
	if x.m != nil {
		x.m.epoch = x.epoch
	}
}

// keptCursor is one that was given out before a restore, which may or may not have lost its record.
func (x *offsetsTrial) keptCursor() streambed.Cursor {
	if len(x.given) == 0 {
		return x.cursor()
	}
	return x.given[len(x.given)-1-x.number(min(len(x.given), offsetsPick(x, 30, len(x.given))))]
}

// readKept checks every such cursor, or a few hundred if there are more.
func (x *offsetsTrial) readKept() {
	for i := 0; i < len(x.given); i += 1 + len(x.given)/200 {
		kept := x.given[i]
		x.readFrom(streambed.ReadRequest{Start: streambed.After(kept).SkipTruncated(), Limit: 1}, 1)
		stands := slices.ContainsFunc(x.m.log, func(r streambed.Record) bool { return r.Cursor(x.m.id) == kept })
		require.Equal(x.t, !stands && kept.Stream == x.m.id, x.m.isLost(kept))
	}
}

func TestOffsetsThatAreWrittenTwice(t *testing.T) {
	x := &offsetsTrial{offsetsStore: new(offsetsStore), t: t, ctx: t.Context()}
	x.open(vfs.NewCrashableMem())
	defer func() { x.ok(x.close()) }()
	x.create()
	x.burst()
	x.backUp()
	// The same producer writes the same sequences each time, so only the epochs differ.
	for range 3 {
		x.burst()
		x.restore()
		x.readKept()
	}
	x.burst()
	x.burst()
	x.readKept()
	x.ok(x.Truncate(x.ctx, x.m.id, x.m.end))
	x.m.base = x.m.end
	x.tidy()
	x.readKept()
	lost := slices.DeleteFunc(slices.Clone(x.given), func(c streambed.Cursor) bool { return !x.m.isLost(c) })
	require.Len(t, lost, 30)
	_, err := x.Read(x.ctx, streambed.ReadRequest{Stream: x.m.id, Start: streambed.After(lost[0]).SkipTruncated()})
	require.ErrorIs(t, err, streambed.ErrRolledBack)
}
