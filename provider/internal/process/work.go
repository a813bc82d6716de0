package process

import (
	"context"

	"github.com/streambed/streambed/protocol"
)

// ListWork returns every page of a stream's work.
func ListWork(ctx context.Context, store protocol.Store, req protocol.WorkRequest) (all []protocol.Work, _ error) {
	for {
		page, err := store.ListWork(ctx, req)
		if len(page) == 0 {
			return all, err
		}
		all, req.After = append(all, page...), &page[len(page)-1]
	}
}
