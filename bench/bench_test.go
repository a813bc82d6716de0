package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTableJudgesEachTarget(t *testing.T) {
	chosen := []workload{
		{name: "rate", targets: []target{{against: bestPeer, bound: 4}, {against: diskLimit, bound: 0.5}}},
		{name: "time", targets: []target{{against: "slow", bound: 0.1}, {figure: "/p99", bound: 25}}},
	}
	rounds := results{
		{"rate", ours, 900, recordsPerSecond}, {"rate", ours, 3000, recordsPerSecond}, {"rate", ours, 3100, recordsPerSecond},
		{"rate", "slow", 100, recordsPerSecond}, {"rate", "fast", 1000, recordsPerSecond},
		{"rate", keeping, 2000, recordsPerSecond}, {"rate", diskLimit, 5000, recordsPerSecond},
		{"time", ours, 1, milliseconds}, {"time", "slow", 20, milliseconds}, {"time/p99", ours, 25.6789, milliseconds},
	}
	var out strings.Builder
	require.NoError(t, printTable(&out, chosen, rounds.medians()))
	var lines []string
	for line := range strings.Lines(out.String()) {
		lines = append(lines, strings.Join(strings.Fields(line), " "))
	}
	require.Equal(t, []string{
		"rate streambed 3,000 records/s",
		"rate slow 100 records/s 30x",
		"rate fast 1,000 records/s 3x MISSED: at least 4x best peer",
		"rate streambed-keep 2,000 records/s 1.5x",
		"rate fdatasync 5,000 records/s 0.6x met: at least 0.5x fdatasync",
		"time streambed 1 ms",
		"time slow 20 ms 0.05x met: at most 0.1x slow",
		"time/p99 streambed 25.7 ms MISSED: at most 25 ms",
	}, lines[1:])
}

func TestChoose(t *testing.T) {
	chosen, err := choose("catchup,append-1", "redis")
	require.NoError(t, err)
	var names []string
	for _, w := range chosen {
		require.Equal(t, entrants("redis"), w.entrants)
		names = append(names, w.name)
	}
	require.Equal(t, []string{"catchup", "append-1x1", "append-16x100"}, names)
	_, err = choose("cachup", "")
	require.ErrorContains(t, err, `no workload is called "cachup"`)
}

// Redis is left out, since it is a program to install.
func TestCheckFindsWhatWasNotWritten(t *testing.T) {
	for _, name := range []string{ours, diskLimit, "pebble", "tidwall", "jetstream"} {
		t.Run(name, func(t *testing.T) {
			run := &trial{ctx: t.Context(), trialSpec: trialSpec{entrant: entrant{System: name}, Dir: t.TempDir()}}
			defer func() { require.NoError(t, run.close()) }()
			s, err := run.open()
			require.NoError(t, err)
			data := cut([]byte("one two six ten "), 4)
			upTo := func(n int) func(int) (int, int) { return func(int) (int, int) { return 0, n } }
			require.NoError(t, load(s, data, 1, 7, 3))
			require.NoError(t, check(s, data, 1, upTo(7)))
			require.ErrorContains(t, check(s, data, 1, upTo(8)), "has 7 records")
			require.ErrorContains(t, check(s, cut([]byte("one two SIX ten "), 4), 1, upTo(7)), "2 of them wrong")
		})
	}
}
