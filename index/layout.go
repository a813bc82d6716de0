package index

import (
	"github.com/streambed/streambed"
)

// The functions here are for a store that partitions keys by stream, and for copying a store.

// OwnKeys returns the span of every [StreamSpan]. The keys outside it are store-wide.
func OwnKeys() Span { return under([]byte{spaceStream}) }

// Holder returns the stream whose id is in a key, if one is.
func Holder(key []byte) (id streambed.StreamID, ok bool) {
	if len(key) <= len(id) {
		return id, false
	}
	switch key[0] {
	case spaceStream, spacePending:
		return streambed.StreamID(key[1:]), true
	case spaceReview, spaceCompaction:
		return streambed.StreamID(key[len(key)-len(id):]), true
	}
	return id, false
}

// CompactionKey returns the key behind an entry of [Compactions].
func CompactionKey(due Due) []byte { return dueKey(compactionList, due.At.UnixMilli(), due.ID) }
