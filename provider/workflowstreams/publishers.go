package workflowstreams

import (
	"cmp"
	"crypto/sha256"
	"encoding/base64"
	"maps"
	"slices"
	"time"
)

const (
	// publisherLife is the library's. Its clients give up on a batch after 10 minutes.
	publisherLife = 15 * time.Minute
	// maxPublishers bounds those handed to the next run. It is as many as one run can have signals.
	maxPublishers = 10_000
)

// publishers holds each one's last batch, by a hash of its id: they go in a header,
// which passes no codec and must stay small. It is in recorded Histories.
type publishers map[string]batch

type batch struct {
	Sequence int64 `json:"n"`
	// Time is in Unix seconds.
	Time int64 `json:"t"`
}

// advance records a batch, unless it is a duplicate. A publisher with no id has none.
func (p publishers) advance(id string, sequence int64, now time.Time) bool {
	if id == "" {
		return true
	}
	hash := sha256.Sum256([]byte(id))
	key := base64.RawURLEncoding.EncodeToString(hash[:12])
	if last, known := p[key]; known && sequence <= last.Sequence {
		return false
	}
	p[key] = batch{Sequence: sequence, Time: now.Unix()}
	return true
}

// recent returns those that could still send a duplicate.
func (p publishers) recent(now time.Time) publishers {
	keys := slices.SortedFunc(maps.Keys(p), func(a, b string) int { return cmp.Or(cmp.Compare(p[b].Time, p[a].Time), cmp.Compare(a, b)) })
	kept := publishers{}
	for _, key := range keys[:min(len(keys), maxPublishers)] {
		if now.Sub(time.Unix(p[key].Time, 0)) < publisherLife {
			kept[key] = p[key]
		}
	}
	return kept
}
