package provider_test

import (
	"context"
	"net/http"
	"path"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/workflow"
	"google.golang.org/grpc"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

func actOnce(ctx workflow.Context) error { return act(ctx).Get(ctx, nil) }

func TestForeignAppendsLandOnceOnAnyReplica(t *testing.T) {
	t.Parallel()
	// The codec gives other bytes each time.
	sealed := withClient(func(o *client.Options) {
		o.DataConverter = converter.NewCodecDataConverter(converter.GetDefaultDataConverter(), sealing{})
	})
	for name, options := range map[string][]option{"plain": nil, "sealed": {sealed}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, options...).serve(actOnce)
			other := newRig(t, append(options, onStore(r.store))...)
			r.start()
			here := r.takeAttempt(r.activityHandler())
			there := here.through(other.activityHandler())

			offset := here.appends(0, "secret 0", "secret 1")
			require.Equal(t, offset, there.appends(0, "secret 0", "secret 1"))
			there.appends(1, "secret 1", "secret 2")
			here.isRefused("409 conflict", 2, "other")
			require.Equal(t, "3", here.request(4, []string{"skips"}).Header().Get("Producer-Expected-Seq"))
			here.with("finish", "true").appends(3, "secret 3")
			there.with("finish", "true").appends(4)
			here.returns(nil)
			require.Equal(t, append(numbered("secret ", 4), "<finish>"), r.told())

			page, err := r.store.Read(r.ctx, streambed.ReadRequest{Stream: r.describe().ID})
			require.NoError(t, err)
			require.Len(t, page.Records, 5)
			for i, record := range page.Records[:4] {
				require.Equal(t, name == "plain", string(record.Body) == `"`+numbered("secret ", 4)[i]+`"`, "%q", record.Body)
			}
		})
	}
}

// A slowPromoter tells the store of each accepted task only after a while.
type slowPromoter struct{ protocol.Store }

func (s slowPromoter) Promote(ctx context.Context, id streambed.StreamID, task streambed.Task) (protocol.Receipt, error) {
	time.Sleep(time.Second)
	return s.Store.Promote(ctx, id, task)
}

func TestForeignRecordsFollowTheirTask(t *testing.T) {
	t.Parallel()
	r := newRig(t, withStore(func(s protocol.Store) protocol.Store { return slowPromoter{s} })).serve(func(ctx workflow.Context) error {
		must(tokens.Publish(ctx, "cause"))
		return actOnce(ctx)
	})
	handler := newRig(t, onStore(r.store)).activityHandler()
	r.start()
	f := r.takeAttempt(handler)
	f.appends(0, "effect")
	f.returns(nil)
	require.Equal(t, []string{"cause", "effect"}, r.told())
}

func TestForeignRetrySupersedes(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		retry func(f foreigner, checkpoint string)
		want  []string
	}{
		"with its records":   {func(f foreigner, _ string) { f.appends(0, "final") }, []string{"final"}},
		"with no request":    {func(foreigner, string) {}, nil},
		"after a checkpoint": {func(f foreigner, at string) { f.with("keep", at).appends(0, "final") }, []string{"kept", "final"}},
		"that only keeps":    {func(f foreigner, at string) { f.with("keep", at).appends(0) }, []string{"kept"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t).serve(actOnce)
			r.start()
			first := r.takeAttempt(r.activityHandler())
			checkpoint := first.appends(0, "kept")
			first.appends(1, "draft")
			first.returns(errBroke)
			second := r.takeAttempt(first.handler)
			second.with("keep", streambed.Cursor{Stream: streambed.StreamID{1}, Offset: 1}.String()).isRefused("410 foreign-offset", 0)
			c.retry(second, checkpoint)
			second.returns(nil)
			r.stands(c.want...)
		})
	}
}

func TestForeignRetryReplacesAGoAttempt(t *testing.T) {
	t.Parallel()
	r := newRig(t).serve(actOnce)
	wrote, release := make(chan error), make(chan struct{})
	goWorker := serve(t, r.client, r.queue, r.options, nil, func(ctx context.Context) error {
		wrote <- sendAll(ctx, []string{"draft"})
		<-ctx.Done()
		<-release
		return errBroke
	})
	r.start()
	require.NoError(t, <-wrote)
	goWorker.Stop()
	close(release)
	f := r.takeAttempt(r.activityHandler())
	f.appends(0, "final")
	f.returns(nil)
	require.Equal(t, []string{"draft", "<superseded>", "final"}, r.told())
	records := collect(t, tokens.Subscribe(r.ctx, r.stream()))
	require.Equal(t, records[0].Producer, records[2].Producer)
}

