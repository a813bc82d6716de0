package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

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
		{"rate", keeping, 2000, recordsPerSecond}, {"rate", diskLimit, 5000, recordsPerSecond}, {"rate", bareLog, 6000, recordsPerSecond},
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
		"rate bare-log 6,000 records/s 0.5x",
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

func TestAFailedTrialCostsOnlyItsOwnFigures(t *testing.T) {
	s, turns := settings{Dir: t.TempDir(), Rounds: 3}, map[entrant]int{}
	w := &workload{name: "seek", entrants: tenfold(1)}
	all, err := runWorkload(t.Context(), s, w, func(_ context.Context, spec trialSpec, _ bool) (results, error) {
		if turns[spec.entrant]++; spec.Size == 1 && turns[spec.entrant] == 2 {
			return nil, errors.New("broken")
		}
		run := trial{trialSpec: spec}
		run.report("/memory", float64(turns[spec.entrant]), mebibytes)
		return run.measured, os.MkdirAll(spec.Dir, 0o700)
	})
	require.EqualError(t, err, "seek, streambed, round 2: broken")
	require.Equal(t, results{{"seek/memory@10", ours, 2, mebibytes}}, all.medians())
	left, err := os.ReadDir(s.Dir)
	require.NoError(t, err)
	require.Empty(t, left)

	file := filepath.Join(s.Dir, "medians.json")
	require.NoError(t, all.medians().save(file))
	all, err = loadResults(file)
	require.NoError(t, err)
	require.False(t, all.cover(w))
	require.False(t, append(all, result{Workload: "seeker@1", System: ours}).cover(w))
	require.True(t, append(all, result{Workload: "seek@1", System: ours}).cover(w))
}

