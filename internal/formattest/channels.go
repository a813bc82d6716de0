package formattest

import (
	"encoding/json"
	"net/http"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/channel"
	"github.com/streambed/streambed/protocol"
)

var (
	listening = workflow("listening")
	// An independent channel does not expire while it has a listener.
	news = channel.Address{Namespace: "default", Name: "news"}
	// Nothing here makes callbacks.
	hook = channel.Callback{URL: "https://example.com/hook?key=secret", Header: http.Header{"Authorization": {"secret"}}, RequestID: "hook"}
)

func (s sample) notify(a channel.Address, counter int64) {
	s.ok(s.hub.Notify(s.ctx, a, channel.Notification{Counter: counter, Position: []byte("position"), Metadata: map[string]channel.Payload{
		"note": {Metadata: map[string][]byte{"encoding": []byte("json/plain")}, Data: []byte(`"hello"`)},
	}}))
}

func (s sample) register(a channel.Address) protocol.ListenerRequest {
	id, log, err := s.hub.Register(s.ctx, a, hook)
	s.ok(nil, err)
	req := protocol.ListenerRequest{Stream: log, Listener: protocol.Listener{ID: id, Revision: -1}}
	// With a revision that is not its own, this only reads.
	req.Listener, err = s.SetListener(s.ctx, req)
	s.ok(nil, err)
	return req
}

// fillChannels leaves a run that has handed on a linked channel, and the next with a batch in its outbox.
func (s sample) fillChannels() {
	id := s.create(listening, streambed.CreateOptions{Cluster: "cluster"})
	owner := s.lookup(listening)
	approvals := channel.On(&owner, "b", "approvals")
	s.notify(approvals, 3)
	s.notify(approvals, 5)
	s.notify(channel.On(&owner, "b", "unopened"), 1)
	s.notify(news, 7)
	s.commit(id, task("a", 3), protocol.Effects{EndsRun: true, Listening: &protocol.Listening{
		Channels: []protocol.Subscription{{Channel: "approvals", Linked: true, Number: 1, Event: 4, Accepted: 3, Taken: 3}}, Acked: 1, Lineage: "a", HandsOn: true,
	}})
	s.commit(id, task("b", 3), protocol.Effects{Listening: &protocol.Listening{
		Channels: []protocol.Subscription{{Channel: "approvals", Linked: true, Number: 1, Event: 4}, {Channel: "news", Number: 2, Event: 8, Accepted: 6}},
		Acked:    2, Lineage: "b", Load: 12,
	}})
	batch, err := s.hub.Due(s.ctx, &owner)
	s.ok(nil, err)
	data, err := json.Marshal(batch)
	s.ok(nil, err)
	s.ok(s.Schedule(s.ctx, id, "b", protocol.ChannelBatch{Number: batch.Number, Data: data}))

	// This is the progress that a post leaves in flight, after others have failed.
	req := s.register(news)
	req.Listener.Data = []byte(strings.TrimSuffix(string(req.Listener.Data), "}") + `,"told":6,"claim":"C","failures":2,"lastFailure":"503"}`)
	s.ok(s.SetListener(s.ctx, req))
}

func (s sample) useChannels() {
	t, owner := s.t, s.lookup(listening)
	// Only a post reads a secret, so it is compared with what this release would keep.
	old, fresh := s.register(news).Listener, s.register(channel.Address{Name: "fresh"}).Listener
	require.Contains(t, string(old.Data), "lastFailure", "the same request finds the callback")
	require.JSONEq(t, string(old.Secret), string(fresh.Secret))

	s.notify(news, 6)
	s.notify(news, 10)
	s.commit(owner.ID, task("c", 3), protocol.Effects{Listening: &protocol.Listening{
		Channels: []protocol.Subscription{{Channel: "approvals", Linked: true, Number: 1}},
	}})
	subs, err := s.Subscriptions(s.ctx, protocol.SubscriptionsRequest{Stream: owner.ID})
	s.ok(nil, err)
	require.EqualValues(t, 3, subs.Listening.Channels[0].Taken, "as the first run handed on")
	s.ok(nil, s.hub.Audit(s.ctx, new(s.lookup(news.Log()))))
	info, err := s.hub.Describe(s.ctx, news)
	s.ok(nil, err)
	require.Equal(t, []any{2, int64(10), 1}, []any{info.Retained, info.Latest.Counter, s.lookup(news.Log()).Listeners})
}
