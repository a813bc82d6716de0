package provider_test

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nexus-rpc/sdk-go/nexus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	nexuspb "go.temporal.io/api/nexus/v1"
	"go.temporal.io/api/operatorservice/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/temporalnexus"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider"
)

// newNexusRig returns a process in a namespace of its own, whose queue is also the name of its endpoint.
// It fails the test if it makes a call about any other namespace.
func newNexusRig(t *testing.T, options ...option) *rig {
	namespace := rand.Text()
	stayHome := withNetwork(func(req interface{ GetNamespace() string }, send func() error) error {
		assert.Equal(t, namespace, req.GetNamespace(), "%T", req)
		return send()
	})
	r := newRig(t, append(options, onQueue("endpoint"+rand.Text()), inNamespace(t, temporalServer, namespace, time.Hour), stayHome)...)
	target := &nexuspb.EndpointTarget_Worker_{Worker: &nexuspb.EndpointTarget_Worker{Namespace: namespace, TaskQueue: r.queue}}
	_, err := r.client.OperatorService().CreateNexusEndpoint(r.ctx, &operatorservice.CreateNexusEndpointRequest{
		Spec: &nexuspb.EndpointSpec{Name: r.queue, Target: &nexuspb.EndpointTarget{Variant: target}},
	})
	require.NoError(t, err)
	return r
}

// handle starts a worker for an operation named "op".
func (r *rig) handle(operation nexus.RegisterableOperation) *rig {
	service, w := nexus.NewService("service"), worker.New(r.client, r.queue, worker.Options{DisableWorkflowWorker: true})
	require.NoError(r.t, service.Register(operation))
	w.RegisterNexusService(service)
	require.NoError(r.t, w.Start())
	r.workers = append(r.workers, w)
	return r
}

func syncOperation(f func(context.Context, streambed.Name) error) nexus.RegisterableOperation {
	return nexus.NewSyncOperation("op", func(ctx context.Context, caller streambed.Name, _ nexus.StartOperationOptions) (string, error) {
		return "", f(ctx, caller)
	})
}

// operate calls the rig's operation with a stream's name.
func (r *rig) operate(ctx workflow.Context, name streambed.Name) workflow.NexusOperationFuture {
	return workflow.NewNexusClient(r.queue, "service").ExecuteOperation(ctx, "op", name, workflow.NexusOperationOptions{})
}

// sendByName has only its context, and leaves the flush to the provider.
func sendByName(ctx context.Context, name streambed.Name, values ...string) error {
	streams, err := provider.FromContext(ctx)
	if err != nil {
		return err
	}
	p, err := tokens.ProducerOn(ctx, streams.Stream(name), streambed.ProducerOptions{})
	for i := 0; i < len(values) && err == nil; i++ {
		err = p.Send(ctx, values[i])
	}
	return err
}

func TestFromContext(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	_, err := provider.FromContext(r.ctx)
	require.ErrorIs(t, err, provider.ErrNoProvider)
	isOwn := func(ctx context.Context) (bool, error) {
		streams, err := provider.FromContext(ctx)
		return streams == r.streams, err
	}
	r.serve(func(ctx workflow.Context) (got [2]bool, _ error) {
		must(act(ctx).Get(ctx, &got[0]))
		ctx = workflow.WithLocalActivityOptions(ctx, workflow.LocalActivityOptions{StartToCloseTimeout: patience})
		must(workflow.ExecuteLocalActivity(ctx, isOwn).Get(ctx, &got[1]))
		return got, nil
	}, isOwn)
	require.Equal(t, [2]bool{true, true}, result[[2]bool](r, r.start()))
}

func TestNexusHandlerWritesToItsCallersStream(t *testing.T) {
	t.Parallel()
	sealed := withClient(func(o *client.Options) {
		o.DataConverter = converter.NewCodecDataConverter(converter.GetDefaultDataConverter(), sealing{})
	})
	slow := withStore(func(s protocol.Store) protocol.Store { return slowPromoter{s} })
	for name, c := range map[string]struct {
		caller, handler []option
		published       []string
	}{
		"that has not been used":      {},
		"whose task is still staged":  {caller: []option{slow}, published: []string{"cause"}},
		"through the handler's codec": {caller: []option{sealed}, handler: []option{sealed}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, c.caller...)
			handler := newNexusRig(t, append(c.handler, onStore(r.store))...).handle(syncOperation(func(ctx context.Context, caller streambed.Name) error {
				return errors.Join(sendByName(ctx, caller, "a", "b"), sendByName(ctx, caller, "c"))
			}))
			r.serve(func(ctx workflow.Context) error {
				for _, value := range c.published {
					must(tokens.Publish(ctx, value))
				}
				must(handler.operate(ctx, provider.StreamName(ctx)).Get(ctx, nil))
				return tokens.Publish(ctx, "result")
			})
			require.NoError(t, r.start().Get(r.ctx, nil))
			require.Equal(t, append(c.published, "a", "b", "c", "result"), r.told())

			page, err := r.store.Read(r.ctx, streambed.ReadRequest{Stream: r.describe().ID, Start: streambed.At(int64(len(c.published)))})
			require.NoError(t, err)
			require.True(t, strings.HasPrefix(page.Records[0].Producer, "nexus/"), page.Records[0].Producer)
			require.Equal(t, c.handler == nil, string(page.Records[0].Body) == `"a"`)
		})
	}
}

