package main

import (
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/devserver"
	"github.com/streambed/streambed/provider"
)

// A trial has one task queue, one workflow type and one activity type, and most have one workflow.
const queue, workflowName, activityName, workflowID = "bench", "workflow", "activity", "bench"

var eventTopic = provider.NewTopic[event]("events")

// A host is a client and a worker, with the provider if the system is Streambed.
type host struct {
	*trial
	client.Client
	streams *provider.Provider
}

// host connects to Temporal, with a provider on store unless that is nil.
func (t *trial) host(store streambed.Store, adjust ...func(*client.Options)) (h *host, err error) {
	h = &host{trial: t}
	options := (&devserver.Server{Address: t.Address, Namespace: t.Namespace}).ClientOptions()
	if store != nil {
		h.streams = provider.New(store)
		options.Plugins = []client.Plugin{h.streams}
	}
	for _, f := range adjust {
		f(&options)
	}
	if h.Client, err = client.DialContext(t.ctx, options); err != nil {
		return nil, err
	}
	t.later(func() (err error) {
		if store != nil {
			err = h.streams.Close()
		}
		h.Close()
		return err
	})
	return h, nil
}

// hostSystem gives a host the store of the trial's system, if it has one.
func (t *trial) hostSystem() (*host, error) {
	if systems[t.System] == nil || isBare(t.System) {
		return t.host(nil)
	}
	s, err := t.open()
	if err != nil {
		return nil, err
	}
	return t.host(s.(*streambedSystem).store)
}

func (h *host) serve(wf any, activities ...any) error {
	w := worker.New(h.Client, queue, worker.Options{})
	w.RegisterWorkflowWithOptions(wf, workflow.RegisterOptions{Name: workflowName})
	for _, a := range activities {
		w.RegisterActivityWithOptions(a, activity.RegisterOptions{Name: activityName})
	}
	h.later(func() error {
		w.Stop()
		return nil
	})
	return w.Start()
}

func (h *host) start(id string) (client.WorkflowRun, error) {
	return h.ExecuteWorkflow(h.ctx, client.StartWorkflowOptions{ID: id, TaskQueue: queue}, workflowName)
}

// update calls an update of the trial's workflow and waits for its result.
func (h *host) update(name string, result any, args ...any) error {
	handle, err := h.UpdateWorkflow(h.ctx, client.UpdateWorkflowOptions{
		WorkflowID: workflowID, UpdateName: name, Args: args, WaitForStage: client.WorkflowUpdateStageCompleted,
	})
	if err != nil {
		return err
	}
	return handle.Get(h.ctx, result)
}

func startActivity(ctx workflow.Context) workflow.Future {
	options := workflow.ActivityOptions{StartToCloseTimeout: time.Hour, RetryPolicy: &temporal.RetryPolicy{MaximumAttempts: 1}}
	return workflow.ExecuteActivity(workflow.WithActivityOptions(ctx, options), activityName)
}

func forever(ctx workflow.Context) error { return workflow.Await(ctx, func() bool { return false }) }
