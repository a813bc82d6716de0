package provider_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
)

type channelTests map[string]func(*testing.T)

func TestChannels(t *testing.T) {
	t.Parallel()
	for _, tests := range []channelTests{clientChannelTests, workflowChannelTests, chainChannelTests, streamChannelTests, callbackTests} {
		for _, name := range slices.Sorted(maps.Keys(tests)) {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				tests[name](t)
			})
		}
	}
}

// puppet is a workflow that does as its updates say, and answers each. A name that
// starts with "@" is of a linked channel. It ends with all its answers, and when each was given.
func puppet(ctx workflow.Context) (transcript []string, err error) {
	handles, ended := map[string]*provider.Channel{}, ""
	do := func(ctx workflow.Context, verb, name string) (string, error) {
		switch c := handles[name]; verb {
		case "open":
			open := provider.SubscribeChannel
			if name[0] == '@' {
				open = provider.LinkedChannel
			}
			opened, err := open(ctx, strings.TrimPrefix(name, "@"))
			if err != nil {
				return "", err
			}
			handles[name] = opened
			return fmt.Sprint(opened.Name(), " linked=", opened.Linked(), " shared=", opened == c), nil
		case "receive":
			n, err := c.Receive(ctx)
			return showNotification(n), err
		case "drain":
			var all []string
			for n, err := range c.Notifications(ctx) {
				all = append(all, fmt.Sprint(n.Counter, err))
			}
			return fmt.Sprint(all), nil
		case "select":
			answer, selector := "none", workflow.NewSelector(ctx)
			selector.AddDefault(func() {})
			c.AddToSelector(ctx, selector, func(n provider.Notification, err error) { answer = fmt.Sprint(n.Counter, err) })
			selector.Select(ctx)
			return answer, nil
		case "unsubscribe":
			return "ok", c.Unsubscribe(ctx)
		case "publish":
			return "ok", tokens.Publish(ctx, name)
		}
		ended = verb
		return "ok", nil
	}
	must(workflow.SetUpdateHandler(ctx, "do", func(ctx workflow.Context, verb, name string) (string, error) {
		answer, err := do(ctx, verb, name)
		if limit, ok := errors.AsType[*streambed.LimitError](err); ok {
			answer = fmt.Sprint("limit of ", limit.Limit, " ", limit.What)
		} else if err != nil {
			answer = err.Error()
		}
		transcript = append(transcript, fmt.Sprint(workflow.Now(ctx).UnixNano(), verb, name, answer))
		return answer, nil
	}))
	if must(workflow.Await(ctx, func() bool { return ended != "" })); ended == "continue" {
		return nil, workflow.NewContinueAsNewError(ctx, "wf")
	}
	return transcript, nil
}

func showNotification(n provider.Notification) string {
	var note string
	if err := n.Decode("note", &note); err != nil && !errors.Is(err, provider.ErrNoMetadata) {
		return err.Error()
	}
	return strings.TrimSpace(fmt.Sprint(n.Counter, " ", note, n.Closed))
}

func newPuppet(t *testing.T, options ...option) *rig {
	r := newRig(t, options...).serve(puppet)
	r.start()
	return r
}

// do has the puppet do a verb to a channel, and checks its answer if one is given.
func (r *rig) do(verb, name string, want ...string) (answer string) {
	r.t.Helper()
	update, err := r.client.UpdateWorkflow(r.ctx, client.UpdateWorkflowOptions{
		WorkflowID: r.queue, UpdateName: "do", Args: []any{verb, name}, WaitForStage: client.WorkflowUpdateStageCompleted,
	})
	require.NoError(r.t, err, "%s %s", verb, name)
	require.NoError(r.t, update.Get(r.ctx, &answer))
	if len(want) > 0 {
		require.Equal(r.t, want[0], answer, "%s %s", verb, name)
	}
	return answer
}

// finish ends the puppet, and checks that History alone gives the same answers at the same points.
func (r *rig) finish() {
	r.t.Helper()
	r.do("finish", "")
	live := result[[]string](r, r.client.GetWorkflow(r.ctx, r.queue, ""))
	storeless, err := provider.FromExport(nil)
	require.NoError(r.t, err)
	var replayed []string
	require.NoError(r.t, replay(r.t, r.history(""), func(ctx workflow.Context) (_ []string, err error) {
		replayed, err = puppet(ctx)
		return replayed, err
	}, worker.WorkflowReplayerOptions{Plugins: []worker.Plugin{storeless}}))
	require.Equal(r.t, live, replayed)
}

func (r *rig) channels() provider.ChannelClient { return r.streams.Channels() }

func (r *rig) ref(name string) provider.ChannelRef {
	if linked, ok := strings.CutPrefix(name, "@"); ok {
		return provider.ChannelRef{Name: linked, WorkflowID: r.queue}
	}
	return provider.ChannelRef{Name: name}
}

func (r *rig) notify(name string, counter int64, note ...string) int {
	r.t.Helper()
	req := provider.NotifyRequest{Channel: r.ref(name), Counter: counter}
	if len(note) > 0 {
		req.Metadata = map[string]any{"note": note[0]}
	}
	listeners, err := r.channels().Notify(r.ctx, req)
	require.NoError(r.t, err)
	return listeners
}

func (r *rig) poll(req provider.PollRequest) (all []string) {
	r.t.Helper()
	found, err := r.channels().Poll(r.ctx, req)
	require.NoError(r.t, err)
	for _, n := range found {
		all = append(all, showNotification(n))
	}
	return all
}

func (r *rig) channel(name string) provider.ChannelInfo {
	r.t.Helper()
	d, err := r.channels().Describe(r.ctx, r.ref(name))
	require.NoError(r.t, err)
	return d
}

// log describes an independent channel's log without the provider.
func (r *rig) log(name string) (streambed.Info, error) {
	return r.store.Lookup(r.ctx, streambed.Name{Namespace: temporalServer.Namespace, ID: name, Channel: name})
}

// awaitListeners goes by the count that a notify returns.
func (r *rig) awaitListeners(name string, n int) {
	r.t.Helper()
	r.eventually(func() bool {
		log, err := r.log(name)
		return err == nil && log.Listeners == n
	}, fmt.Sprint(name, " has ", n, " listeners"))
}

func (r *rig) subscriptions(runID string) []provider.ChannelSubscription {
	r.t.Helper()
	all, err := r.channels().DescribeRun(r.ctx, r.queue, runID)
	require.NoError(r.t, err)
	return all
}

// awaitAccepted waits until a counter has reached the run.
func (r *rig) awaitAccepted(name string, counter int64) {
	r.t.Helper()
	r.eventually(func() bool {
		return slices.ContainsFunc(r.subscriptions(""), func(s provider.ChannelSubscription) bool {
			return s.Channel == r.ref(name).Name && s.Linked == (name[0] == '@') && s.Accepted == counter
		})
	}, fmt.Sprint(name, " is accepted at ", counter))
}

func (r *rig) runID() string {
	d, err := r.client.DescribeWorkflow(r.ctx, r.queue, "")
	require.NoError(r.t, err)
	return d.WorkflowExecution.RunID
}

func (r *rig) signals() int { return r.count(enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_SIGNALED) }

func failure[T any](_ T, err error) error { return err }
