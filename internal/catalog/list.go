// Package catalog finds streams by asking a store alone, and not Temporal.
package catalog

import (
	"context"
	"iter"

	"github.com/streambed/streambed"
)

// A Lister is the part of a [streambed.Store] that lists streams.
type Lister interface {
	List(ctx context.Context, req streambed.ListRequest) ([]streambed.Info, error)
}

// List yields all the streams that req selects, fetching req.Limit at a time.
func List(ctx context.Context, store Lister, req streambed.ListRequest) iter.Seq2[streambed.Info, error] {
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

// Groups returns each pair of Owner and Namespace that has a stream, or else a channel, with one call for each.
func Groups(ctx context.Context, store Lister, channels bool) (found []streambed.Name, err error) {
	for req := (streambed.ListRequest{Limit: 1, Channels: channels}); ; {
		page, err := store.List(ctx, req)
		if err != nil || len(page) == 0 {
			return found, err
		}
		group := streambed.Name{Owner: page[0].Name.Owner, Namespace: page[0].Name.Namespace}
		found = append(found, group)
		// No namespace sorts between these two.
		req.After = &streambed.Name{Owner: group.Owner, Namespace: group.Namespace + "\x00"}
		if channels {
			req.After.Channel = page[0].Name.Channel
		}
	}
}

// IsDamaged reports whether a stream's state could not be read, so that info has only its ID and Name.
func IsDamaged(info *streambed.Info) bool { return info.Created.IsZero() }
