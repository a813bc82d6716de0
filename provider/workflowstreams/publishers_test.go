package workflowstreams

import (
	"encoding/json"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestThePublishersHandedOnAreBounded(t *testing.T) {
	now, p := time.Unix(1_800_000_000, 0), publishers{}
	p.advance("idle", 1, now.Add(-publisherLife))
	p.advance("live", 1, now)
	require.True(t, p.recent(now).advance("idle", 1, now))
	require.False(t, p.recent(now).advance("live", 1, now))

	for i := range 2 * maxPublishers {
		p.advance(strings.Repeat("long", 100)+strconv.Itoa(i), 1_000_000, now.Add(-time.Minute))
	}
	kept := p.recent(now)
	require.Len(t, kept, maxPublishers)
	require.False(t, kept.advance("live", 1, now))
	header, err := json.Marshal(kept)
	require.NoError(t, err)
	require.Less(t, len(header), 512<<10)
}
