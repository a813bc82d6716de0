package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
)

func TestTailEndsThoughItsFiltersEmptyTheLastPage(t *testing.T) {
	page := numbers(0, streambed.MaxPageRecords)
	bothWays(t, func(t *testing.T, via reach) {
		sh := via(t, newStore(t, func(s *seeder) {
			s.create(streambed.Name{ID: "n"})
			s.put("q", 1, values("wanted", strings.Fields(page)...)...)
			s.put("p", 1, values("wanted", `"draft"`)...)
			s.put("p", 2, values("other", `"final"`)...)
		}))
		require.Equal(t, page, sh.ok("tail", "n", "--all", "--topic", "wanted", "--values", "--skip-superseded"))
	})
}
