package remote

import (
	"context"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/remote/internal/wire"
)

// Erase implements [streambed.Store]. It needs a token that may write, and starts again after an outage.
func (c *Client) Erase(ctx context.Context, req streambed.EraseRequest) (streambed.EraseResult, error) {
	return call[streambed.EraseResult](ctx, c, c.rpc.Erase, req)
}

func (s service) Erase(ctx context.Context, in *wire.EraseRequest) (*wire.EraseResult, error) {
	return answer[*wire.EraseResult](in, func(req streambed.EraseRequest) (result streambed.EraseResult, err error) {
		err = s.lengthy(ctx, func(ctx context.Context) error {
			if result, err = s.store.Erase(ctx, req); err != nil {
				return err
			}
			// A backup that is being sent has links to the old files, in the scratch directory.
			select {
			case s.backup <- struct{}{}:
				<-s.backup
				return nil
			case <-ctx.Done():
				return ctx.Err()
			}
		})
		return result, err
	})
}
