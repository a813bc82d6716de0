package fuzz

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/streambed/streambed"
)

// The rules that an audit holds a stream to.
const (
	ruleFold    = "the fold is the output of the attempts that were kept"
	ruleFence   = "no record lands after the workflow has moved on"
	ruleAborted = "an activity that wrote and did not succeed has one Aborted notice"
	ruleNoCost  = "a success that replaces nothing has no notice"
)

// chaosEvents must each have left their mark on a stream, in a turn that was kept.
var chaosEvents = []string{
	"first attempt succeeded", "retry wrote", "retry wrote nothing", "activity reset", "resumed from a checkpoint",
	string(streambed.Failed), string(streambed.TimedOut), string(streambed.Canceled), string(streambed.Ended), "wrote past a cancellation",
	"retry undid an activity", "reset undid an activity", "reset kept an activity", "reset went back past another",
}

// A chaosAudit holds conversations' streams against their Histories.
type chaosAudit struct {
	// findings are by the rule that was broken.
	findings map[string][]string
	events   map[string]int
}

func (a *chaosAudit) missing() []string {
	return slices.DeleteFunc(slices.Clone(chaosEvents), func(event string) bool { return a.events[event] > 0 })
}

func (a *chaosAudit) count(event string, happened bool) {
	if happened {
		a.events[event]++
	}
}

// A loggedRow is a data record of a conversation.
type loggedRow struct {
	chaosRow
	offset int64
	// attempt is the number that the store gave it, which a reset does not lower.
	attempt  int64
	producer string
}

// A streamAudit is the audit of one stream.
type streamAudit struct {
	*chaosAudit
	id string
	// rows are all that were ever written, and standing those that the fold ends with.
	rows, standing []loggedRow
	// notices are by producer.
	notices map[string][]streambed.Record
}

func (s *streamAudit) report(rule, format string, args ...any) {
	s.findings[rule] = append(s.findings[rule], s.id+": "+fmt.Sprintf(format, args...))
}

func (a *chaosAudit) check(chain *chaosChain, records []streambed.Record) {
	if a.events == nil {
		a.findings, a.events = map[string][]string{}, map[string]int{}
	}
	s := &streamAudit{chaosAudit: a, id: chain.id, notices: map[string][]streambed.Record{}}
	s.fold(records)
	s.checkFence()
	var want []chaosRow
	keptNonces := map[string]bool{}
	for _, run := range chain.kept {
		for _, turn := range run.turns() {
			keptNonces[turn.Row.Nonce] = true
			if turn.Publishes {
				want = append(want, turn.Row)
			}
			rows := s.checkTurn(turn)
			want = append(want, rows...)
			inherited := len(rows) > 0 && turn.run != run.id
			a.count("reset kept an activity", inherited)
			a.count("reset went back past another", inherited && run.fork < run.base.fork)
		}
	}
	if got := valuesOf(s.standing); !slices.Equal(got, want) {
		same := 0
		for same < min(len(got), len(want)) && got[same] == want[same] {
			same++
		}
		s.report(ruleFold, "after %d rows it has %+v, and History has %+v", same, got[same:min(same+1, len(got))], want[same:min(same+1, len(want))])
	}
	undone := slices.ContainsFunc(s.rows, func(row loggedRow) bool { return row.producer != "" && !keptNonces[row.Nonce] })
	a.count("retry undid an activity", undone && chain.retries > 0 && chain.resets == 0)
	a.count("reset undid an activity", undone && chain.resets > 0 && chain.retries == 0)
}

// fold is the one that the docs give to clients.
func (s *streamAudit) fold(records []streambed.Record) {
	for _, r := range records {
		if r.Kind == streambed.Superseded {
			s.standing = slices.DeleteFunc(s.standing, func(old loggedRow) bool { return old.producer == r.Producer && old.offset >= r.From })
		}
		if r.Kind.IsNotice() {
			s.notices[r.Producer] = append(s.notices[r.Producer], r)
			continue
		}
		row := loggedRow{offset: r.Offset, attempt: r.Attempt, producer: r.Producer}
		if err := json.Unmarshal(r.Body, &row.chaosRow); err != nil {
			s.report(ruleFold, "offset %d: %v", r.Offset, err)
		}
		s.rows, s.standing = append(s.rows, row), append(s.standing, row)
	}
}

