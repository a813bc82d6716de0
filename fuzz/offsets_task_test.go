package fuzz

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

func (x *offsetsTrial) effects() protocol.Effects {
	effects := protocol.Effects{Replaces: x.replaces}
	if !x.oneIn(3) {
		effects.Entries = x.batch()
	}
	switch x.number(16) {
	case 1, 2, 3, 4, 5, 6:
		reader := protocol.RunReader{ID: len(x.tasks), Start: x.start(), Topics: x.topics(), Published: x.number(len(effects.Entries) + 1), Announce: true}
		if len(reader.Topics) == 1 && x.oneIn(2) {
			reader.Start = streambed.Start{Origin: streambed.FromCarried}
		}
		effects.Watch = &protocol.Watch{Readers: []protocol.RunReader{reader}, Acked: x.acked.Number, Seen: x.acked.At, Floor: x.acked.At.Offset}
	case 7:
		effects.Watch = new(protocol.Watch)
	case 8, 9:
		effects.Truncate = x.offset()
	case 10:
		effects.Policy = new(x.policy())
	case 11, 12:
		effects.EndsRun, effects.Carry = true, []protocol.Carried{{Topic: offsetsPick(x, "a", "c"), At: x.cursor()}}
	case 13:
		effects.Close = offsetsPick(x, "", "", "", streambed.Completed)
	}
	return effects
}

func (x *offsetsTrial) stage() {
	n := len(x.tasks)
	s := modelStage{streambed.Task{ID: fmt.Sprint("task ", n), Run: fmt.Sprint(x.run), Started: int64(n)}, x.effects()}
	err := x.Stage(x.ctx, x.m.id, s.task, s.effects)
	if w := s.effects.Watch; w != nil && len(w.Readers) > 0 && offsetsNegative(w.Readers[0].Start) {
		x.fails(streambed.ErrInvalid, err)
		return
	}
	x.ok(err)
	x.m.stage(s)
	x.tasks, x.replaces = append(x.tasks, s), nil
}

func (x *offsetsTrial) promote(task streambed.Task) {
	want, refusal := x.m.promote(task)
	receipt, err := x.Promote(x.ctx, x.m.id, task)
	x.fails(refusal, err)
	require.Equal(x.t, want, receipt)
}

func (x *offsetsTrial) commit() {
	for x.stage(); len(x.m.stages) > 0; x.compareInfo() {
		x.promote(x.m.stages[0].task)
	}
	if x.oneIn(2) {
		x.wake()
	}
}

// settle promotes, drops or stages again one of the last tasks, whatever has become of it.
func (x *offsetsTrial) settle() {
	if len(x.tasks) == 0 {
		return
	}
	s := x.tasks[len(x.tasks)-1-x.number(min(len(x.tasks), 3))]
	_, done := x.m.receipt(s.task)
	switch choice := x.number(4); {
	case choice == 1:
		x.m.drop(s.task)
		x.ok(x.Drop(x.ctx, x.m.id, s.task))
	case choice == 2 && (done || x.m.staged(s.task) >= 0):
		x.ok(x.Stage(x.ctx, x.m.id, s.task, s.effects))
	default:
		x.promote(s.task)
	}
}

// nextRun continues as new, retries the run, or resets it or an earlier one.
func (x *offsetsTrial) nextRun() {
	x.replaces = nil
	switch x.number(3) {
	case 1:
		x.replaces = &protocol.Replacement{Run: fmt.Sprint(x.run)}
	case 2:
		back := x.number(min(x.run+1, 3))
		x.replaces = &protocol.Replacement{Run: fmt.Sprint(x.run - back), Reset: true, Continued: back > 0}
		if kept := len(x.tasks) - 1 - x.number(6); kept >= 0 {
			x.replaces.Kept = streambed.Task{ID: x.tasks[kept].task.ID, Started: x.tasks[kept].task.Started}
		}
	}
	x.run, x.acked = x.run+1, streambed.Wake{}
}

func (x *offsetsTrial) wake() {
	m, run := x.m, fmt.Sprint(x.run)
	wake, err := x.NextWake(x.ctx, streambed.WakeRequest{Stream: m.id, Run: run, Now: true})
	if m.reader == nil || m.live.ID != run {
		x.fails(protocol.ErrNotWatching, err)
		return
	}
	x.ok(err)
	require.Empty(x.t, m.between(wake.At, m.latest(), m.reader.Topics), "a wake shows all there is")
	require.True(x.t, wake.Number > x.acked.Number || wake.At == x.acked.At, "a number is not used twice")
	require.Len(x.t, wake.Places, 1)
	place := wake.Places[0]
	if m.reader.Start.Origin == streambed.FromCarried && place.From.Compare(m.place.From) > 0 {
		require.Empty(x.t, m.between(m.place.From, place.From, m.reader.Topics), "only other topics are passed over")
		m.place.From = place.From
	}
	require.Equal(x.t, m.place, place)
	x.sameDigest(wake.At.Offset, wake.Digest)
	if floor, reads := place.Floor(m.id, m.reader.Start.Skip); reads {
		m.live.shown = append(m.live.shown, modelShown{m.at(floor), wake})
	}
	x.acked = wake
}

func (x *offsetsTrial) endWatch() {
	run := fmt.Sprint(x.run)
	if x.ok(x.EndWatch(x.ctx, x.m.id, run)); x.m.live != nil && x.m.live.ID == run {
		x.m.reader = nil
	}
}

// replay reads what each run was last shown, however much has been truncated and reclaimed since.
func (x *offsetsTrial) replay() {
	for _, id := range slices.Sorted(maps.Keys(x.m.runs)) {
		all := x.m.runs[id].shown
		for _, shown := range all[max(len(all)-3, 0):] {
			to := shown.wake.At
			for from := shown.from; from.Compare(to) < 0; {
				page, err := x.Read(x.ctx, streambed.ReadRequest{Stream: x.m.id, Start: streambed.After(from), Pinned: true})
				require.NoError(x.t, err, "run %s was shown up to %d", id, to.Offset)
				require.NotEmpty(x.t, page.Records)
				x.compareRecords(from, nil, page)
				from = page.Next
			}
			if to.Offset > shown.from.Offset {
				digests, err := x.Digests(x.ctx, x.m.id, to.Offset)
				x.ok(err)
				require.Equal(x.t, shown.wake.Digest, digests[0])
			}
		}
	}
}

func (x *offsetsTrial) forget() {
	id := fmt.Sprint(x.number(x.run + 1))
	// A run's History goes long after its last task.
	if id != fmt.Sprint(x.run) && len(x.m.stages) == 0 {
		x.m.forget(id)
		x.ok(x.Review(x.ctx, x.m.id, protocol.Review{Forget: []string{id}}))
	}
	var want []protocol.Run
	for _, id := range slices.Sorted(maps.Keys(x.m.runs)) {
		if run := x.m.runs[id]; run != x.m.live {
			want = append(want, run.Run)
		}
	}
	runs, err := x.Runs(x.ctx, x.m.id, "", 1000)
	x.ok(err)
	for i := range runs {
		runs[i].Ended = time.Time{}
	}
	require.Equal(x.t, want, runs)
}