func TestNexusHandlersRetrySupersedes(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	var deliveries atomic.Int32
	handler := newNexusRig(t, onStore(r.store)).handle(syncOperation(func(ctx context.Context, caller streambed.Name) error {
		if deliveries.Add(1) == 1 {
			return errors.Join(sendByName(ctx, caller, "draft"), errBroke)
		}
		return sendByName(ctx, caller, "final")
	}))
	r.serve(func(ctx workflow.Context) error {
		must(handler.operate(ctx, provider.StreamName(ctx)).Get(ctx, nil))
		return handler.operate(ctx, provider.StreamName(ctx)).Get(ctx, nil)
	}).start()
	require.Equal(t, []string{"draft", "<superseded>", "final", "final"}, r.told())
	r.stands("final", "final")
}

func TestNexusOperationsWorkflowWritesToItsCallersStream(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	handler := newNexusRig(t, onStore(r.store))
	handler.serve(func(ctx workflow.Context, caller streambed.Name) error { return act(ctx, caller).Get(ctx, nil) },
		func(ctx context.Context, caller streambed.Name) error {
			if activity.GetInfo(ctx).Attempt == 1 {
				return errors.Join(sendByName(ctx, caller, "draft"), errBroke)
			}
			return sendByName(ctx, caller, "final")
		})
	handler.handle(temporalnexus.MustNewWorkflowRunOperationWithOptions(temporalnexus.WorkflowRunOperationOptions[streambed.Name, nexus.NoValue]{
		Name: "op",
		Handler: func(ctx context.Context, caller streambed.Name, options nexus.StartOperationOptions) (temporalnexus.WorkflowHandle[nexus.NoValue], error) {
			return temporalnexus.ExecuteUntypedWorkflow[nexus.NoValue](ctx, options, client.StartWorkflowOptions{ID: options.RequestID}, "wf", caller)
		},
	}))
	r.serve(func(ctx workflow.Context) error {
		must(handler.operate(ctx, provider.StreamName(ctx)).Get(ctx, nil))
		return tokens.Publish(ctx, "result")
	}).start()
	require.Equal(t, []string{"draft", "<superseded>", "final", "result"}, r.told())
}

func TestNexusHandlerIsNotRetriedOnAClosedStream(t *testing.T) {
	t.Parallel()
	closed := newRig(t).serve(func(ctx workflow.Context) error { return tokens.Publish(ctx, "all") })
	closed.start()
	closed.stands("all")
	name := closed.describe().Name
	handler := newNexusRig(t, onStore(closed.store)).handle(syncOperation(func(ctx context.Context, name streambed.Name) error {
		return sendByName(ctx, name, "late")
	}))
	r := newRig(t, onStore(closed.store)).serve(func(ctx workflow.Context) error { return handler.operate(ctx, name).Get(ctx, nil) })
	var failure *temporal.ApplicationError
	require.ErrorAs(t, r.start().Get(r.ctx, nil), &failure)
	require.Equal(t, "StreamClosed", failure.Type())
	closed.stands("all")
}

func TestNexusHandlerOnAnotherStoreMakesNoStream(t *testing.T) {
	t.Parallel()
	refusals := make(chan error, 1)
	handler := newNexusRig(t).handle(syncOperation(func(ctx context.Context, caller streambed.Name) error {
		select {
		case refusals <- sendByName(ctx, caller, "stray"):
		default:
		}
		return nil
	}))
	r := newRig(t).serve(func(ctx workflow.Context) error { return handler.operate(ctx, provider.StreamName(ctx)).Get(ctx, nil) })
	require.NoError(t, r.start().Get(r.ctx, nil))
	err := <-refusals
	require.ErrorIs(t, err, streambed.ErrNotFound)
	require.ErrorContains(t, err, "use one store")
	streams, err := handler.store.List(r.ctx, streambed.ListRequest{})
	require.NoError(t, err)
	require.Empty(t, streams)

	_, err = tokens.ProducerOn(r.ctx, handler.streams.Stream(r.describe().Name), streambed.ProducerOptions{})
	require.ErrorIs(t, err, provider.ErrNotOnClient, "outside a handler, nothing says whose codec to use")
}
