package provider_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
)

func (r *rig) appendTo(stream provider.Stream, topic provider.Topic[string], values ...string) streambed.Cursor {
	p, err := topic.ProducerOn(r.ctx, stream, streambed.ProducerOptions{})
	require.NoError(r.t, err)
	cursor, err := p.Append(r.ctx, values...)
	require.NoError(r.t, err)
	return cursor
}

// next waits for a notification after a counter, and returns the latest.
func (r *rig) next(ref provider.ChannelRef, after int64) provider.Notification {
	r.t.Helper()
	found, err := r.channels().Poll(r.ctx, provider.PollRequest{Channel: ref, After: after, Wait: patience})
	require.NoError(r.t, err)
	return found[len(found)-1]
}

var streamChannelTests = channelTests{
	"StreamChannelNames": func(t *testing.T) {
		workflow := provider.Execution{Kind: streambed.OwnerWorkflow, ID: "w"}
		for want, got := range map[provider.ChannelRef]provider.ChannelRef{
			{Name: "stream/a/b"}:                     provider.StreamChannel(streambed.Name{ID: "a/b"}, "any"),
			{Name: "stream/output", Owner: workflow}: provider.StreamChannel(streambed.Name{Owner: streambed.OwnerWorkflow, ID: "w", Run: "first"}, ""),
			{Name: "stream/a%2Fb", Owner: workflow}:  provider.StreamChannel(streambed.Name{Owner: streambed.OwnerWorkflow, ID: "w"}, "a/b"),
			{Name: "stream/a/b", Owner: workflow}:    provider.StreamChannel(streambed.Name{Owner: streambed.OwnerWorkflowActivity, ID: "w", Activity: "a"}, "b"),
			{Name: "stream/t", Owner: provider.Execution{Kind: streambed.OwnerActivity, ID: "a", Run: "r"}}: provider.StreamChannel(streambed.Name{Owner: streambed.OwnerActivity, ID: "a", Run: "r"}, "t"),
		} {
			require.Equal(t, want, got)
		}
	},
	"AStandaloneStreamTellsPollsCallbacksAndWorkflows": func(t *testing.T) {
		hook := newHook(t)
		r := newPuppet(t, hook.allowed())
		stream, ref := r.streams.Standalone("s"), provider.StreamChannel(streambed.Name{ID: "s"}, "")
		r.do("open", ref.Name)
		r.register(ref, hook.URL)
		told := func(after int64, want string) provider.Notification {
			t.Helper()
			n := r.next(ref, after)
			require.Equal(t, want, showNotification(n))
			require.Equal(t, n.Counter, hook.answer(r, 200).Counter)
			r.do("receive", ref.Name, want)
			return n
		}
		require.NoError(t, stream.Create(r.ctx, streambed.Policy{}))
		cursor := r.appendTo(stream, tokens, "a", "b")
		require.Equal(t, cursor.String(), string(told(0, "2").Position))
		r.appendTo(stream, decisions, "c")
		told(2, "3")
		require.NoError(t, stream.Close(r.ctx))
		told(3, "4 completed")

		require.NoError(t, stream.Delete(r.ctx))
		require.NoError(t, stream.Create(r.ctx, streambed.Policy{}))
		cursor = r.appendTo(stream, tokens, "again")
		require.Equal(t, cursor.String(), string(told(4, "5").Position))
		r.finish()
	},
	"AppendsWithNoListenerTouchNoChannel": func(t *testing.T) {
		r := newRig(t)
		stream := r.streams.Standalone("s")
		require.NoError(t, stream.Create(r.ctx, streambed.Policy{}))
		require.ErrorIs(t, failure(r.channels().Describe(r.ctx, r.ref("stream/s"))), streambed.ErrNotFound)
		r.appendTo(stream, tokens, "a")
		require.ErrorIs(t, failure(r.log("stream/s")), streambed.ErrNotFound)
		require.EqualValues(t, 1, r.channel("stream/s").Latest.Counter)
		r.appendTo(stream, tokens, "b")
		log, err := r.log("stream/s")
		require.NoError(t, err)
		require.EqualValues(t, 1, log.End)
		require.Equal(t, []string{"1", "2"}, r.poll(provider.PollRequest{Channel: r.ref("stream/s")}))
	},
	"AWorkflowsTopicTellsItsOwnChannel": func(t *testing.T) {
		hook := newHook(t)
		r := newPuppet(t, hook.allowed())
		ref := provider.StreamChannel(r.describe().Name, tokens.Name())
		r.do("open", "@"+ref.Name)
		r.register(ref, hook.URL)
		r.do("publish", "a")
		require.Equal(t, []string{"1"}, r.poll(provider.PollRequest{Channel: ref}), "whoever has the task's result is told of its records")
		r.do("receive", "@"+ref.Name, "1")
		require.EqualValues(t, 1, hook.answer(r, 200).Counter)
		r.appendTo(r.stream(), decisions, "another topic")
		require.Empty(t, r.poll(provider.PollRequest{Channel: ref, After: 1}))
		r.do("continue", "")
		cursor := r.append("b")
		require.Equal(t, cursor.String(), string(r.next(ref, 1).Position))
		require.EqualValues(t, 3, hook.answer(r, 200).Counter)
		require.NoError(t, r.client.TerminateWorkflow(r.ctx, r.queue, "", ""))
		require.Equal(t, streambed.Terminated, hook.answer(r, 200).Closed)
	},
	"AnActivitysStreamTellsItsWorkflow": func(t *testing.T) {
		release := make(chan struct{})
		r := newRig(t).serve(func(ctx workflow.Context) (seen []string, _ error) {
			ref := provider.StreamChannel(streambed.Name{Owner: streambed.OwnerWorkflowActivity, Activity: "a/1"}, tokens.Name())
			c, err := provider.LinkedChannel(ctx, ref.Name)
			must(err)
			act(workflow.WithActivityOptions(ctx, workflow.ActivityOptions{ActivityID: "a/1"}))
			for n, err := range c.Notifications(ctx) {
				if seen = append(seen, showNotification(n)); err != nil || n.Closed != "" {
					return seen, err
				}
			}
			return nil, nil
		}, func(ctx context.Context) error {
			p, err := tokens.ProducerOn(ctx, provider.ActivityStream(ctx), streambed.ProducerOptions{})
			must(err)
			_, err = p.Append(ctx, "a", "b")
			<-release
			return err
		})
		run := r.start()
		ref := provider.StreamChannel(streambed.Name{Owner: streambed.OwnerWorkflowActivity, ID: r.queue, Activity: "a/1"}, tokens.Name())
		require.EqualValues(t, 2, r.next(ref, 0).Counter)
		r.awaitAccepted("@"+ref.Name, 2)
		close(release)
		require.Equal(t, []string{"2", "3 completed"}, result[[]string](r, run))
	},
	"AStandaloneActivitysStreamTellsItsChannel": func(t *testing.T) {
		r := newRig(t)
		r.startActivity()
		r.appendTo(r.streams.Activity(r.queue), tokens, "a")
		require.EqualValues(t, 1, r.next(provider.StreamChannel(streambed.Name{Owner: streambed.OwnerActivity, ID: r.queue}, tokens.Name()), 0).Counter)
	},
}
