package index

import (
	"errors"

	"github.com/streambed/streambed"
)

// A stream is listed for compaction only when it is written to. So each store is searched once
// for the streams of format 1 that are due an index, and then gets a key which says so.

// SearchedKey is present once every stream that was due an index of topics has been listed for it.
func SearchedKey() []byte { return []byte{spaceSearched} }

// Unlisted returns those of the streams that have work for [Head.PlanCompaction] and are not listed for it. It passes damaged ones.
func Unlisted(view View, streams []Listed) (ids []streambed.StreamID, _ error) {
	for _, stream := range streams {
		head, err := get[Head](view, stream.ID, streamKey(stream.ID, tagHead))
		if err != nil && !errors.As(err, new(*streambed.CorruptError)) {
			return nil, err
		}
		if head != nil && head.dueSooner() {
			ids = append(ids, stream.ID)
		}
	}
	return ids, nil
}

// Reschedule lists the stream for the compaction that it is due.
func (s *Stream) Reschedule(tx *Tx) error {
	if s.Head.dueSooner() {
		s.save(tx, s.Head)
	}
	return nil
}
