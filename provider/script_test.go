package provider_test

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
)

// scripted is a workflow that does the steps which its signals name, one after another, and returns what it has read.
// Given a text, it is a child whose activity writes that to its parent's stream.
func scripted(ctx workflow.Context, text string) (read []string, _ error) {
	if text != "" {
		return nil, act(ctx, text, workflow.GetInfo(ctx).ParentWorkflowExecution.ID).Get(ctx, nil)
	}
	var reader *provider.Reader[string]
	var running workflow.Future
	abandon := func() {}
	for steps := workflow.GetSignalChannel(ctx, "step"); ; {
		var step string
		selector := workflow.NewSelector(ctx).AddReceive(steps, func(c workflow.ReceiveChannel, _ bool) { c.Receive(ctx, &step) })
		selector.AddReceive(ctx.Done(), func(workflow.ReceiveChannel, bool) {}).Select(ctx)
		if ctx.Err() != nil {
			return nil, errors.Join(tokens.Publish(ctx, "cancelled"), ctx.Err())
		}
		verb, arg, _ := strings.Cut(step, " ")
		n, _ := strconv.Atoi(arg)
		switch verb {
		case "publish":
			must(tokens.Publish(ctx, arg))
		case "finish":
			must(tokens.Finish(ctx))
		case "act":
			must(act(ctx, arg, "").Get(ctx, nil))
		case "write-to":
			must(act(ctx, "from another", arg).Get(ctx, nil))
		case "begin":
			var cancellable workflow.Context
			cancellable, abandon = workflow.WithCancel(ctx)
			// An attempt that a restart of the server cuts short is soon tried again.
			options := workflow.ActivityOptions{StartToCloseTimeout: 3 * time.Second, RetryPolicy: &temporal.RetryPolicy{BackoffCoefficient: 1}}
			running = workflow.ExecuteActivity(workflow.WithActivityOptions(cancellable, options), "act", arg, "")
		case "abandon":
			abandon()
		case "join":
			must(running.Get(ctx, nil))
		case "local":
			local := workflow.WithLocalActivityOptions(ctx, workflow.LocalActivityOptions{StartToCloseTimeout: patience})
			must(workflow.ExecuteLocalActivity(local, sendAll, []string{arg}).Get(ctx, nil))
		case "child":
			must(workflow.ExecuteChildWorkflow(ctx, "wf", arg).Get(ctx, nil))
		case "share":
			options := workflow.ChildWorkflowOptions{WorkflowID: workflow.GetInfo(ctx).WorkflowExecution.ID + "/" + arg}
			child := workflow.ExecuteChildWorkflow(workflow.WithChildOptions(provider.ShareStream(ctx), options), "wf", "")
			must(child.GetChildWorkflowExecution().Get(ctx, nil))
		case "open":
			reader = tokens.Reader(ctx)
		case "record":
			reader = tokens.RecordedReader(ctx)
		case "read":
			read = append(read, take(ctx, reader, n)...)
		case "truncate":
			log, err := provider.Watch(ctx)
			must(err)
			must(log.Truncate(ctx, int64(n)))
		case "continue":
			return nil, workflow.NewContinueAsNewError(ctx, "wf", "")
		case "fail":
			return nil, errors.New("failed")
		case "return":
			return read, nil
		}
		// That shows in Temporal once the step's last task has been accepted, and does not use the stream.
		must(workflow.UpsertMemo(ctx, map[string]any{"done": step}))
	}
}

// step sends a scripted workflow a step, and does not wait for it.
func (r *rig) step(step string) {
	r.t.Helper()
	require.NoError(r.t, r.client.SignalWorkflow(r.ctx, r.queue, "", "step", step))
}

// steps has a scripted workflow do each step in tasks of its own.
func (r *rig) steps(steps ...string) {
	r.t.Helper()
	for _, step := range steps {
		run, done := r.runID(), r.stepsDone()
		r.step(step)
		r.await(func() bool {
			if step == "continue" || step == "fail" {
				return r.runID() != run
			}
			return r.stepsDone() > done
		})
	}
}

func (r *rig) stepsDone() (n int) {
	for _, event := range r.history("").GetEvents() {
		if event.GetWorkflowPropertiesModifiedEventAttributes() != nil {
			n++
		}
	}
	return n
}

// await is eventually for a condition that can fail the test.
func (r *rig) await(condition func() bool) {
	r.t.Helper()
	for !condition() {
		require.NoError(r.t, r.ctx.Err())
		time.Sleep(25 * time.Millisecond)
	}
}

func (r *rig) awaitNoTask() {
	r.t.Helper()
	r.await(func() bool {
		described, err := r.client.DescribeWorkflow(r.ctx, r.queue, "")
		require.NoError(r.t, err)
		return described.RawResponse.GetPendingWorkflowTask() == nil
	})
}

// finishScript ends a scripted workflow, and returns what it read.
func (r *rig) finishScript() []string {
	r.t.Helper()
	r.step("return")
	return result[[]string](r, r.client.GetWorkflow(r.ctx, r.queue, ""))
}

// peek returns the workflow's stream as the store has it. Unlike opening it, that asks nothing of Temporal.
func (r *rig) peek(run client.WorkflowRun) (info streambed.Info, records []streambed.Record) {
	r.t.Helper()
	all, err := r.store.List(r.ctx, streambed.ListRequest{})
	require.NoError(r.t, err)
	at := slices.IndexFunc(all, func(info streambed.Info) bool { return info.Name.ID == run.GetID() })
	if at < 0 {
		return info, nil
	}
	page, err := r.store.Read(r.ctx, streambed.ReadRequest{Stream: all[at].ID})
	require.NoError(r.t, err)
	return all[at], page.Records
}
