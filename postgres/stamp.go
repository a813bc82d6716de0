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
	// A seal names one commit: its writer, and a number that the writer uses once.
	writerBytes, sealBytes = 8, 16
	// maxSeals is how many other processes can write to a stream while one still learns the fate of its commit.
	maxSeals = 16
)

// A stamp is the last seal of each of a stream's recent writers, the newest first. It
// never comes back, as a counter would after a failover. No stream has the empty one.
type stamp string

func (s stamp) newest() stamp { return s[:min(len(s), sealBytes)] }

func (s stamp) seals() (seals []stamp) {
	for ; s != ""; s = s[len(s.newest()):] {
		seals = append(seals, s.newest())
	}
	return seals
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

func (w *writer) made(seal stamp) bool {
	return len(seal) == sealBytes && string(seal[:writerBytes]) == string(w.id[:])
}

// next returns the stamp for a commit on top of old.
func (w *writer) next(old stamp) stamp {
	next := binary.BigEndian.AppendUint64(append(make([]byte, 0, len(old)+sealBytes), w.id[:]...), w.commits.Add(1))
	for _, seal := range old.seals() {
		if !w.made(seal) && len(next) < maxSeals*sealBytes {
			next = append(next, seal...)
		}
	}
	return stamp(next)
}

// fate says whether a change led to this stamp. Its writer has changed nothing since.
func (s stamp) fate(c *change) (landed, known bool) {
	seals := s.seals()
	if slices.Contains(seals, c.to.newest()) {
		return true, true
	}
	// Had it landed, its seal would be the last to go of those that it was put before.
	return false, len(seals) < maxSeals || slices.ContainsFunc(c.from.seals(), func(old stamp) bool { return slices.Contains(seals, old) })
}

// A stamped is a stream's row. Its zero value is no stream.
type stamped struct {
	stamp stamp
	// xid is the transaction that wrote it.
	xid int64
}

// stamped queues a look at a stream's row, which the flush puts in the result.
func (x *session) stamped(id streambed.StreamID, lock bool) func() stamped {
	var data []byte
	var xid int64
	x.queue("select stamp, coalesce(xid, 0) from @.stamp($1, $2)", id[:], lock).into(&data, &xid)
	return func() stamped { return stamped{stamp(data), xid} }
}

func (x *session) stampNow(ctx context.Context, id streambed.StreamID, lock bool) (stamped, error) {
	row := x.stamped(id, lock)
	err := x.flush(ctx)
	return row(), err
}
