package provider_test

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed/protocol"
)

// listingsKey has, in a context, a count of the times that open work is listed for it.
type listingsKey struct{}

type countsListings struct{ protocol.Store }

func (s countsListings) ListWork(ctx context.Context, req protocol.WorkRequest) ([]protocol.Work, error) {
	if count, ok := ctx.Value(listingsKey{}).(*atomic.Int32); ok && req.After == nil && !req.All {
		count.Add(1)
	}
	return s.Store.ListWork(ctx, req)
}

func TestAnActivityResolvesOpenWorkOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t, withStore(func(s protocol.Store) protocol.Store { return countsListings{s} }))
	firstOpened, secondOpened := make(chan struct{}), make(chan struct{})
	r.serve(func(ctx workflow.Context) (listings int32, _ error) {
		act(ctx, true)
		err := act(ctx, false).Get(ctx, &listings)
		return listings, err
	}, func(ctx context.Context, first bool) (int32, error) {
		if !first {
			<-firstOpened
		}
		var listings atomic.Int32
		_, err := tokens.Producer(context.WithValue(ctx, listingsKey{}, &listings))
		if first {
			close(firstOpened)
			<-secondOpened
		} else {
			close(secondOpened)
		}
		return listings.Load(), err
	})
	require.EqualValues(t, 1, result[int32](r, r.start()))
}
