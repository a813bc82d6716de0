package storetest

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

func (f *fixture) setListener(l protocol.Listener) protocol.Listener {
	f.t.Helper()
	l, err := f.SetListener(f.ctx, protocol.ListenerRequest{Stream: f.id, Listener: l})
	f.ok(err)
	return l
}

func (f *fixture) removeListener(id string) {
	f.t.Helper()
	gone, err := f.SetListener(f.ctx, protocol.ListenerRequest{Stream: f.id, Listener: protocol.Listener{ID: id}, Remove: true})
	f.ok(err)
	require.Zero(f.t, gone)
}

func (f *fixture) listeners(after int64) protocol.Listeners {
	f.t.Helper()
	listeners, err := f.Listeners(f.ctx, protocol.ListenersRequest{Stream: f.id, After: after})
	f.ok(err)
	return listeners
}

// requireWaits checks that a call gives no answer until change has run, and then does.
func (f *fixture) requireWaits(call func(context.Context) error, change func()) {
	f.t.Helper()
	brief, cancel := context.WithTimeout(f.ctx, 50*time.Millisecond)
	defer cancel()
	answered := make(chan error, 1)
	go func() { answered <- call(f.ctx) }()
	require.ErrorIs(f.t, call(brief), context.DeadlineExceeded)
	change()
	f.ok(<-answered)
}

var channelChecks = []check{
	{"AreNamedAndListedApart", func(t *testing.T, f *fixture) {
		owner := streambed.Name{Owner: streambed.OwnerWorkflow, ID: "w", Run: "r"}
		linked, independent := owner, fixtureName
		linked.Channel, independent.Channel = "c\x00", fixtureName.ID
		streams, channels := []streambed.Name{fixtureName, f.create(owner).Name}, []streambed.Name{f.create(independent).Name, f.create(linked).Name}
		f.andReopened(func() {
			require.Equal(t, streams, f.list(streambed.ListRequest{}))
			require.Equal(t, streams[1:], f.list(streambed.ListRequest{Prefix: &owner}))
			require.Equal(t, channels, f.list(streambed.ListRequest{Channels: true, Limit: 1}))
			require.Equal(t, channels[1:], f.list(streambed.ListRequest{Channels: true, Prefix: &owner}))
		})
	}},
	{"TakeWritesWhenOwnedAndClosed", func(t *testing.T, f *fixture) {
		f.id = f.create(streambed.Name{Owner: streambed.OwnerWorkflow, ID: "w", Run: "r", Channel: "c"}).ID
		f.ok(second(f.Write(f.ctx, streambed.WriteRequest{Stream: f.id, Entries: entries("a"), Version: "1"})))
		f.ok(f.CloseStream(f.ctx, f.id, streambed.Completed))
		f.ok(second(f.Write(f.ctx, streambed.WriteRequest{Stream: f.id, Entries: entries("b"), Version: "2"})))
		f.andReopened(func() { require.Equal(t, "a b", f.all()) })
	}},
}

var listenerChecks = []check{
	{"ChangeOnlyFromTheirRevision", func(t *testing.T, f *fixture) {
		first := f.setListener(protocol.Listener{ID: "b", Callback: true, Data: []byte("1"), Secret: []byte("s")})
		require.Positive(t, first.Revision)
		require.Equal(t, first, f.setListener(protocol.Listener{ID: "b", Data: []byte("again")}))
		next := f.setListener(protocol.Listener{ID: "b", Revision: first.Revision, Data: []byte("2")})
		require.Equal(t, protocol.Listener{ID: "b", Revision: next.Revision, Callback: true, Data: []byte("2"), Secret: []byte("s")}, next)
		require.Equal(t, next, f.setListener(first))
		other := f.setListener(protocol.Listener{ID: "a"})
		next.Secret = nil
		f.andReopened(func() {
			require.Equal(t, []protocol.Listener{other, next}, f.listeners(0).All)
			require.Equal(t, 2, f.info().Listeners)
			require.Equal(t, []protocol.Pending{{Stream: f.id, Callbacks: true}}, f.pending(streambed.StreamID{}))
		})
		f.removeListener("b")
		f.removeListener("b")
		require.Zero(t, f.setListener(next), "a change does not bring back a listener")
		require.Equal(t, 1, f.info().Listeners)
		require.Empty(t, f.pending(streambed.StreamID{}))
		require.Greater(t, f.setListener(protocol.Listener{ID: "b"}).Revision, other.Revision)
	}},
	{"AreBounded", func(t *testing.T, f *fixture) {
		add := func(l protocol.Listener) error {
			return second(f.SetListener(f.ctx, protocol.ListenerRequest{Stream: f.id, Listener: l}))
		}
		require.ErrorIs(t, add(protocol.Listener{}), streambed.ErrInvalid)
		require.ErrorAs(t, add(protocol.Listener{ID: "big", Data: make([]byte, protocol.MaxListenerBytes+1)}), new(*streambed.LimitError))
		var adding errgroup.Group
		adding.SetLimit(8)
		for i := range protocol.MaxListeners {
			adding.Go(func() error { return add(protocol.Listener{ID: fmt.Sprint(i)}) })
		}
		f.ok(adding.Wait())
		require.Equal(t, protocol.MaxListeners, as[*streambed.LimitError](t, add(protocol.Listener{ID: "more"})).Limit)
		f.ok(add(protocol.Listener{ID: "0"}))
		require.Len(t, f.listeners(0).All, protocol.MaxListeners)
	}},
	{"AWaitEndsWithACallback", func(_ *testing.T, f *fixture) {
		for _, change := range []func(){func() { f.setListener(protocol.Listener{ID: "c", Callback: true}) }, func() { f.removeListener("c") }} {
			req := protocol.ListenersRequest{Stream: f.id, After: f.listeners(0).Revision}
			f.setListener(protocol.Listener{ID: "run"})
			f.requireWaits(func(ctx context.Context) error { return second(f.Listeners(ctx, req)) }, change)
		}
	}},
	{"KeepAnIdleStreamAndHaveItReviewed", func(t *testing.T, f *fixture) {
		idle := streambed.Expiry{Idle: time.Second}
		kept := f.useExpiry("kept", idle).ID
		f.setListener(protocol.Listener{ID: "a"})
		require.Equal(t, []streambed.StreamID{kept}, f.due(time.Second))
		awaitDeletion := func() {
			var last error
			for _, last = range f.Follow(f.ctx, streambed.ReadRequest{Stream: f.id}) {
			}
			require.ErrorIs(t, last, streambed.ErrNotFound)
		}
		f.useExpiry("later", idle)
		f.reopen()
		awaitDeletion()
		f.id = kept
		left := time.Now()
		f.removeListener("a")
		require.Empty(t, f.due(time.Second))
		awaitDeletion()
		require.GreaterOrEqual(t, time.Since(left), idle.Idle)
	}},
}
