package segment

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
)

func TestDigestIgnoresTheSplit(t *testing.T) {
	records := randomRecords(rand.New(rand.NewPCG(1, 0)), 200)
	for i := range len(records) + 1 {
		require.Equal(t, Sum{}.Add(records), Sum{}.Add(records[:i]).Add(records[i:]), "split at %d", i)
	}
}

func TestDigestCoversEveryField(t *testing.T) {
	records := randomRecords(rand.New(rand.NewPCG(2, 0)), 30)
	for field, change := range map[string]func(*streambed.Record){
		"kind":     func(r *streambed.Record) { r.Kind ^= 1 },
		"topic":    func(r *streambed.Record) { r.Topic += "x" },
		"metadata": func(r *streambed.Record) { r.Metadata += "x" },
		"body":     func(r *streambed.Record) { r.Body = append(slices.Clip(r.Body), 0) },
		"producer": func(r *streambed.Record) { r.Producer += "x" },
		"attempt":  func(r *streambed.Record) { r.Attempt++ },
		"sequence": func(r *streambed.Record) { r.Sequence++ },
		"time":     func(r *streambed.Record) { r.Time = r.Time.Add(time.Millisecond) },
	} {
		for i := range records {
			changed := slices.Clone(records)
			change(&changed[i])
			require.NotEqual(t, Sum{}.Add(records).Digest, Sum{}.Add(changed).Digest, "the %s of record %d", field, i)
		}
	}
}
