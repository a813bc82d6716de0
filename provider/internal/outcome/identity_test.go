package outcome_test

import (
	"testing"

	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"

	"github.com/streambed/streambed/provider/internal/outcome"
)

func TestEveryAttemptFindsItsLocalCall(t *testing.T) {
	header := map[string]*commonpb.Payload{}
	require.Zero(t, outcome.LocalCallIn(header))
	call := outcome.LocalCall{Number: 12, Scheduled: 1_800_000_000_000_000}
	call.Mark(header)
	for range 2 {
		require.Equal(t, call, outcome.LocalCallIn(header))
	}
}
