package postgres

import (
	"errors"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
)

// load brings the watermark up to date.
func (b *callBatch) load(x *session) error {
	st := b.stream
	x.begin(oneSnapshot)
	row, state, tail, err := b.fetch(x, false)
	if err != nil {
		return err
	}
	if !b.isDurable(st, row) {
		if err := x.confirm(b.open, st.id); err != nil {
			return err
		}
	}
	b.setWatermark(st, state, row.version, tail)
	b.execution = nil
	return nil
}

// fetch reads the stream, if there is one, and for followers the records past the watermark, if they are few.
func (b *callBatch) fetch(x *session, lock bool) (row streamRow, state *index.Stream, tail []streambed.Record, err error) {
	st := b.stream
	answer, view := x.queueStreamRow(st.id, lock), x.view(b.open).prefetch(st.hint)
	err = x.flush(b.open)
	if row = answer(); err != nil || row.version == "" {
		return row, nil, nil, err
	}
	if state, err = loadState(view, st.id); err != nil {
		return row, nil, nil, err
	}
	st.hint, st.checkpoint = view.nextHint, checkpoint{row.version, view.read(index.HeadKey(st.id))}
	shown := st.Snapshot()
	if shown != nil && st.Followed() && state.Head.End-shown.End <= streambed.MaxPageRecords {
		// Followers that meet an error here meet it again themselves.
		page, err := index.NewReader(&streambed.ReadRequest{Start: streambed.After(shown.Latest())}).Next(view, &index.Snapshot{Head: state.Head})
		if errors.Is(err, errDatabase) {
			return row, nil, nil, err
		} else if !page.More {
			tail = page.Records
		}
	}
	return row, state, tail, nil
}

// loadState reads a stream whose row exists.
func loadState(view index.View, id streambed.StreamID) (*index.Stream, error) {
	state, err := index.Load(view, id)
	if errors.Is(err, streambed.ErrNotFound) {
		err = &streambed.CorruptError{Stream: id, Cause: errors.New("its head is missing")}
	}
	return state, err
}
