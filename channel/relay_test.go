package channel_test

import (
	"context"
	"iter"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/channel"
	"github.com/streambed/streambed/engine"
	"github.com/streambed/streambed/protocol"
)

// A noticingStore reports whether a follower goes on after a page with an Aborted notice.
type noticingStore struct {
	protocol.Store
	wentOn chan bool
}

func (s noticingStore) Follow(ctx context.Context, req streambed.ReadRequest) iter.Seq2[streambed.Page, error] {
	return func(yield func(streambed.Page, error) bool) {
		for page, err := range s.Store.Follow(ctx, req) {
			goOn := yield(page, err)
			if len(page.Records) > 0 && page.Records[0].Kind == streambed.Aborted {
				select {
				case s.wentOn <- goOn:
				case <-ctx.Done():
				}
			}
			if !goOn {
				return
			}
		}
	}
}

// A relay that took the notice for news would start again at the same offset, and so for ever.
func TestARelayWaitsPastAnAbortedNotice(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	store, err := engine.Open("streams", engine.Options{FS: vfs.NewMem()})
	require.NoError(t, err)
	defer func() { require.NoError(t, store.Close()) }()
	stream, err := store.Create(ctx, streambed.Name{ID: "orders"}, streambed.CreateOptions{})
	require.NoError(t, err)
	_, err = streambed.NewProducer(store, stream.ID, streambed.ProducerOptions{ID: "p"}).Append(ctx, streambed.Entry{})
	require.NoError(t, err)
	require.NoError(t, store.Resolve(ctx, stream.ID, []protocol.Verdict{{Producer: "p", Outcome: streambed.Failed}}))

	name, _ := channel.OfStream(stream.Name, "")
	noticing := noticingStore{store, make(chan bool)}
	var polling sync.WaitGroup
	defer polling.Wait()
	defer cancel()
	polling.Go(func() {
		_, _ = channel.NewHub(noticing, nil).Poll(ctx, channel.Address{Name: name}, channel.PollOptions{After: 1, Wait: time.Minute}) // It is cancelled.
	})
	select {
	case wentOn := <-noticing.wentOn:
		require.True(t, wentOn)
	case <-ctx.Done():
		t.Fatal("the relay never read the notice")
	}
}
