package index

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
)

func TestAPlanOfRecordsThatAFailoverLostIsNotApplied(t *testing.T) {
	for name, writtenFirst := range map[string]int{"before any write": 0, "after the offsets are used again": 2 * unindexedRecords} {
		t.Run(name, func(t *testing.T) {
			r := newTopicRig(t)
			write := func(topic string, count int) {
				for range count / 256 {
					r.write(1, slices.Repeat([]string{topic}, 256)...)
				}
			}
			write("kept", 256)
			replicated, kept := slices.Clone(r.keys), len(r.topics)
			write("lost", 2*unindexedRecords)
			plan := r.plan()

			r.keys, r.topics = replicated, r.topics[:kept]
			r.epoch = NewEpoch(7)
			var err error
			r.stream, err = Load(r, r.stream.Head.ID)
			require.NoError(t, err)
			write("new", writtenFirst)
			r.apply(plan)
			write("new", unindexedRecords)

			offsets, err := r.read(r.stream.Head, streambed.ReadRequest{Start: streambed.Beginning(), Topics: []string{"new"}})
			require.NoError(t, err)
			require.Equal(t, len(r.topics)-kept, len(offsets))
			require.Empty(t, r.damage())
		})
	}
}
