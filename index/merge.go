package index

import (
	"github.com/streambed/streambed"
	"github.com/streambed/streambed/segment"
)

// A Provisional view can show writes that a failover then takes back, while the store goes on.
type Provisional interface{ Provisional() }

// A merger gathers consecutive loose segments into one.
type merger struct {
	head *Head
	tx   *Tx

	before  segment.Sum
	records []streambed.Record
	// payloads holds the bodies of records.
	payloads []byte
	ends     []int64
	bytes    int
}

// merge rewrites runs of loose segments as large ones, from Merged on. It reports whether it stopped short.
func (h *Head) merge(tx *Tx) (more bool, err error) {
	m := merger{head: h, tx: tx}
	// What is truncated is about to go, or pinned and seldom read.
	h.Merged = max(h.Merged, h.Base)
	read := 0
	err = h.cover(tx.View, h.Merged, Ascending, func(seg *segment.Segment) (_ bool, err error) {
		count := int(seg.End - seg.First)
		loose := isLoose(count, seg.BodyBytes)
		if !loose || m.bytes+seg.PayloadBytes > segment.TargetBytes || len(m.records)+count > segment.MaxRecords || read >= maxMergeBytes {
			m.flush()
			more = read >= maxMergeBytes
			if more {
				return false, nil
			}
		}
		read += seg.PayloadBytes
		if !loose {
			h.Merged, h.MergedBytes = seg.End, seg.Before.Bytes+int64(seg.BodyBytes)
			return true, nil
		}
		if len(m.ends) == 0 {
			m.before, h.MergedBytes = seg.Before, seg.Before.Bytes
		}
		// The labels that each loose segment repeats are left out: merged, they are stored once.
		m.bytes += seg.BodyBytes
		m.ends = append(m.ends, seg.End)
		if m.records, m.payloads, err = seg.DecodeInto(m.records, m.payloads); err != nil {
			return false, h.corrupt(seg.First, seg.End, err)
		}
		return true, nil
	})
	if err != nil {
		return false, err
	}
	if h.isCold(tx.Now) {
		m.flush()
	}
	if !more {
		// Counted afresh, since loose segments that truncation took were never counted off.
		h.Loose = int64(len(m.ends))
	}
	if h.Merged == h.End {
		h.MergedBytes = h.Bytes
	}
	return more, nil
}

func (m *merger) flush() {
	h, ends := m.head, m.ends
	if len(ends) == 0 {
		return
	}
	if len(ends) > 1 {
		last := ends[len(ends)-1]
		// If another's merge is taken back, there are more keys in the range than were seen.
		if _, provisional := m.tx.View.(Provisional); provisional || len(ends) > maxPointDeletes {
			m.tx.deleteRange(segmentKey(h.ID, m.records[0].Offset+1), segmentKey(h.ID, last))
		} else {
			for _, end := range ends[:len(ends)-1] {
				m.tx.delete(segmentKey(h.ID, end))
			}
		}
		// Nearly always one part; more if the records' labels are large and all differ.
		for rest := m.records; len(rest) > 0; {
			part := rest[:segment.Fit(rest)]
			h.putSegment(m.tx, m.before, part, segment.Small)
			rest = rest[len(part):]
			if len(rest) > 0 {
				m.before = m.before.Add(part)
			}
		}
	}
	h.MergedBytes += int64(m.bytes)
	h.Merged, h.Loose = ends[len(ends)-1], h.Loose-int64(len(ends))
	m.records, m.payloads, m.ends, m.bytes = m.records[:0], m.payloads[:0], ends[:0], 0
}
