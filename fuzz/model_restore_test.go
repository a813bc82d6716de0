package fuzz

import (
	"maps"
	"slices"

	"github.com/streambed/streambed"
)

// clone returns a model that shares nothing with m which either of them changes.
func (m *model) clone() *model {
	c := *m
	c.log, c.stages = slices.Clone(m.log), slices.Clone(m.stages)
	c.begun, c.carried = maps.Clone(m.begun), maps.Clone(m.carried)
	c.written = map[string][]streambed.Record{}
	for producer, records := range m.written {
		c.written[producer] = slices.Clone(records)
	}
	c.work = map[string]*modelWork{}
	for producer, work := range m.work {
		copied := *work
		copied.standing = slices.Clone(work.standing)
		c.work[producer] = &copied
	}
	c.runs = map[string]*modelRun{}
	for id, run := range m.runs {
		c.runs[id] = run.clone()
	}
	if m.live != nil {
		c.live = c.runs[m.live.ID]
	}
	return &c
}

func (r *modelRun) clone() *modelRun {
	c := *r
	c.carried, c.receipts, c.shown = maps.Clone(r.carried), maps.Clone(r.receipts), slices.Clone(r.shown)
	return &c
}

// label gives a cursor the epoch of the record or notice that takes the log up to it. Past the end, that is the one to come.
func (m *model) label(c streambed.Cursor) streambed.Cursor {
	at := slices.IndexFunc(m.log, func(r streambed.Record) bool { return r.Cursor(m.id).Compare(c) >= 0 })
	switch {
	case c.Compare(streambed.Cursor{}) <= 0:
		c.Epoch = streambed.FirstEpoch
	case at < 0:
		c.Epoch = m.epoch
	default:
		c.Epoch = m.log[at].Epoch
	}
	return c
}

// isLost reports whether a cursor was given out for a record or notice that is no longer in the log.
func (m *model) isLost(c streambed.Cursor) bool {
	return c.Stream == m.id && c.Epoch != 0 && (c.Compare(m.latest()) > 0 || c != m.label(c))
}
