package testenv

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"sync/atomic"

	sdktemporal "go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/process"
	"github.com/streambed/streambed/provider/internal/runstate"
	"github.com/streambed/streambed/provider/internal/temporal"
)

// A host is the [runstate.Host] of one run under test.
type host struct {
	env        *Env
	run        *runstate.Run
	info       *workflow.Info
	workflowID string
	name       streambed.Name
	// runID stands for the run's own, which the environment does not make unique.
	runID string
	// started are the run's activities, and undecided those that it has not moved on from.
	started, undecided []*activityRun
	// subAgents are the runs of those that it has started, and awaited those whose end it has yet to see.
	subAgents []*host
	awaited   []childRun
	// waking says that the environment's loop is running, and not the workflow, so no future can be asked for its result.
	waking bool
	// wakes stand for tasks, and commits count the promotions.
	wakes, commits int64
	// receives says that the run has read or listened, and posted that a wake for it is on the environment's queue.
	receives, posted atomic.Bool
}

// NewHost is called by the provider as a run begins.
func (e *Env) NewHost(ctx workflow.Context, run *runstate.Run) runstate.Host {
	info := workflow.GetInfo(ctx)
	h := &host{env: e, run: run, info: info, workflowID: info.WorkflowExecution.ID, runID: rand.Text()}
	e.mu.Lock()
	e.root = cmp.Or(e.root, h.workflowID)
	e.mu.Unlock()
	h.name = e.rename(process.WorkflowStream(Namespace, h.workflowID, ""))
	e.mu.Lock()
	before := e.hosts[h.name]
	e.hosts[h.name] = h
	e.mu.Unlock()
	h.joinParent()
	if before != nil && info.Attempt > 1 {
		if err := h.replace(before); err != nil {
			run.Fail(err)
		}
	}
	return h
}

func (h *host) Name() streambed.Name { return h.name }

func (h *host) Task() int64 { return h.wakes }

// Stamp and Commit are never called, since the environment has no replays and no completions.
func (*host) Stamp(bool) (temporal.Stamp, error) { return temporal.Stamp{}, nil }
func (*host) Commit([]byte, runstate.Result)     {}

func (h *host) stream() (streambed.Info, error) {
	return h.env.Create(h.env.process.Context, h.name, streambed.CreateOptions{})
}

func (h *host) Look(ctx context.Context, req protocol.LookRequest) (protocol.View, error) {
	stream, err := h.stream()
	if err != nil {
		return protocol.View{}, err
	}
	if err := h.resolve(false); err != nil {
		return protocol.View{}, err
	}
	req.Run = h.runID
	if req.Stream == (streambed.StreamID{}) {
		req.Stream = stream.ID
	} else {
		req.Home = stream.ID
	}
	return h.env.Look(ctx, req)
}

func (h *host) Changed() error { return cmp.Or(h.resolve(false), h.commit("")) }

func (h *host) Returned(err error) {
	outcome := streambed.Completed
	switch {
	case workflow.IsContinueAsNewError(err):
		outcome = ""
	case sdktemporal.IsCanceledError(err):
		outcome = streambed.Canceled
	case err != nil:
		outcome = streambed.Failed
	}
	if err := cmp.Or(h.resolve(true), h.resolveSubAgents(outcome != "" && h.run.Shared().ID == ""), h.commit(outcome)); err != nil {
		h.run.Fail(err)
	}
	h.receives.Store(false)
}

// commit commits what the run has done so far. The store closes before the SDK has unwound every coroutine.
func (h *host) commit(outcome streambed.Outcome) error {
	defer h.env.changed()
	ctx, result := h.env.process.Context, h.run.Drain()
	if result.Failure != nil {
		return result.Failure
	}
	effects := result.Effects
	effects.Close, effects.Verdicts = outcome, result.LocalVerdicts
	if result.MayBeWoken() {
		h.receives.Store(true)
	}
	h.commits++
	task := streambed.Task{ID: rand.Text(), Run: h.runID, Started: h.commits}
	stream, err := h.stream()
	if err == nil {
		err = h.env.Stage(ctx, stream.ID, task, effects)
	}
	if err == nil {
		_, err = h.env.Promote(ctx, stream.ID, task)
	}
	if err == nil && len(result.Shared) > 0 {
		err = h.commitShared(ctx, task, &result)
	}
	if err == nil && (effects.Listening != nil || outcome != "") {
		err = h.countListeners(ctx, &stream)
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// countListeners brings the channels' listeners up to date at once, as no background work runs here.
func (h *host) countListeners(ctx context.Context, stream *streambed.Info) error {
	_, err := h.env.hub.Due(ctx, stream)
	logs, listErr := h.env.List(ctx, streambed.ListRequest{Channels: true})
	for i := range logs {
		err = errors.Join(err, h.env.hub.Audit(ctx, &logs[i]))
	}
	return errors.Join(err, listErr)
}

// postWake may be called from any goroutine. Wakes that are waiting on the environment's bounded queue fold into one.
func (h *host) postWake() {
	if !h.posted.Swap(true) {
		h.env.Workflows.RegisterDelayedCallback(h.wake, 0)
	}
}

// wake runs on the environment's loop, between the workflow's turns.
func (h *host) wake() {
	h.posted.Store(false)
	h.wakes++
	h.waking = true
	defer func() { h.waking = false }()
	if err := cmp.Or(h.deliver(), h.run.LookAhead()); err != nil {
		h.env.process.Logger().Error("streambed: waking a workflow under test", "Error", err)
	}
	// The signal only gives the workflow a turn. It fails if the workflow has closed, and then there is nobody to wake.
	_ = h.env.Workflows.SignalWorkflowByID(h.workflowID, temporal.BindSignal, nil)
}

func (h *host) deliver() error {
	stream, err := h.stream()
	if err != nil {
		return err
	}
	batch, err := h.env.hub.Due(h.env.process.Context, &stream)
	if err != nil || len(batch.Items) == 0 {
		return err
	}
	h.run.Deliver(&batch)
	return h.commit("")
}
