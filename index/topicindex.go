package index

import (
	"encoding/binary"
	"errors"

	"github.com/cespare/xxhash/v2"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/segment"
)

// The topic index says in which ranges of offsets each topic has records, so that a reader passes the rest unread.
//
// Compaction writes it, a batch at a time, from the headers of segments. So an append writes nothing for it
// however many topics there are, and a stream of format 1 is only one whose index is far behind. It holds offsets
// and not keys, so merging leaves it valid. To write it with each append was rejected: that is a key for each topic.

const (
	// A batch is due once this many records or bytes are not in the index. A reader scans those.
	unindexedRecords, unindexedBytes = 2 * segment.MaxRecords, 4 * segment.TargetBytes
	// A batch ends with the segment that takes it past either of these.
	maxBatchRanges, maxBatchReadBytes = 8192, 16 << 20
)

// A TopicIndex is the part of a [Head] that says how far the index goes.
type TopicIndex struct {
	// The index covers [IndexedFrom, Indexed), in which no record has been reclaimed. IndexedBytes is about the bytes below its end.
	IndexedFrom  int64 `json:"indexedFrom,omitempty"`
	Indexed      int64 `json:"indexed,omitempty"`
	IndexedBytes int64 `json:"indexedBytes,omitempty"`
	// All records from LastTopicFrom on have LastTopic, if that is set. So a stream with one topic is indexed without being read.
	LastTopic     string `json:"lastTopic,omitempty"`
	LastTopicFrom int64  `json:"lastTopicFrom,omitempty"`
}

// A topicRange has records of a topic, and may have others. Topics with the same hash share their ranges.
type topicRange struct {
	hash uint64
	protocol.Range
}

// A topicBatch is the ranges that one compaction added. It is stored too, so that reclaim can find their keys.
type topicBatch struct {
	protocol.Range
	ranges []topicRange
}

const topicRangeBytes = 3 * 8

func topicRangeKey(id streambed.StreamID, hash uint64, to int64) []byte {
	return appendNumber(binary.BigEndian.AppendUint64(streamKey(id, tagTopicRange), hash), to)
}

func topicBatchKey(id streambed.StreamID, to int64) []byte {
	return appendNumber(streamKey(id, tagTopicBatch), to)
}

func parseNumber(data []byte) int64 { return int64(binary.BigEndian.Uint64(data)) }

var errTopicIndex = errors.New("its index of topics is wrong")

func (h *Head) parseTopicRange(key, value []byte) (r topicRange, _ error) {
	if len(key) == len(topicRangeKey(h.ID, 0, 0)) && len(value) == 8 {
		r = topicRange{binary.BigEndian.Uint64(key[len(key)-16:]), protocol.Range{From: parseNumber(value), To: parseNumber(key[len(key)-8:])}}
	}
	if r.From == r.To || !ascending(r.From, r.To) {
		return r, h.corrupt(0, 0, errTopicIndex)
	}
	return r, nil
}

// topicBatches visits, in order, the batches that end at or below upTo.
func (h *Head) topicBatches(view View, upTo int64, visit func(*topicBatch) (more bool, _ error)) error {
	return view.Scan(streamKey(h.ID, tagTopicBatch), justAfter(topicBatchKey(h.ID, upTo)), Ascending, func(key, value []byte) (bool, error) {
		if len(value)%topicRangeBytes != 8 {
			return false, h.corrupt(0, 0, errTopicIndex)
		}
		batch := topicBatch{Range: protocol.Range{From: parseNumber(value), To: parseNumber(key[len(key)-8:])}}
		for rest := value[8:]; len(rest) > 0; rest = rest[topicRangeBytes:] {
			batch.ranges = append(batch.ranges, topicRange{binary.BigEndian.Uint64(rest), protocol.Range{From: parseNumber(rest[8:]), To: parseNumber(rest[16:])}})
		}
		return visit(&batch)
	})
}

func (h *Head) putTopicBatch(tx *Tx, batch *topicBatch) {
	value := appendNumber(make([]byte, 0, 8+len(batch.ranges)*topicRangeBytes), batch.From)
	for _, r := range batch.ranges {
		tx.set(topicRangeKey(h.ID, r.hash, r.To), appendNumber(nil, r.From))
		value = appendNumber(appendNumber(binary.BigEndian.AppendUint64(value, r.hash), r.From), r.To)
	}
	tx.set(topicBatchKey(h.ID, batch.To), value)
}

// noteLastTopic is called with the records of each new segment.
func (t *TopicIndex) noteLastTopic(records []streambed.Record) {
	first := len(records) - 1
	topic := records[first].Topic
	for first > 0 && records[first-1].Topic == topic {
		first--
	}
	if first > 0 || topic != t.LastTopic {
		t.LastTopic, t.LastTopicFrom = topic, records[first].Offset
	}
}

