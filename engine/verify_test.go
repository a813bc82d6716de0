package engine

import (
	"bytes"
	"encoding/binary"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
	"github.com/streambed/streambed/internal/core"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/segment"
)

func (r *rig) key(tag string) []byte { return []byte("s" + string(r.stream[:]) + tag) }

func (r *rig) segmentKey(end uint64) []byte { return binary.BigEndian.AppendUint64(r.key("s"), end) }

// flip changes a value behind the store's back, where Pebble's own checksums cannot tell.
func (r *rig) flip(key []byte) {
	value, err := r.view(streambed.StreamID{}).Get(key)
	r.ok(err)
	value[0] ^= 1
	r.ok(r.db.Set(key, value, nil))
}

func (r *rig) verify() (ranges [][2]int64) {
	r.t.Helper()
	found, err := r.Verify(r.ctx)
	r.ok(err)
	for _, corrupt := range found {
		require.Equal(r.t, r.stream, corrupt.Stream, corrupt)
		ranges = append(ranges, [2]int64{corrupt.From, corrupt.To})
	}
	return ranges
}

func TestVerifyFindsEachKindOfDamage(t *testing.T) {
	const nameKey = "n\x00\x01\x00\x01stream\x00\x01\x00\x01\x00\x01"
	remove := func(r *rig, key []byte) { r.ok(r.db.Delete(key, nil)) }
	// forge replaces a segment with one whose own checksum is right.
	forge := func(r *rig, offset int64) {
		value, err := r.view(streambed.StreamID{}).Get(r.segmentKey(uint64(offset + 1)))
		r.ok(err)
		old, err := segment.Open(r.stream, value)
		r.ok(err)
		other := []streambed.Record{{Offset: offset, Entry: streambed.Entry{Topic: "t"}, Time: old.Newest}}
		r.ok(r.db.Set(r.segmentKey(uint64(offset+1)), segment.Append(nil, r.stream, old.Before, other, segment.Fast), nil))
	}
	state := [][2]int64{{0, 0}}
	for name, c := range map[string]struct {
		damage func(*rig)
		want   [][2]int64
	}{
		"two segments":        {func(r *rig) { r.flip(r.segmentKey(2)); r.flip(r.segmentKey(4)) }, [][2]int64{{1, 2}, {3, 4}}},
		"missing segments":    {func(r *rig) { remove(r, r.segmentKey(1)); remove(r, r.segmentKey(5)) }, [][2]int64{{0, 1}, {4, 5}}},
		"a broken chain":      {func(r *rig) { forge(r, 1) }, [][2]int64{{1, 3}}},
		"another last record": {func(r *rig) { forge(r, 4) }, [][2]int64{{4, 5}}},
		"the head":            {func(r *rig) { r.flip(r.key("h")) }, state},
		"a missing head":      {func(r *rig) { remove(r, r.key("h")) }, state},
		"a missing name":      {func(r *rig) { remove(r, []byte(nameKey)) }, state},
		"a producer":          {func(r *rig) { r.flip(r.key("pp")) }, state},
		"a stage":             {func(r *rig) { r.flip(binary.BigEndian.AppendUint64(r.key("tt\x00\x01"), 1)) }, state},
		"an unlisted stage":   {func(r *rig) { remove(r, append([]byte("p"), r.stream[:]...)) }, state},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, vfs.NewMem())
			sound := r.create("sound")
			r.attempts(1, 6)
			r.ok(r.Stage(r.ctx, r.stream, streambed.Task{ID: "t", Run: "r"}, protocol.Effects{Entries: bodies("a")}))
			require.Empty(t, r.verify())
			c.damage(r)
			require.Equal(t, c.want, r.verify())

			r.reopen()
			r.ok(r.Delete(r.ctx, r.stream))
			require.Empty(t, r.verify())
			infos, err := r.List(r.ctx, streambed.ListRequest{})
			r.ok(err)
			require.Len(t, infos, 1)
			require.Equal(t, sound, infos[0].ID)
			require.NotEqual(t, r.stream, r.create("stream"))
		})
	}
}

func TestADamagedStreamHoldsUpNoOther(t *testing.T) {
	r := newRig(t, vfs.NewMem())
	other := *r
	other.stream = r.create("other")
	for _, each := range []*rig{r, &other} {
		each.attempts(1, 3)
		each.ok(each.Truncate(r.ctx, each.stream, 1))
	}
	r.flip(r.key("h"))
	r.ok(r.Close())
	var log bytes.Buffer
	store, err := Open("data/streams", Options{FS: r.disk, Logger: slog.New(slog.NewTextHandler(&log, nil))})
	r.ok(err)
	r.Store, other.Store = store, store

	for range 5 {
		r.ok(r.Tidy(r.ctx))
	}
	require.Greater(t, time.Until(r.compactor.Pass(r.ctx, time.Now())), core.CompactEvery)
	segments, _ := other.stored("s")
	require.Equal(t, 1, segments)
	infos, err := r.List(r.ctx, streambed.ListRequest{})
	r.ok(err)
	require.Equal(t, []streambed.Info{other.info(), {ID: r.stream, Name: streambed.Name{ID: "stream"}}}, infos)
	require.True(t, core.IsCorrupt(second(r.Describe(r.ctx, r.stream))))

	r.ok(r.Delete(r.ctx, r.stream))
	due, err := index.Compactions(r.view(streambed.StreamID{}), index.Due{}, time.Now())
	r.ok(errors.Join(err, r.Close()))
	require.Empty(t, due)
	require.Equal(t, 1, strings.Count(log.String(), "level=ERROR"), log.String())
}
