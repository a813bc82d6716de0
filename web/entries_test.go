package web

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzAnArrayIsSplitAsTheDecoderSplitsIt(f *testing.F) {
	for _, seed := range []string{`[]`, `[1]`, `[[]]`, `[1, "a,]", {"b": [2, {}]}, [[3], 4], null]`, `["\\", "\"", "\\\",", "\u0022,"]`, `["",""]`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		compact, err := compactJSON(body)
		if err != nil || compact[0] != '[' {
			return
		}
		want, got := []json.RawMessage{}, []json.RawMessage{}
		require.NoError(t, json.Unmarshal(compact, &want))
		for element := range messages(compact) {
			got = append(got, element)
		}
		require.Equal(t, want, got)
	})
}