func TestForeignActivityIsFenced(t *testing.T) {
	t.Parallel()
	ends := map[streambed.Outcome]func(workflow.Context) error{
		streambed.Canceled: func(ctx workflow.Context) error {
			turn, stop := workflow.WithCancel(ctx)
			act(turn)
			awaitSignal(ctx, "move on")
			stop()
			return nil
		},
		streambed.TimedOut: func(ctx workflow.Context) error {
			_ = actOnce(workflow.WithActivityOptions(ctx, workflow.ActivityOptions{HeartbeatTimeout: 4 * time.Second, RetryPolicy: &oneAttempt}))
			return nil
		},
		streambed.Ended: func(ctx workflow.Context) error {
			if workflow.GetInfo(ctx).ContinuedExecutionRunID != "" {
				return nil
			}
			act(ctx)
			awaitSignal(ctx, "move on")
			return workflow.NewContinueAsNewError(ctx, "wf")
		},
	}
	for outcome, end := range ends {
		t.Run(string(outcome), func(t *testing.T) {
			t.Parallel()
			r := newRig(t).serve(func(ctx workflow.Context) error {
				if err := end(ctx); err != nil {
					return err
				}
				must(tokens.Publish(ctx, "next"))
				return idle(ctx)
			})
			r.start()
			f := r.takeAttempt(r.activityHandler())
			f.appends(0, "token")
			r.signal("move on")
			r.eventually(func() bool { return r.describe().End > 1 }, "the next turn begins")

			for _, f := range []foreigner{f, f.elsewhere()} {
				require.Contains(t, f.isRefused("409 aborted", 1, "late"), outcome)
				f.isRefused("409 aborted", 1)
			}
			r.signal("stop")
			require.Equal(t, []string{"token", "<" + string(outcome) + ">", "next"}, r.told())
		})
	}
}

func TestForeignActivityThatIsWaitedForWritesAfterItsCancellation(t *testing.T) {
	t.Parallel()
	r := newRig(t).serve(func(ctx workflow.Context) error {
		turn, stop := workflow.WithCancel(workflow.WithWaitForCancellation(ctx, true))
		reply := act(turn)
		awaitSignal(ctx, "press stop")
		stop()
		return reply.Get(ctx, nil)
	})
	r.start()
	f := r.takeAttempt(r.activityHandler())
	r.signal("press stop")
	r.awaitEvent(enumspb.EVENT_TYPE_ACTIVITY_TASK_CANCEL_REQUESTED, "")
	f.appends(0, "goodbye")
	f.returns(nil)
	require.Equal(t, []string{"goodbye"}, r.told())
}

func TestForeignActivityHasItsOwnStream(t *testing.T) {
	t.Parallel()
	r := newRig(t).serve(func(ctx workflow.Context) error {
		must(actOnce(ctx))
		return idle(ctx)
	})
	r.start()
	f := r.takeAttempt(r.activityHandler())
	id := f.query.Get("as")
	f.with("activity", id).appends(0, "own")
	f.appends(0, "the workflow's")
	f.with("activity", "another").isRefused("403 forbidden", 0, "stray")
	f.returns(nil)
	require.Equal(t, []string{"own"}, showAll(t, r.streams.WorkflowActivity(r.queue, id).Subscribe(r.ctx, streambed.Beginning())))
	r.signal("stop")
	require.Equal(t, []string{"the workflow's"}, r.told())
}

// requestCallsKey has, in a context, the calls to Temporal that are made for it.
type requestCallsKey struct{}

func TestForeignAppendsAskTemporalOnceForEachAttempt(t *testing.T) {
	t.Parallel()
	r := newRig(t).serve(actOnce)
	server := newRig(t, onStore(r.store), withClient(func(o *client.Options) {
		o.ConnectionOptions.DialOptions = append(o.ConnectionOptions.DialOptions, grpc.WithChainUnaryInterceptor(
			func(ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
				if calls, ok := ctx.Value(requestCallsKey{}).(*[]string); ok {
					*calls = append(*calls, path.Base(method))
				}
				return invoke(ctx, method, req, reply, conn, opts...)
			}))
	}))
	var calls []string
	handler := server.activityHandler()
	r.start()
	f := r.takeAttempt(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		handler.ServeHTTP(w, req.WithContext(context.WithValue(req.Context(), requestCallsKey{}, &calls)))
	}))
	f.appends(0, "first")
	t.Log("the first request's calls:", calls)
	require.Contains(t, calls, "DescribeWorkflowExecution")
	require.NotContains(t, calls, "RecordActivityTaskHeartbeat")
	calls = nil
	for sequence := 1; sequence <= 50; sequence++ {
		f.appends(sequence, "token")
	}
	require.Empty(t, calls)
}
