package provider_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/channel"
	"github.com/streambed/streambed/provider"
)

// requireEveryCallFails checks all the calls that take a channel.
func (r *rig) requireEveryCallFails(ref provider.ChannelRef, with error) {
	r.t.Helper()
	c := r.channels()
	for i, err := range []error{
		failure(c.Notify(r.ctx, provider.NotifyRequest{Channel: ref, Counter: 1})),
		failure(c.Poll(r.ctx, provider.PollRequest{Channel: ref})),
		failure(c.Describe(r.ctx, ref)),
		failure(c.RegisterListener(r.ctx, provider.RegisterListenerRequest{Channel: ref})),
		c.UnregisterListener(r.ctx, ref, "callback-1"),
	} {
		require.ErrorIs(r.t, err, with, "call %d on %+v", i, ref)
	}
}

// A renaming interceptor adds to the names that are notified.
type renaming struct {
	provider.ChannelClient
	suffix string
}

func (i renaming) Notify(ctx context.Context, req provider.NotifyRequest) (int, error) {
	req.Channel.Name += i.suffix
	return i.ChannelClient.Notify(ctx, req)
}

var clientChannelTests = channelTests{
	"NotifyIsDurableAndOnlyAdvances": func(t *testing.T) {
		r := newRig(t)
		require.Empty(t, r.poll(provider.PollRequest{Channel: r.ref("c")}))
		require.ErrorIs(t, failure(r.channels().Describe(r.ctx, r.ref("c"))), streambed.ErrNotFound)
		require.Zero(t, r.notify("c", 2, "first"))
		r.notify("c", 2, "repeat")
		r.notify("c", 1, "late")
		r.notify("c", 9)
		_, err := r.channels().Notify(r.ctx, provider.NotifyRequest{Channel: r.ref("c"), Counter: 10, Position: []byte{0, 0xff}, Metadata: map[string]any{"note": "last"}})
		require.NoError(t, err)
		r.close()

		r = newRig(t, inDir(r.dir))
		require.Equal(t, []string{"2 first", "9", "10 last"}, r.poll(provider.PollRequest{Channel: r.ref("c")}))
		require.Equal(t, []string{"9"}, r.poll(provider.PollRequest{Channel: r.ref("c"), After: 2, Limit: 1}))
		require.Empty(t, r.poll(provider.PollRequest{Channel: r.ref("c"), After: 11}))
		d := r.channel("c")
		require.Equal(t, provider.ChannelInfo{Name: "c", Latest: d.Latest, Retained: 3}, d)
		require.Equal(t, []any{"c", provider.Execution{}, []byte{0, 0xff}, `"last"`}, []any{d.Latest.Channel, d.Latest.Owner, d.Latest.Position, string(d.Latest.Metadata["note"].GetData())})
		require.ErrorContains(t, d.Latest.Decode("note", new(int)), `metadata "note"`)
		log, err := r.log("c")
		require.NoError(t, err)
		require.Equal(t, time.Hour, log.Expiry.Idle)
	},
	"PollWaits": func(t *testing.T) {
		r := newRig(t)
		require.Empty(t, r.poll(provider.PollRequest{Channel: r.ref("quiet"), Wait: 20 * time.Millisecond}))
		polled, ended := make(chan []string), make(chan error)
		go func() { polled <- r.poll(provider.PollRequest{Channel: r.ref("c"), After: 1, Wait: patience}) }()
		go func() {
			ended <- failure(r.channels().Poll(r.ctx, provider.PollRequest{Channel: r.ref("d"), Wait: patience}))
		}()
		r.awaitListeners("c", 0)
		r.awaitListeners("d", 0)
		r.notify("c", 1)
		r.notify("c", 2)
		require.Equal(t, []string{"2"}, <-polled)
		require.NoError(t, r.streams.Close())
		require.ErrorIs(t, <-ended, streambed.ErrStoreClosed)
	},
	"BadNotificationsAreRefused": func(t *testing.T) {
		r := newRig(t)
		try := func(req provider.NotifyRequest) error {
			req.Channel.Name += "c"
			return failure(r.channels().Notify(r.ctx, req))
		}
		require.ErrorIs(t, try(provider.NotifyRequest{}), streambed.ErrInvalid)
		require.ErrorIs(t, try(provider.NotifyRequest{Channel: r.ref("stream/"), Counter: 1}), streambed.ErrInvalid)
		require.ErrorContains(t, try(provider.NotifyRequest{Counter: 1, Metadata: map[string]any{"f": t.Fail}}), `metadata "f"`)
		for limit, req := range map[int]provider.NotifyRequest{
			1024: {Counter: 1, Position: make([]byte, 1025)},
			2048: {Counter: 1, Metadata: map[string]any{"a": make([]byte, 1024), "b": make([]byte, 1024)}},
			256:  {Counter: 1, Channel: r.ref(strings.Repeat("c", 256))},
		} {
			var refusal *streambed.LimitError
			require.ErrorAs(t, try(req), &refusal)
			require.Equal(t, limit, refusal.Limit)
		}
		require.ErrorIs(t, failure(r.log("c")), streambed.ErrNotFound)
		require.NoError(t, try(provider.NotifyRequest{Counter: 1, Position: make([]byte, 1024), Metadata: map[string]any{"a": make([]byte, 2000)}}))
		for _, ref := range []provider.ChannelRef{
			{}, {Name: "a\n"}, {Name: "stream/"}, {Name: "c", RunID: "r"}, {Name: "c", Owner: provider.Execution{ID: "w"}},
			{Name: "c", WorkflowID: "w", Owner: provider.Execution{Kind: streambed.OwnerWorkflow, ID: "w"}},
		} {
			r.requireEveryCallFails(ref, streambed.ErrInvalid)
		}
	},
	"RetentionIsBounded": func(t *testing.T) {
		r := newPuppet(t)
		for name, retained := range map[string]int{"c": 1000, "@c": 100} {
			for counter := range retained + 5 {
				r.notify(name, int64(counter+1))
			}
			all := r.poll(provider.PollRequest{Channel: r.ref(name)})
			require.Equal(t, []any{retained, retained, "6"}, []any{r.channel(name).Retained, len(all), all[0]})
		}
	},
	"AnOwnerMustBeRunning": func(t *testing.T) {
		r := newRig(t).serve(puppet)
		r.requireEveryCallFails(r.ref("@c"), streambed.ErrNotFound)
		owner := provider.Execution{Kind: streambed.OwnerWorkflow, ID: r.queue, Run: r.start().GetRunID()}
		require.Equal(t, provider.ChannelInfo{Name: "c", Linked: true, Owner: owner}, r.channel("@c"))
		require.Equal(t, 1, r.notify("@c", 1))
		for _, ref := range []provider.ChannelRef{{Name: "c", Owner: owner}, {Name: "c", WorkflowID: r.queue, RunID: owner.Run}} {
			d, err := r.channels().Describe(r.ctx, ref)
			require.NoError(t, err)
			require.Equal(t, []channel.Listener{{ID: "owner", Execution: owner}}, d.Listeners)
			require.Equal(t, owner, d.Latest.Owner)
		}
		r.requireEveryCallFails(provider.ChannelRef{Name: "c", WorkflowID: r.queue, RunID: "0198c2b1-6f0e-7a4d-9d55-3f2f0c1e8a77"}, streambed.ErrNotFound)
		r.finish()
		r.requireEveryCallFails(r.ref("@c"), streambed.ErrNotFound)
		r.start()
		require.Nil(t, r.channel("@c").Latest, "a reused workflow id has channels of its own")
	},
	"AStandaloneActivityOwnsChannels": func(t *testing.T) {
		r := newRig(t)
		ref := provider.ChannelRef{Name: "c", Owner: provider.Execution{Kind: streambed.OwnerActivity, ID: r.queue}}
		r.requireEveryCallFails(ref, streambed.ErrNotFound)
		handle := r.startActivity()
		listeners, err := r.channels().Notify(r.ctx, provider.NotifyRequest{Channel: ref, Counter: 4})
		require.NoError(t, err)
		require.Equal(t, 1, listeners)
		ref.Owner.Run = handle.GetRunID()
		d, err := r.channels().Describe(r.ctx, ref)
		require.NoError(t, err)
		require.Equal(t, []any{ref.Owner, int64(4)}, []any{d.Latest.Owner, d.Latest.Counter})
		require.NoError(t, handle.Terminate(r.ctx, client.TerminateActivityOptions{}))
		r.requireEveryCallFails(ref, streambed.ErrNotFound)
	},
	"ClientsMakeAtMost32LinkedChannelsARun": func(t *testing.T) {
		r := newPuppet(t)
		for i := range 32 {
			r.notify(fmt.Sprint("@", i), 1)
		}
		require.ErrorAs(t, failure(r.channels().Notify(r.ctx, provider.NotifyRequest{Channel: r.ref("@more"), Counter: 1})), new(*streambed.LimitError))
		r.do("open", "@more")
		r.do("receive", "@more", "limit of 32 linked channels of a run")
		r.do("continue", "")
		r.notify("@more", 1)
	},
	"NamespacesKeepApart": func(t *testing.T) {
		r := newRig(t)
		r.notify("c", 1)
		options := clientOptions(r.streams)
		options.Namespace = "another"
		require.ErrorIs(t, failure(r.streams.ChannelsVia(dial(t, options)).Describe(r.ctx, r.ref("c"))), streambed.ErrNotFound)
		require.NoError(t, failure(r.streams.ChannelsVia(r.client).Describe(r.ctx, r.ref("c"))))
	},
	"CallsPassThroughInterceptors": func(t *testing.T) {
		adding := func(suffix string) provider.ChannelInterceptor {
			return func(next provider.ChannelClient) provider.ChannelClient { return renaming{next, suffix} }
		}
		r := newRig(t, withProvider(provider.WithChannelInterceptors(adding("-outer"), adding("-inner"))))
		r.notify("c", 1)
		require.Equal(t, 1, r.channel("c-outer-inner").Retained)
	},
}
