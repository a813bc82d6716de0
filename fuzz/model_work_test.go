package fuzz

import (
	"math"
	"slices"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// A modelWork is what a model knows of a producer across its attempts.
type modelWork struct {
	// standing has the offset of every record that no notice has taken back.
	standing []int64
	wrote    bool
	// started is the newest attempt's time, and latest the latest since one had none.
	started, latest int64
	ended           streambed.Outcome
}

func (m *model) workOf(producer string) *modelWork {
	if m.work[producer] == nil {
		m.work[producer] = new(modelWork)
	}
	return m.work[producer]
}

func (m *model) takeBack(producer string, attempt, keep int64) {
	w := m.workOf(producer)
	if kept, _ := slices.BinarySearch(w.standing, keep); kept < len(w.standing) {
		m.notice(producer, attempt, max(keep, w.standing[0]))
		w.standing = w.standing[:kept]
	}
}

func (m *model) newAttempt(producer string, attempt, started, keep int64) {
	m.takeBack(producer, attempt, keep)
	delete(m.written, producer)
	m.begun[producer] = attempt
	w := m.workOf(producer)
	w.started, w.latest = started, max(w.latest, started)
	if started == 0 {
		w.latest = 0
	}
}

func (m *model) beginAttempt(req protocol.AttemptRequest) (int64, error) {
	w, newest, attempt := m.workOf(req.Producer), m.producer(req.Producer).Attempt, req.Attempt
	switch {
	case w.ended != "":
		return 0, &streambed.AbortedError{Producer: req.Producer, Outcome: w.ended}
	case req.Started == 0 && attempt == newest, req.Started != 0 && req.Started == w.started:
		return newest, nil
	case req.Started == 0 && attempt < newest, req.Started != 0 && (req.Started <= w.latest || newest == math.MaxInt64):
		return 0, &streambed.StaleAttemptError{Producer: req.Producer, Attempt: attempt, Newest: newest}
	case m.closed != "":
		return 0, streambed.ErrStreamClosed
	}
	attempt = max(attempt, newest+1)
	m.newAttempt(req.Producer, attempt, req.Started, req.Keep)
	return attempt, nil
}

func (m *model) applyVerdict(v protocol.Verdict) {
	w, newest := m.workOf(v.Producer), m.producer(v.Producer).Attempt
	switch {
	case newest == 0:
	case v.Void:
		m.takeBack(v.Producer, min(newest, math.MaxInt64-1)+1, 0)
		w.ended = streambed.Ended
	case w.ended == "":
		if v.Started != 0 && w.started != 0 && v.Started != w.started {
			newest++
			m.newAttempt(v.Producer, newest, v.Started, 0)
		}
		w.ended = v.Outcome
		if v.Outcome != "" && w.wrote {
			m.notice(v.Producer, newest, 0)
			m.log[len(m.log)-1].Entry = streambed.Entry{Kind: streambed.Aborted, Body: []byte(v.Outcome)}
		}
	}
}
