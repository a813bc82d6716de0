package postgres

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"slices"
	"sync/atomic"

	"github.com/streambed/streambed"
)

const (
	writerBytes, commitIDBytes = 8, 16
	// maxCommitIDs is how many other processes can write to a stream while one still learns the outcome of its commit.
	maxCommitIDs = 16
)

// A commitID names one commit: its writer, and a number that the writer uses once.
type commitID string

// reaches reports whether c is the other commit, or a later one of the same writer.
func (c commitID) reaches(other commitID) bool {
	return len(c) == commitIDBytes && len(other) == commitIDBytes && c[:writerBytes] == other[:writerBytes] && c >= other
}

// A rowVersion lists the last commit id of each of a stream's recent writers, the newest first. It is
// stored in the column stamp. A counter could repeat after a failover; this cannot. No stream has the empty one.
type rowVersion string

func (v rowVersion) newest() commitID { return commitID(v[:min(len(v), commitIDBytes)]) }

func (v rowVersion) commitIDs() (commitIDs []commitID) {
	for ; v != ""; v = v[len(v.newest()):] {
		commitIDs = append(commitIDs, v.newest())
	}
	return commitIDs
}

// A writer is one open store.
type writer struct {
	id      [writerBytes]byte
	commits atomic.Uint64
}

func newWriter() *writer {
	w := new(writer)
	_, _ = rand.Read(w.id[:]) // It cannot fail.
	return w
}

func (w *writer) made(commit commitID) bool {
	return len(commit) == commitIDBytes && string(commit[:writerBytes]) == string(w.id[:])
}

// next returns the version for a commit on top of old.
func (w *writer) next(old rowVersion) rowVersion {
	next := binary.BigEndian.AppendUint64(append(make([]byte, 0, len(old)+commitIDBytes), w.id[:]...), w.commits.Add(1))
	for _, commit := range old.commitIDs() {
		if !w.made(commit) && len(next) < maxCommitIDs*commitIDBytes {
			next = append(next, commit...)
		}
	}
	return rowVersion(next)
}

// includes reports whether a change is among the commits that led to this version, if that can
// still be known. The caller ensures that the change's writer has committed nothing to the stream since.
func (v rowVersion) includes(c *change) (landed, known bool) {
	commitIDs := v.commitIDs()
	if slices.Contains(commitIDs, c.to.newest()) {
		return true, true
	}
	// A full list drops its oldest id. A change that lands puts its id before all those in c.from, so they
	// are dropped first. So if the list is not full, or one of them is still there, the change did not land.
	return false, len(commitIDs) < maxCommitIDs || slices.ContainsFunc(c.from.commitIDs(), func(old commitID) bool { return slices.Contains(commitIDs, old) })
}

// A streamRow is a stream's row. Its zero value is no stream.
type streamRow struct {
	version rowVersion
	// xid is the transaction that wrote it.
	xid int64
}

// queueStreamRow queues a read of a stream's row. The function that it returns gives the row after the flush.
func (x *session) queueStreamRow(id streambed.StreamID, lock bool) func() streamRow {
	var data []byte
	var xid int64
	x.queue("select stamp, coalesce(xid, 0) from @.stamp($1, $2)", id[:], lock).into(&data, &xid)
	return func() streamRow { return streamRow{rowVersion(data), xid} }
}

func (x *session) readStreamRow(ctx context.Context, id streambed.StreamID, lock bool) (streamRow, error) {
	row := x.queueStreamRow(id, lock)
	err := x.flush(ctx)
	return row(), err
}
