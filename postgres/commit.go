package postgres

import (
	"errors"
	"slices"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
)

const (
	// maxGroupBytes is the size past which writes wait for the next commit. One may go over it.
	maxGroupBytes = 8 << 20
	// maxConcurrentGroups is how many groups are committed at once: one can be sent while another waits for the disk.
	maxConcurrentGroups = 2
)

// A change takes a stream from one row version to another.
type change struct {
	id       streambed.StreamID
	from, to rowVersion
	// epoch is the one that the writes assume. They must not land on a server that has another.
	epoch  streambed.Epoch
	writes []index.Write
	bytes  int
	// rangeDeletes says that it deletes a range of keys, which can take long.
	rangeDeletes bool

	done chan error
}

// newCommitGrouper puts the changes of many streams in one transaction. A group waits for no row's lock.
func (s *Store) newCommitGrouper() *grouper[*change] {
	weight := func(ch *change) int { return ch.bytes + leastRowBytes }
	// Close is still waiting for whoever adds a request, so it is safe to add a worker.
	return &grouper[*change]{send: s.commitGroup, atOnce: maxConcurrentGroups, weight: weight, maxWeight: maxGroupBytes, spawn: s.workers.Go}
}

// commit returns errConflict if the stream's row is locked, or is not at the version that the change starts from.
func (s *Store) commit(ch *change) error {
	ch.done = make(chan error, 1)
	if ch.rangeDeletes {
		s.commitGroup([]*change{ch})
	} else {
		s.commits.add(ch)
	}
	return <-ch.done
}

func (s *Store) commitGroup(group []*change) {
	var won []bool
	err := s.with(s.open, func(x *session) error {
		x.begin(readCommitted)
		x.swap(&won, group...)
		if err := x.flush(x.open); err != nil {
			return err
		}
		if slices.ContainsFunc(group, func(ch *change) bool { return ch.epoch != x.epoch }) {
			return errConflict
		}
		return x.commit(x.open)
	})
	for i, ch := range group {
		if (err == nil || errors.Is(err, errInDoubt)) && !won[i] {
			ch.done <- errConflict
		} else {
			ch.done <- err
		}
	}
}
