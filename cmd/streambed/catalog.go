package main

import (
	"context"
	"errors"
	"iter"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

type infos = iter.Seq2[streambed.Info, error]

// unsettled yields the streams that have a stage. One whose state is damaged has only its ID.
func unsettled(ctx context.Context, store protocol.Store) infos {
	return func(yield func(streambed.Info, error) bool) {
		for after := (streambed.StreamID{}); ; {
			page, err := store.Pending(ctx, after)
			if err != nil {
				yield(streambed.Info{}, err)
			}
			if err != nil || len(page) == 0 {
				return
			}
			for _, pending := range page {
				if after = pending.Stream; !pending.Staged {
					continue
				}
				info, err := store.Describe(ctx, pending.Stream)
				if isDamage(err) {
					info, err = streambed.Info{ID: pending.Stream}, nil
				} else if errors.Is(err, streambed.ErrNotFound) || (err == nil && len(info.Stages) == 0) {
					continue
				}
				if !yield(info, err) || err != nil {
					return
				}
			}
		}
	}
}
