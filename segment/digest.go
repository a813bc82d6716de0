package segment

import (
	"math/bits"

	"github.com/cespare/xxhash/v2"

	"github.com/streambed/streambed"
)

// A Sum stands for all of a stream's records below some offset.
type Sum struct {
	Digest uint64 `json:"digest,string"`
	// Bytes is the size of their bodies.
	Bytes int64 `json:"bytes,omitempty"`
}

// Add returns the sum after the records that come next.
//
// The digest is chained record by record, so it does not depend on how records
// are split into segments: a merge changes no digest that a History holds.
func (s Sum) Add(records []streambed.Record) Sum {
	var labels uint64
	for i := range records {
		r := &records[i]
		if i == 0 || !continues(&records[i-1], r) {
			labels = mix(uint64(r.Kind), xxhash.Sum64String(r.Topic))
			labels = mix(labels, xxhash.Sum64String(r.Producer))
			labels = mix(labels, xxhash.Sum64String(string(r.Metadata)))
			labels = mix(labels, uint64(r.Attempt))
		}
		record := mix(mix(labels, uint64(r.Sequence)), uint64(r.Time.UnixMilli()))
		s.Digest = mix(s.Digest, mix(record, xxhash.Sum64(r.Body)))
		s.Bytes += int64(len(r.Body))
	}
	return s
}

// mix is XXH64's round: a bijection in each argument, so one changed value always shows.
func mix(acc, value uint64) uint64 {
	return bits.RotateLeft64(acc+value*0xC2B2AE3D27D4EB4F, 31) * 0x9E3779B185EBCA87
}
