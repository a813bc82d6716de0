package core

import (
	"context"
	"iter"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
)

// Describe implements [streambed.Store].
func (m Methods) Describe(ctx context.Context, id streambed.StreamID) (streambed.Info, error) {
	return ask(ctx, m, id, func(_ index.View, snapshot *index.Snapshot) (streambed.Info, error) { return snapshot.Info(), nil })
}

// Inspect implements [streambed.Store].
func (m Methods) Inspect(ctx context.Context, req streambed.InspectRequest) (streambed.Inspection, error) {
	// Only the writer's half knows the producers that have written since the checkpoint.
	in, err := decide(ctx, m, req.Stream, func(st *index.Stream, tx *index.Tx) (streambed.Inspection, error) { return st.Inspect(tx.View) })
	if err == nil && req.Contents {
		err = m.backend.Survey(ctx, req.Stream, func(v index.View) (err error) {
			in.Contents, err = index.Contents(v, &in.Info)
			return err
		})
	}
	return durable(in, err)
}

// Read implements [streambed.Store].
func (m Methods) Read(ctx context.Context, req streambed.ReadRequest) (streambed.Page, error) {
	if err := req.Validate(); err != nil {
		return streambed.Page{}, err
	}
	reader := index.NewReader(&req)
	reader.Ahead = m.lookaheads.take(&req)
	page, err := ask(ctx, m, req.Stream, reader.Next)
	m.lookaheads.keep(&req, &page, reader.Ahead)
	return page, err
}

// Follow implements [streambed.Store].
func (m Methods) Follow(ctx context.Context, req streambed.ReadRequest) iter.Seq2[streambed.Page, error] {
	return func(yield func(streambed.Page, error) bool) {
		if err := req.Validate(); err != nil {
			yield(streambed.Page{}, err)
			return
		}
		reader, first := index.NewReader(&req), true
		var page streambed.Page
		err := m.backend.Watch(ctx, req.Stream, func(v index.View, snapshot *index.Snapshot) (err error) {
			page, err = reader.Next(v, snapshot)
			return err
		}, func() (goOn, again bool) {
			if (first || len(page.Records) > 0 || page.Closed != "") && !yield(page, nil) {
				return false, false
			}
			first, page.Records = false, nil
			return page.Closed == "", page.More
		})
		if err != nil {
			yield(streambed.Page{}, err)
		}
	}
}
