package streambed_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
)

func TestValidateName(t *testing.T) {
	longest := strings.Repeat("é", streambed.MaxNameBytes/2)
	for _, name := range []string{"a", "a b/c", longest} {
		require.NoError(t, streambed.ValidateName("topic", name))
	}
	for _, name := range []string{"", "a\n", "\x00", "\u0085", "\xff"} {
		require.ErrorIs(t, streambed.ValidateName("topic", name), streambed.ErrInvalid, "%q", name)
	}
	require.EqualError(t, streambed.ValidateName("topic", longest+"a"), "streambed: 257 is over the limit of 256 topic bytes")
}

func TestABudgetCountsNothingThatItRefuses(t *testing.T) {
	body := make([]byte, streambed.MaxRecordBytes+1)
	var budget streambed.Budget
	for range streambed.MaxBatchBytes / streambed.MaxRecordBytes {
		require.Equal(t, &streambed.LimitError{What: "record bytes", Size: len(body), Limit: streambed.MaxRecordBytes}, budget.Add(&streambed.Entry{Body: body}))
		require.ErrorIs(t, budget.Add(&streambed.Entry{Topic: "\n", Body: body[1:]}), streambed.ErrInvalid)
		require.NoError(t, budget.Add(&streambed.Entry{Body: body[1:]}))
	}
	full := &streambed.LimitError{What: "batch bytes", Size: streambed.MaxBatchBytes + 1, Limit: streambed.MaxBatchBytes}
	require.Equal(t, full, budget.Add(&streambed.Entry{Body: body[:1]}))

	// Metadata has a budget of its own.
	metadata := streambed.Metadata(body[:streambed.MaxMetadataBytes])
	for range streambed.MaxBatchBytes / streambed.MaxMetadataBytes {
		require.NoError(t, budget.Add(&streambed.Entry{Metadata: metadata}))
	}
	require.Equal(t, full, budget.Add(&streambed.Entry{Metadata: "m"}))
}
