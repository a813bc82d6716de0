//go:build postgres

package postgres

import (
	"context"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

// A batch whose callers have all left empties the watermark, perhaps just as another caller is about to read it.
func TestCallersThatGiveUpDoNotHideAStreamFromOthers(t *testing.T) {
	s := open(t, newURL(server))
	id := create(t, s, "s")
	running, stop := context.WithCancel(t.Context())
	var quitters errgroup.Group
	for range 2 {
		quitters.Go(func() error {
			for running.Err() == nil {
				ctx, cancel := context.WithCancel(running)
				go cancel()
				_, _ = s.Describe(ctx, id) // Whether it was cancelled in time does not matter.
				runtime.Gosched()
			}
			return nil
		})
	}
	var err error
	for i := 0; i < 2000 && err == nil; i++ {
		_, err = s.Describe(t.Context(), id)
	}
	stop()
	require.NoError(t, quitters.Wait())
	require.NoError(t, err)
}