// checkFence needs no History: runs and their turns follow one another, so the stream must never go back to an earlier one.
func (s *streamAudit) checkFence() {
	left := map[string]bool{}
	for i := 1; i < len(s.rows); i++ {
		before, row := s.rows[i-1], s.rows[i]
		if row.Run != before.Run {
			left[before.Run] = true
		}
		if left[row.Run] || (row.Run == before.Run && row.Turn < before.Turn) {
			s.report(ruleFence, "%+v comes after %+v", row, before)
			return
		}
	}
}

// checkTurn checks the notices of a kept turn's activity, and returns the rows of it that must stand.
func (s *streamAudit) checkTurn(turn *keptTurn) []chaosRow {
	written := filterRows(s.rows, func(row loggedRow) bool {
		return row.producer != "" && row.Nonce == turn.Row.Nonce && row.Run == turn.run
	})
	want := s.keptRows(turn, written)
	if turn.rows != nil && *turn.rows != len(want) {
		s.report(ruleFold, "%+v reported %d rows, and %d landed", *turn, *turn.rows, len(want))
	}
	for i, row := range want {
		if row.Index != i {
			s.report(ruleFold, "%+v is row %d of its turn", row, i)
			break
		}
	}
	if len(written) > 0 {
		s.checkNotices(turn, s.notices[written[0].producer], len(want) == len(written))
		s.countEvents(turn, written, want)
	}
	return valuesOf(want)
}

// keptRows picks the rows that Temporal kept from those that an activity's attempts wrote.
func (s *streamAudit) keptRows(turn *keptTurn, written []loggedRow) []loggedRow {
	switch {
	case len(written) == 0:
		return nil
	case turn.Fate == fateCheckpoints:
		// An import always succeeds. Each of its rows is that of the last attempt to write it.
		return filterRows(written, func(row loggedRow) bool {
			return !slices.ContainsFunc(written, func(other loggedRow) bool { return other.Index == row.Index && other.Started > row.Started })
		})
	case turn.started != 0:
		return filterRows(written, func(row loggedRow) bool { return row.Started == turn.started })
	}
	// The workflow did not wait to learn which attempt was the last. That is the last to have written, unless
	// a later one had begun and so superseded it. Its notice then has a higher number than any that wrote.
	last := written[len(written)-1]
	for _, notice := range s.notices[last.producer] {
		if notice.Kind == streambed.Superseded && notice.Offset > last.offset && notice.Attempt > last.attempt {
			return nil
		}
	}
	return filterRows(written, func(row loggedRow) bool { return row.Started == last.Started })
}

func (s *streamAudit) checkNotices(turn *keptTurn, notices []streambed.Record, allStand bool) {
	var got, want []streambed.Outcome
	for _, notice := range notices {
		if notice.Kind == streambed.Aborted {
			got = append(got, notice.Outcome())
		}
	}
	if turn.outcome != streambed.Completed {
		want = append(want, turn.outcome)
	} else if allStand && len(notices) > 0 {
		s.report(ruleNoCost, "%+v has %d", *turn, len(notices))
	}
	if !slices.Equal(got, want) {
		s.report(ruleAborted, "%+v has %q", *turn, got)
	}
}

func (s *streamAudit) countEvents(turn *keptTurn, written, kept []loggedRow) {
	succeeded, replaced := turn.outcome == streambed.Completed, len(kept) < len(written)
	s.count(string(turn.outcome), !succeeded)
	s.count("retry wrote nothing", succeeded && len(kept) == 0)
	for i := 1; i < len(written); i++ {
		s.count("activity reset", written[i].Started > written[i-1].Started && written[i].Attempt <= written[i-1].Attempt)
	}
	if len(kept) > 0 {
		s.count("first attempt succeeded", succeeded && !replaced && kept[0].Attempt == 1)
		s.count("retry wrote", succeeded && replaced)
		s.count("resumed from a checkpoint", kept[0].Started != kept[len(kept)-1].Started)
		s.count("wrote past a cancellation", turn.outcome == streambed.Canceled && turn.rows != nil)
	}
}

func filterRows(rows []loggedRow, keep func(loggedRow) bool) []loggedRow {
	return slices.DeleteFunc(slices.Clone(rows), func(row loggedRow) bool { return !keep(row) })
}

func valuesOf(rows []loggedRow) (values []chaosRow) {
	for _, row := range rows {
		values = append(values, row.chaosRow)
	}
	return values
}
