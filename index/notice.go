package index

import (
	"bytes"
	"errors"
	"time"

	"github.com/streambed/streambed"
)

// A notice has a key of its own, not a place in a segment, because it must reach
// readers that skip the segment by topic, and need not be followed by a record.
type notice struct {
	// At is the cursor just before the notice.
	At       streambed.Cursor `json:"at"`
	Producer string           `json:"producer,omitempty"`
	Attempt  int64            `json:"attempt"`
	From     int64            `json:"from,omitempty"`
	Time     int64            `json:"time"`
	// Outcome makes it an Aborted notice. Without one it is a Superseded notice.
	Outcome streambed.Outcome `json:"outcome,omitempty"`
	// Gap makes it the Gap notice of a lost store.
	Gap bool `json:"gap,omitempty"`
}

func (n *notice) record() streambed.Record {
	entry, from := streambed.Entry{Kind: streambed.Superseded}, n.From
	if n.Gap {
		entry.Kind, from = streambed.Gap, n.At.Offset
	}
	if n.Outcome != "" {
		entry = streambed.Entry{Kind: streambed.Aborted, Body: []byte(n.Outcome)}
	}
	return streambed.Record{
		Entry:  entry,
		Offset: n.At.Offset, From: from, Sequence: n.At.Notices, Producer: n.Producer, Attempt: n.Attempt, Time: time.UnixMilli(n.Time),
	}
}

func (h *Head) addNotice(tx *Tx, n notice) {
	h.enterEpoch(tx)
	n.At, n.Time = h.Latest(), h.now(tx).UnixMilli()
	put(tx, noticeKey(n.At), &n)
	record := n.record()
	record.Epoch = h.presentEpoch()
	tx.Records = append(tx.Records, record)
	h.Noticed, h.Newest = record.Cursor(h.ID), n.Time
}

// notices returns the first limit notices after from.
func (h *Head) notices(view View, from streambed.Cursor, limit int) (records []streambed.Record, err error) {
	if from.Compare(h.Noticed) >= 0 {
		return nil, nil
	}
	err = view.Scan(noticeKey(from), noticeKey(h.Noticed), Ascending, func(key, data []byte) (bool, error) {
		n, err := parse[notice](h.ID, data)
		if err != nil {
			return false, err
		}
		if !bytes.Equal(key, noticeKey(n.At)) {
			return false, h.corrupt(0, 0, errors.New("a notice is under another's key"))
		}
		records = append(records, n.record())
		return len(records) < limit, nil
	})
	return records, err
}