// indexable returns how far the next batch may go, and the bytes below that. Segments that are about to be merged are fewer to read afterwards.
func (h *Head) indexable() (offset, bytes int64) {
	if h.Loose >= minLoose {
		return h.Merged, h.MergedBytes
	}
	return h.End, h.Bytes
}

func (h *Head) isIndexDue() bool {
	offset, bytes := h.indexable()
	return offset-h.Indexed >= unindexedRecords || (offset > h.Indexed && bytes-h.IndexedBytes >= unindexedBytes)
}

// An indexer gathers one batch.
type indexer struct {
	topicBatch
	// latest has each topic's last range, by its hash.
	latest map[uint64]latestRange
	// bytes are those below the batch's end.
	bytes int64
}

// A latestRange is a place in a batch's ranges, and the bytes below that range's end.
type latestRange struct {
	at    int
	bytes int64
}

// restart empties the batch, and puts it at an offset.
func (x *indexer) restart(offset int64) {
	x.topicBatch, x.latest = topicBatch{Range: protocol.Range{From: offset, To: offset}}, map[uint64]latestRange{}
}

// extend moves the batch's end over records that have these topics.
func (x *indexer) extend(to, bytes int64, topics ...string) {
	for _, topic := range topics {
		hash := xxhash.Sum64String(topic)
		latest, found := x.latest[hash]
		// A gap smaller than a merged segment is not worth a key.
		if !found || !isLoose(int(x.To-x.ranges[latest.at].To), int(x.bytes-latest.bytes)) {
			latest.at = len(x.ranges)
			x.ranges = append(x.ranges, topicRange{hash, protocol.Range{From: x.To}})
		}
		x.ranges[latest.at].To = to
		x.latest[hash] = latestRange{latest.at, bytes}
	}
	x.To, x.bytes = to, bytes
}

// indexTopics adds a batch to the index.
//
// After a hole or damage the index begins again. Readers then scan up to there, and so find what is wrong.
func (h *Head) indexTopics(tx *Tx) error {
	limit, limitBytes := h.indexable()
	readTo := limit
	if h.LastTopic != "" {
		readTo = min(limit, max(h.LastTopicFrom, h.Indexed))
	}
	x := indexer{bytes: h.IndexedBytes}
	x.restart(h.Indexed)
	readBytes, full := 0, false
	err := h.overlapping(tx.View, protocol.Range{From: h.Indexed, To: readTo}, func(seg *segment.Segment) (bool, error) {
		if seg.First > x.To {
			x.restart(seg.First)
		}
		x.extend(min(seg.End, limit), seg.Before.Bytes+int64(seg.BodyBytes), seg.Topics()...)
		readBytes += seg.PayloadBytes
		full = len(x.ranges) >= maxBatchRanges || readBytes >= maxBatchReadBytes
		return !full, nil
	})
	if corrupt, ok := errors.AsType[*streambed.CorruptError](err); ok {
		x.restart(min(max(corrupt.To, x.To+1), limit))
		full = true
	} else if err != nil {
		return err
	}
	if !full && x.To < readTo {
		x.restart(readTo)
	}
	if !full && x.To < limit {
		x.extend(limit, limitBytes, h.LastTopic)
	}
	if x.From > h.Indexed {
		h.IndexedFrom = x.From
	}
	if x.From < x.To {
		h.putTopicBatch(tx, &x.topicBatch)
	}
	h.Indexed, h.IndexedBytes = x.To, x.bytes
	h.putIndexedFrom(tx)
	return nil
}

// putIndexedFrom is for a reader whose head is older than its view: see [Head.topicRanges].
func (h *Head) putIndexedFrom(tx *Tx) {
	tx.set(streamKey(h.ID, tagIndexedFrom), appendNumber(nil, h.IndexedFrom))
}

// unindex takes out of the index the offsets up to the last of some ranges, which are
// being reclaimed. It deletes a bounded number of keys, and reports whether it has left any.
func (h *Head) unindex(tx *Tx, freed []protocol.Range) (more bool, _ error) {
	if n := len(freed); n > 0 && freed[n-1].To > h.IndexedFrom {
		inUse := h.IndexedFrom < h.Indexed
		h.IndexedFrom = freed[n-1].To
		h.Indexed = max(h.Indexed, h.IndexedFrom)
		if inUse {
			h.putIndexedFrom(tx)
		}
	}
	deleted := 0
	err := h.topicBatches(tx.View, h.IndexedFrom, func(batch *topicBatch) (bool, error) {
		if more = deleted >= maxBatchRanges; more {
			return false, nil
		}
		for _, r := range batch.ranges {
			tx.delete(topicRangeKey(h.ID, r.hash, r.To))
		}
		tx.delete(topicBatchKey(h.ID, batch.To))
		deleted += len(batch.ranges)
		return true, nil
	})
	if errors.As(err, new(*streambed.CorruptError)) {
		// Truncation is how damaged records are removed, so damage must not stop it.
		return false, nil
	}
	return more, err
}
