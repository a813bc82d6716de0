package segment

import (
	"math/bits"

	"github.com/cespare/xxhash/v2"

	"github.com/streambed/streambed"
)

// Digest returns a stream's digest after records, given the one before them.
//
// It is chained record by record, so it does not depend on how records are
// split into segments: a merge changes no digest that a History holds.
func Digest(digest uint64, records []streambed.Record) uint64 {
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
		digest = mix(digest, mix(record, xxhash.Sum64(r.Body)))
	}
	return digest
}

// mix is XXH64's round: a bijection in each argument, so one changed value always shows.
func mix(acc, value uint64) uint64 {
	return bits.RotateLeft64(acc+value*0xC2B2AE3D27D4EB4F, 31) * 0x9E3779B185EBCA87
}
