package main

import (
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPlainErrorDropsOnlyTheLibrarysPrefixes(t *testing.T) {
	for text, want := range map[string]string{
		"streambed: opening: streambed: not found":        "opening: not found",
		"streambed: one\nstreambed: two":                  "one\ntwo",
		"streambed: schema=streambed: context canceled":   "schema=streambed: interrupted",
		"streambed: open /data/streambed: no such folder": "open /data/streambed: no such folder",
	} {
		require.Equal(t, want, plainError(errors.New(text)))
	}
}
