package storetest

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

func (f *fixture) erase(req streambed.EraseRequest) int {
	f.t.Helper()
	result, err := f.Erase(f.ctx, req)
	f.ok(err)
	return result.Streams
}

// requireErases creates both sets of names, and checks that req takes the first and leaves the second.
func (f *fixture) requireErases(req streambed.EraseRequest, gone, kept []streambed.Name) {
	f.t.Helper()
	for _, name := range slices.Concat(gone, kept) {
		f.create(name)
	}
	require.Equal(f.t, len(gone), f.erase(req))
	f.andReopened(func() {
		require.ElementsMatch(f.t, append(kept, fixtureName), append(f.list(streambed.ListRequest{}), f.list(streambed.ListRequest{Channels: true})...))
		require.Zero(f.t, f.erase(req))
	})
}

func ofWorkflow(namespace, id, run string) streambed.Name {
	return streambed.Name{Owner: streambed.OwnerWorkflow, Namespace: namespace, ID: id, Run: run}
}

var chatErasure = streambed.EraseRequest{Owner: streambed.OwnerWorkflow, Namespace: "n", ID: "chat"}

var erasureChecks = []check{
	{"AWorkflowGoesWithAllThatItsIDHasHad", func(_ *testing.T, f *fixture) {
		f.requireErases(chatErasure, []streambed.Name{
			ofWorkflow("n", "chat", "1"), ofWorkflow("n", "chat", "2"), ofWorkflow("n", "chat", ""),
			{Owner: streambed.OwnerWorkflow, Namespace: "n", ID: "chat", Run: "1", Channel: "c"},
			{Owner: streambed.OwnerWorkflowActivity, Namespace: "n", ID: "chat", Activity: "a", Run: "1"},
		}, []streambed.Name{
			ofWorkflow("n", "chat\x00", "1"), ofWorkflow("n", "chat2", "1"), ofWorkflow("n", "cha", "1"), ofWorkflow("other", "chat", "1"),
			{Namespace: "n", ID: "chat"},
			{Namespace: "n", ID: "chat", Channel: "chat"},
			{Owner: streambed.OwnerActivity, Namespace: "n", ID: "chat", Run: "1"},
		})
	}},
	{"AStandaloneStreamGoesWithItsChannelsAndFreesItsName", func(t *testing.T, f *fixture) {
		f.requireErases(streambed.EraseRequest{ID: "orders"}, []streambed.Name{
			{ID: "orders"}, {Namespace: "m", ID: "stream/orders", Channel: "stream/orders"}, {Namespace: "n", ID: "stream/orders", Channel: "stream/orders"},
		}, []streambed.Name{
			{ID: "orders2"}, {Namespace: "n", ID: "orders"}, {Namespace: "n", ID: "stream/orders2", Channel: "stream/orders2"}, ofWorkflow("n", "orders", "1"),
		})
		require.Zero(t, f.create(streambed.Name{ID: "orders"}).End)
	}},
	{"APrefixTakesEveryKind", func(_ *testing.T, f *fixture) {
		f.requireErases(streambed.EraseRequest{Prefix: "u7/"}, []streambed.Name{
			{ID: "u7/"},
			ofWorkflow("m", "u7/a", "1"), ofWorkflow("n", "u7/b", "1"),
			{Owner: streambed.OwnerActivity, Namespace: "n", ID: "u7/c", Run: "1"},
			{Owner: streambed.OwnerWorkflow, Namespace: "n", ID: "u7/b", Run: "1", Channel: "c"},
			{Namespace: "n", ID: "u7/d", Channel: "u7/d"},
			{Namespace: "n", ID: "stream/u7/", Channel: "stream/u7/"},
		}, []streambed.Name{{ID: "u7"}, {ID: "u70/"}, ofWorkflow("n", "x/u7/", "1")})
	}},
	{"APrefixKeepsToItsNamespace", func(_ *testing.T, f *fixture) {
		f.requireErases(streambed.EraseRequest{Prefix: "u", Namespace: "n"},
			[]streambed.Name{ofWorkflow("n", "u", "1")}, []streambed.Name{ofWorkflow("n2", "u", "1"), {ID: "u"}})
	}},
	{"NothingIsErasedByAnEmptyOrUnclearRequest", func(t *testing.T, f *fixture) {
		f.put("p", 1, 0, "a")
		for _, req := range []streambed.EraseRequest{
			{}, {Namespace: "fixture"}, {Owner: streambed.OwnerWorkflow, Namespace: "fixture"}, {ID: "stream", Prefix: "s"},
			{Owner: streambed.OwnerWorkflow, Namespace: "fixture", Prefix: "s"}, {Owner: streambed.OwnerWorkflow, ID: "stream"},
			{Owner: streambed.OwnerWorkflowActivity, Namespace: "fixture", ID: "stream"}, {Owner: "other", Namespace: "fixture", ID: "stream"},
		} {
			require.ErrorIs(t, second(f.Erase(f.ctx, req)), streambed.ErrInvalid, "%+v", req)
		}
		require.Equal(t, "a", f.all())
	}},
	{"AnOwnerIsToldAndGetsNoOtherStream", func(t *testing.T, f *fixture) {
		name, linked := ofWorkflow("n", "chat", "r"), ofWorkflow("n", "chat", "r")
		linked.Channel = "c"
		f.use(name, streambed.CreateOptions{})
		f.put("p", 1, 0, "a")
		live := f.follow(f.ctx, streambed.ReadRequest{})
		f.erase(chatErasure)
		_, err, _ := live.next()
		require.ErrorIs(t, err, streambed.ErrErased)
		f.ok(f.Delete(f.ctx, f.id))
		f.andReopened(func() {
			errs := f.streamCalls()
			errs["Lookup"] = second(f.Lookup(f.ctx, name))
			errs["Create"] = second(f.Create(f.ctx, name, streambed.CreateOptions{}))
			errs["Create a channel"] = second(f.Create(f.ctx, linked, streambed.CreateOptions{}))
			requireAll(t, errs, streambed.ErrErased)
			requireAll(t, errs, streambed.ErrNotFound)
			require.Empty(t, f.pending(streambed.StreamID{}))
			require.Empty(t, f.due(0))
		})
		require.Zero(t, f.create(ofWorkflow("n", "chat", "another chain")).End)
	}},
	{"ARunThatWaitsIsListedUntilItIsTold", func(t *testing.T, f *fixture) {
		f.use(ofWorkflow("n", "chat", "r"), streambed.CreateOptions{Cluster: "cluster"})
		f.watch(1, protocol.RunReader{})
		f.erase(chatErasure)
		f.andReopened(func() {
			require.Equal(t, []protocol.Pending{{Stream: f.id, Watched: true}}, f.pending(streambed.StreamID{}))
			stranded := as[*protocol.StrandedError](t, second(f.Describe(f.ctx, f.id)))
			require.Equal(t, []string{"cluster", "n", "r"}, []string{stranded.Cluster, stranded.Namespace, stranded.Run})
			require.False(t, stranded.ErasedAt.IsZero())
		})
		require.ErrorIs(t, f.CloseStream(f.ctx, f.id, streambed.Ended), streambed.ErrErased)
		require.Empty(t, f.pending(streambed.StreamID{}))
	}},
}
