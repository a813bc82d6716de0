package provider_test

import (
	"slices"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
)

// browserFolds returns the text that each way of reading in a browser ends with. The build tag "node" sets it.
var browserFolds func(r *rig) []string

// fold is the one that docs/subscribers.md gives.
func (r *rig) fold(start streambed.Start) []string {
	var kept []provider.Record[string]
	for _, record := range collect(r.t, tokens.Subscribe(r.ctx, r.stream(), start)) {
		if record.Kind == streambed.Data {
			kept = append(kept, record)
		}
		if record.Kind == streambed.Superseded {
			kept = slices.DeleteFunc(kept, record.Supersedes)
		}
	}
	return shown(kept)
}

// stands waits for the stream to end, and checks that every fold leaves these tokens.
func (r *rig) stands(want ...string) {
	r.t.Helper()
	require.Equal(r.t, want, r.fold(streambed.Beginning()), "of %q", r.told())
	require.Equal(r.t, want, r.fold(streambed.Beginning().SkipSuperseded()), "skipping what is superseded")
	if browserFolds != nil {
		text := strings.Join(want, "")
		require.Equal(r.t, []string{text, text}, browserFolds(r), "in a browser")
	}
}

// told waits for the stream to end, and returns its tokens and notices. An Aborted notice shows as its outcome.
func (r *rig) told() (all []string) {
	for _, record := range collect(r.t, tokens.Subscribe(r.ctx, r.stream())) {
		if record.Kind == streambed.Aborted {
			all = append(all, "<"+string(record.Outcome)+">")
		} else {
			all = append(all, show(record))
		}
	}
	return all
}
