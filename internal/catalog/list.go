// Package catalog finds streams by asking a store alone, and not Temporal.
package catalog

import (
	"context"
	"iter"

	"github.com/streambed/streambed"
)

// List yields all the streams that req selects, fetching req.Limit at a time.
func List(ctx context.Context, store streambed.Store, req streambed.ListRequest) iter.Seq2[streambed.Info, error] {
	return func(yield func(streambed.Info, error) bool) {
		for {
			page, err := store.List(ctx, req)
			if err != nil {
				yield(streambed.Info{}, err)
			}
			if err != nil || len(page) == 0 {
				return
			}
			for _, info := range page {
				if !yield(info, nil) {
					return
				}
			}
			req.After = &page[len(page)-1].Name
		}
	}
}

// IsDamaged reports whether a stream's state could not be read, so that info has only its ID and Name.
func IsDamaged(info *streambed.Info) bool { return info.Created.IsZero() }
