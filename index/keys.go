package index

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/streambed/streambed"
)

// The first byte of every key. These and the tags below are the format: see docs/format.md.
const (
	spaceIdentity   = 'i'
	spaceMove       = 'm'
	spaceName       = 'n'
	spacePending    = 'p'
	spaceReview     = 'r'
	spaceStream     = 's'
	spaceCompaction = 'u'
	spaceSearched   = 'v'
)

// The byte after the id in a stream's own keys.
const (
	tagCarried  = 'a'
	tagRun      = 'c'
	tagWork     = 'd'
	tagOpenWork = 'e'
	tagRunWork  = 'f'
	tagEpoch    = 'g'
	tagHead     = 'h'
	tagOtherPin = 'j'
	tagListener = 'l'
	tagNotice   = 'n'
	tagTopic    = 'o'
	tagPin      = 'k'
	tagProducer = 'p'
	tagReceipt  = 'r'
	tagSegment  = 's'
	tagStage    = 't'
	tagListened = 'w'

	tagIndexedFrom = 'v'
	tagTopicRange  = 'x'
	tagTopicBatch  = 'y'
)

// IdentityKey holds the store's id.
func IdentityKey() []byte { return []byte{spaceIdentity} }

// MoveKey is present in a copy that is unfinished, and in a store that has been moved. Neither may be opened.
func MoveKey() []byte { return []byte{spaceMove} }

func idKey(space byte, id streambed.StreamID) []byte {
	return append(append(make([]byte, 0, 40), space), id[:]...)
}

func streamKey(id streambed.StreamID, tag byte) []byte { return append(idKey(spaceStream, id), tag) }

// appendSegmentKey keys a segment by its end, so that one seek finds the segment that holds an offset.
func appendSegmentKey(dst []byte, id streambed.StreamID, end int64) []byte {
	return appendNumber(append(append(append(dst, spaceStream), id[:]...), tagSegment), end)
}

func segmentKey(id streambed.StreamID, end int64) []byte {
	return appendSegmentKey(make([]byte, 0, 26), id, end)
}

func noticeKey(at streambed.Cursor) []byte {
	return appendNumber(appendNumber(streamKey(at.Stream, tagNotice), at.Offset), at.Notices)
}

func epochKey(end streambed.Cursor) []byte {
	return appendNumber(appendNumber(streamKey(end.Stream, tagEpoch), end.Offset), end.Notices)
}

func producerKey(id streambed.StreamID, producer string) []byte {
	return append(streamKey(id, tagProducer), producer...)
}

func pinKey(id streambed.StreamID, run string) []byte { return append(streamKey(id, tagPin), run...) }

func otherPinKey(id streambed.StreamID, run string) []byte {
	return append(streamKey(id, tagOtherPin), run...)
}

func runKey(id streambed.StreamID, run string) []byte { return append(streamKey(id, tagRun), run...) }

func carriedKey(id streambed.StreamID, run string) []byte {
	return append(streamKey(id, tagCarried), run...)
}

func topicKey(id streambed.StreamID, topic string) []byte {
	return append(streamKey(id, tagTopic), topic...)
}

func listenerKey(id streambed.StreamID, listener string) []byte {
	return append(streamKey(id, tagListener), listener...)
}

func subscriptionsKey(id streambed.StreamID, run string) []byte {
	return append(streamKey(id, tagListened), run...)
}

func runWorkKey(id streambed.StreamID, run string) []byte {
	return appendText(streamKey(id, tagRunWork), run)
}

func receiptsKey(id streambed.StreamID, run string) []byte {
	return appendText(streamKey(id, tagReceipt), run)
}

func receiptKey(id streambed.StreamID, run string, started int64) []byte {
	return appendNumber(receiptsKey(id, run), started)
}

// A dueList is the prefix of keys that list streams in order of when some work on them is due.
type dueList string

const (
	compactionList = dueList(spaceCompaction)
	// sharedReviews has the streams that any process can review.
	sharedReviews = dueList(spaceReview)
)

// reviewsOf returns the list of one namespace in one cluster. It sorts after every time in [sharedReviews].
func reviewsOf(namespace, cluster string) dueList {
	hash := xxhash.Sum64(appendText(appendText(nil, namespace), cluster))
	return dueList(binary.BigEndian.AppendUint64([]byte{spaceReview, 0xff}, hash))
}

// end returns the first key after the list. No time is negative.
func (l dueList) end() []byte { return append([]byte(l), 0x80) }

func dueKey(list dueList, at int64, id streambed.StreamID) []byte {
	return append(appendNumber([]byte(list), at), id[:]...)
}

// stageKey is part 0 for a stage's effects, and 1 onward for its segments.
func stageKey(id streambed.StreamID, task string, part int) []byte {
	return appendNumber(appendText(streamKey(id, tagStage), task), int64(part))
}

// channelMark comes before the owner in a channel's name, and sorts after every owner.
const channelMark = "~"

func nameKey(name streambed.Name) []byte {
	key := appendText(appendText(append(namePrefix(name, name.Channel != ""), textEnd...), name.Activity), name.Run)
	if name.Channel != "" {
		key = appendText(key, name.Channel)
	}
	return key
}

func parseNameKey(key []byte) (streambed.Name, error) {
	text, channel := strings.CutPrefix(string(key[1:]), channelMark)
	if !channel {
		text += textEnd
	}
	parts := strings.Split(text, textEnd)
	if len(parts) != 7 {
		return streambed.Name{}, &streambed.CorruptError{Cause: fmt.Errorf("%q is not the key of a name", key)}
	}
	for i, part := range parts {
		parts[i] = strings.ReplaceAll(part, escapedZero, "\x00")
	}
	return streambed.Name{Owner: streambed.Owner(parts[0]), Namespace: parts[1], ID: parts[2], Activity: parts[3], Run: parts[4], Channel: parts[5]}, nil
}

// namePrefix leaves the ID open, so that it matches every ID that starts the same.
func namePrefix(name streambed.Name, channel bool) []byte {
	key := appendText(appendText(names(channel).Lo, string(name.Owner)), name.Namespace)
	return append(key, escape(name.ID)...)
}

// names returns the keys of all channels' names, or of all the others.
func names(channels bool) Span {
	marked := append([]byte{spaceName}, channelMark...)
	if channels {
		return under(marked)
	}
	return Span{[]byte{spaceName}, marked}
}

func appendNumber(key []byte, n int64) []byte { return binary.BigEndian.AppendUint64(key, uint64(n)) }

// Text in a key has its zero bytes escaped and ends with textEnd, which keeps
// tuples of strings in order and apart whatever bytes they hold.
const (
	escapedZero = "\x00\xff"
	textEnd     = "\x00\x01"
)

func escape(s string) string { return strings.ReplaceAll(s, "\x00", escapedZero) }

func appendText(key []byte, s string) []byte { return append(append(key, escape(s)...), textEnd...) }

// justAfter returns the first key after key.
func justAfter(key []byte) []byte { return append(slices.Clip(key), 0) }

// prefixEnd returns the first key after all that start with prefix.
func prefixEnd(prefix []byte) []byte {
	end := bytes.Clone(prefix)
	for end[len(end)-1] == 0xff {
		end = end[:len(end)-1]
	}
	end[len(end)-1]++
	return end
}
