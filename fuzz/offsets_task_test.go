package fuzz

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

func (x *offsetsTrial) effects() (effects protocol.Effects) {
	if !x.oneIn(3) {
		effects.Entries = x.batch()
	}
	switch x.number(16) {
	case 1, 2, 3, 4, 5, 6:
		reader := x.reader(len(x.tasks))
		reader.Published, reader.Announce, reader.Idle = x.number(len(effects.Entries)+1), x.oneIn(4), x.oneIn(4)
		effects.Watch = &protocol.Watch{Readers: []protocol.RunReader{reader}, Seen: x.seen, Floor: x.seen.Offset}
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
	case 14:
		effects.Verdicts = x.verdicts()
	}
	return effects
}

func (x *offsetsTrial) stage() {
	n := len(x.tasks)
	s := modelStage{streambed.Task{ID: modelTaskID(int64(n)), Run: fmt.Sprint(x.run), Started: int64(n)}, x.effects(), x.m.held}
	// A task that has looked says what it saw, even if it has no reader left.
	if s.shown != nil {
		s.effects.Watch = cmp.Or(s.effects.Watch, new(protocol.Watch))
		s.effects.Watch.Seen, s.effects.Watch.Floor = s.shown.view.At, s.shown.from.Offset
	}
	err := x.Stage(x.ctx, x.m.id, s.task, s.effects)
	if w := s.effects.Watch; w != nil && len(w.Readers) > 0 && offsetsNegative(w.Readers[0].Start) {
		x.fails(streambed.ErrInvalid, err)
		return
	}
	x.ok(err)
	x.m.stage(s)
	x.tasks = append(x.tasks, s)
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
		x.look()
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
	var replaces *protocol.Replacement
	switch x.number(3) {
	case 1:
		replaces = &protocol.Replacement{Run: fmt.Sprint(x.run)}
	case 2:
		back := x.number(min(x.run+1, 3))
		replaces = &protocol.Replacement{Run: fmt.Sprint(x.run - back), Reset: true, Continued: back > 0}
		if kept := len(x.tasks) - 1 - x.number(6); kept >= 0 {
			replaces.Kept = streambed.Task{ID: x.tasks[kept].task.ID, Started: x.tasks[kept].task.Started}
		}
	}
	x.run, x.seen, x.m.held = x.run+1, streambed.Cursor{}, nil
	if replaces != nil {
		x.begin(replaces)
	}
}

// begin makes the run live, once the stages are out of the way.
func (x *offsetsTrial) begin(replaces *protocol.Replacement) {
	m, run := x.m, fmt.Sprint(x.run)
	for m.live == nil || m.live.ID != run {
		info, err := x.Describe(x.ctx, m.id)
		x.ok(err)
		err = x.BeginRun(x.ctx, m.id, info.Generation, run, replaces)
		if len(m.stages) == 0 {
			x.ok(err)
			m.beginRun(run, replaces)
			if m.closed != "" {
				m.endRun()
			}
			return
		}
		x.fails(protocol.ErrEarlierStage, err)
		x.promote(m.stages[0].task)
		x.compareInfo()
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