// Redis is left out, since it is a program to install.
func TestCheckFindsWhatWasNotWritten(t *testing.T) {
	for _, name := range []string{ours, diskLimit, bareFiles, bareKeep, "pebble", "tidwall", "jetstream"} {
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

// A tally is a system that notes the most records it has had unacknowledged.
type tally struct {
	system
	unacknowledged, most int
}

func (s *tally) writer(int) (writer, error) {
	return func(bodies [][]byte) error {
		s.most = max(s.most, len(bodies))
		return nil
	}, nil
}

type pipelinedTally struct{ *tally }

//nolint:unparam // The interface has the error.
func (s pipelinedTally) sender(int) (send func([]byte) error, flush func() error, err error) {
	send = func([]byte) error {
		s.unacknowledged++
		s.most = max(s.most, s.unacknowledged)
		return nil
	}
	flush = func() error {
		s.unacknowledged = 0
		return nil
	}
	return send, flush, nil
}

func TestEverySystemSendsWithTheSameWindow(t *testing.T) {
	batched, pipelined := new(tally), new(tally)
	for _, s := range []system{batched, pipelinedTally{pipelined}} {
		run, err := sendLoop(s, 0)
		require.NoError(t, err)
		for count := 0; count < 3*window; {
			var stop atomic.Bool
			time.AfterFunc(10*time.Millisecond, func() { stop.Store(true) })
			count, err = run(cut([]byte("one two "), 4).feed(0), &stop)
			require.NoError(t, err)
		}
	}
	require.Equal(t, []int{window, window}, []int{batched.most, pipelined.most})
}

func TestSearchFindsTheMostStreamsThoughAProbeStalls(t *testing.T) {
	for _, most := range []int{3, 400, 1500, 2700, 11_000} {
		for stalled := -1; stalled < 4; stalled++ {
			probes := 0
			best, err := searchStreams(1500, settings{}.probes(), func(streams int) (chatsOutcome, error) {
				outcome := chatsOutcome{streams: streams}
				if streams > most || probes == stalled {
					outcome.p99 = chatsBound
				}
				probes++
				return outcome, nil
			})
			require.NoError(t, err)
			require.LessOrEqual(t, best.streams, most)
			if stalled < 0 && most > 100 {
				require.InEpsilon(t, most, best.streams, 0.06)
			} else if most > 100 {
				require.InEpsilon(t, most, best.streams, 0.3, "stalled at probe %d", stalled)
			}
		}
	}
}

// loopback is a chat system whose tokens go through carry.
func loopback(carry func(e event, to chan<- event)) chatSystem {
	return func(ctx context.Context, _ *trial, _ context.CancelCauseFunc) (chatOpener, error) {
		return func(int) ([]chat, error) {
			tokens := make(chan event, window)
			context.AfterFunc(ctx, func() { tokens <- event{} })
			send := func(e event) error {
				carry(e, tokens)
				return nil
			}
			return []chat{{send, func(yield func(event, error) bool) {
				for yield(<-tokens, ctx.Err()) {
					continue
				}
			}}}, nil
		}, nil
	}
}

func probeOneChat(t *testing.T, start chatSystem) (chatsOutcome, error) {
	text, err := findText(t.Context(), "")
	require.NoError(t, err)
	run := &trial{ctx: t.Context(), trialSpec: trialSpec{Settings: settings{Text: text}, Dir: t.TempDir()}}
	defer func() { require.NoError(t, run.close()) }()
	room, err := newChatRoom(run, start)
	require.NoError(t, err)
	room.patient = true
	return room.probe(1, 6*tokenPeriod)
}

func TestChatsCheckEachTokenAndCountALateSender(t *testing.T) {
	_, err := probeOneChat(t, embeddedChats)
	require.NoError(t, err)
	_, err = probeOneChat(t, bareChats)
	require.NoError(t, err)

	slow, err := probeOneChat(t, loopback(func(e event, to chan<- event) {
		to <- e
		time.Sleep(2 * tokenPeriod)
	}))
	require.NoError(t, err)
	require.GreaterOrEqual(t, slow.p99, 5*tokenPeriod)

	for _, copies := range []int{0, 2} {
		_, err = probeOneChat(t, loopback(func(e event, to chan<- event) {
			for i := 0; i < copies && e.Index == 3; i++ {
				to <- e
			}
			if e.Index != 3 {
				to <- e
			}
		}))
		require.ErrorContains(t, err, "of a stream is")
	}
}

func TestFillTables(t *testing.T) {
	known := []workload{
		{name: "rate", targets: []target{{against: bestPeer, bound: 4}}},
		{name: "time", targets: []target{{figure: "@1000", against: "slow", bound: 1.0 / 30}}},
		{name: "new", targets: []target{{bound: 25}}},
	}
	all := results{
		{"rate", ours, 3000, recordsPerSecond}, {"rate", "fast", 1000, recordsPerSecond}, {"rate/cpu", ours, 1, microsPerRecord},
		{"time@1000", ours, 2, milliseconds}, {"time@1000", "slow", 100, milliseconds}, {"time@10", ours, 1, milliseconds},
		{"failed", "slow", 1, milliseconds}, {"new", ours, 5, milliseconds},
		{"variant", keeping, 2, milliseconds}, {"variant", "slow", 4, milliseconds},
	}
	page := func(rows ...string) string {
		const before = "| `rate` | is not in a table of figures |\n\n" + figureTable + "\n|---|---|---|---|---|\n"
		return strings.ReplaceAll(before+strings.Join(rows, "\n")+"\n\nText.\n", "'", "`")
	}
	const failed = "| 'failed' | Kept | 7 ms | | |"
	want := page(
		"| 'rate' | Flat out | 3,000 records/s | 3x 'fast' (1,000) | 4x the best peer: **missed** |",
		"| 'time' | p99 | At 10: 1 ms<br>At 1,000: 2 ms | At 1,000: 1/50 of 'slow' (100) | At 1,000: 1/30 of 'slow' |",
		failed,
		"| 'variant' | | 2 ms, for 'streambed-keep' | 0.5x 'slow' (4) | |",
		"| 'new' | | 5 ms | | 25 ms |")
	for _, old := range []string{page("| 'rate' | Flat out | old | old | old |", "| 'time' | p99 | | | |", failed, "| 'variant' | | | | |"), want} {
		filled, err := fillTables(old, known, all)
		require.NoError(t, err)
		require.Equal(t, want, filled)
	}
}
