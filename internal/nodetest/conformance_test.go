//go:build node

package nodetest

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed/web"
)

func TestDurableStreamsConformance(t *testing.T) {
	// One test sends this origin in a preflight. Nothing connects to it.
	_, url := serve(t, "", anyone, web.Options{LongPollTimeout: 2 * time.Second, Origins: []string{"https://example.com"}})
	require.Equal(t, 250, vitest(t, "conformance.test.js", "^(?!.*Fork - )", "STREAMBED_URL="+url))
}
