package commit

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"

	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/flow"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/fault"
	"github.com/streambed/streambed/provider/internal/lifecycle"
	"github.com/streambed/streambed/provider/internal/process"
	"github.com/streambed/streambed/provider/internal/runstate"
	"github.com/streambed/streambed/provider/internal/sdkhooks"
	"github.com/streambed/streambed/provider/internal/temporal"
)

// stageIDLength gives 60 random bits, to tell apart the attempts at one task.
const stageIDLength = 12

// A host is the [runstate.Host] of one workflow instance, in a worker or a replayer.
// The SDK holds the instance's lock while its code runs and while its completion is sent, so a host needs none.
type host struct {
	committer *Committer
	client    *temporal.Client
	info      *workflow.Info
	// key finds the run's history. It is the run id, but in a replayer.
	key string

	// chain is what the instance's tasks have shown so far, and stream is zero until one has used it.
	chain  temporal.Chain
	stream streambed.StreamID
	// lastCommit, if any, is closed when this process is done with the instance's last stage.
	lastCommit <-chan struct{}
	// committed says that the instance has ended a task, and followsOn that the provider asked for the present one.
	committed, followsOn bool
	// unmarked says that the run has a task of version 1, and has not been marked as upgraded.
	unmarked bool
	// activities is what the instance has yet to tell its stream of them.
	activities activities
	// lastStaged is the event that started the last staged task in the instance's History, or 0.
	lastStaged int64
	// usedTask is the last task that has used the stream.
	usedTask int64

	// shared is zero unless the run is a sub-agent.
	shared sharedStream
	// reading has the other streams that the instance has listed as read, and not stopped reading.
	reading map[streambed.StreamID]bool
}

// NewHost returns the host of a run whose workflow function is about to start.
func (c *Committer) NewHost(ctx workflow.Context, run *runstate.Run) runstate.Host {
	info := workflow.GetInfo(ctx)
	key := cmp.Or(sdkhooks.TakeReplayKey(ctx), info.WorkflowExecution.RunID)
	return &host{committer: c, client: run.Client(), info: info, key: key, shared: sharedStream{name: run.Shared()}}
}

func (h *host) Name() streambed.Name {
	return process.WorkflowStream(h.info.Namespace, h.info.WorkflowExecution.ID, h.info.FirstRunID)
}

func (h *host) run() temporal.Run {
	return temporal.Run{Workflow: h.info.WorkflowExecution.ID, ID: h.info.WorkflowExecution.RunID}
}

func (h *host) Task() int64 { return sdkhooks.TaskID(h.info) }

func (h *host) Returned(error) {}

func (h *host) Stamp(upcoming bool) (temporal.Stamp, error) {
	if events := h.committer.history(h.key); events != nil {
		task := h.Task()
		if upcoming {
			task = events.taskAfter(task)
		}
		// A replayer can be given a History that ends before its last task did.
		if stamp, seen := events.stamp(task); seen || h.key != h.run().ID {
			return stamp, nil
		}
	}
	return temporal.Stamp{}, fmt.Errorf("%w: the provider did not see the completion of the task that is being replayed, which began at event %d; use a supported SDK version",
		fault.ErrReplayMismatch, h.Task())
}

func (h *host) Changed() error {
	if h.usedTask == h.Task() {
		return nil
	}
	if events := h.committer.history(h.key); events != nil {
		events.used.Store(true)
		h.usedTask = h.Task()
	}
	return nil
}

// ready is the first step of each call that a task's code makes to the store.
func (h *host) ready(ctx context.Context) (temporal.Server, error) {
	s, err := h.committer.Clients.ServerOf(h.client)
	if err == nil {
		err = cmp.Or(h.Changed(), h.enter(ctx, s))
	}
	if errors.Is(err, fault.ErrWrongStore) && h.chain.Unused {
		h.handBack(ctx, s, err)
	}
	return s, err
}

func (h *host) Look(ctx context.Context, req protocol.LookRequest) (protocol.View, error) {
	s, err := h.ready(ctx)
	if err == nil && h.lastCommit != nil {
		err = flow.Pause(ctx, ownCommitWait, h.lastCommit)
	}
	if err == nil {
		err = h.resolveBeforeLook(ctx, s)
	}
	req.Run = h.run().ID
	if req.Stream == (streambed.StreamID{}) {
		req.Stream, req.Since = h.stream, h.since()
	} else if err == nil {
		req.Home = h.stream
		err = h.resolveElsewhere(ctx, s)
	}
	for ; err == nil; req.Settled = true {
		var view protocol.View
		if view, err = h.committer.Store.Look(ctx, req); !errors.Is(err, protocol.ErrEarlierStage) {
			return view, err
		}
		err = h.settleToLook(ctx, s, req.Stream)
	}
	return protocol.View{}, err
}

// handBack fails a task that is being tried again, which the SDK would leave to time out. A chain that can move would wait that much longer.
func (h *host) handBack(ctx context.Context, s temporal.Server, cause error) {
	if events := h.committer.history(h.key); events != nil {
		if t := events.lastArrived(); t != nil && t.attempt > 1 {
			_ = h.committer.refuse(ctx, s, &sdkhooks.Completion{TaskToken: t.token, Identity: "streambed"}, t.attempt, cause) // It returns the cause.
		}
	}
}

// since returns the present task's [protocol.Effects.Since].
func (h *host) since() int64 {
	if events := h.committer.history(h.key); events != nil {
		h.lastStaged = max(h.lastStaged, events.lastStaged(func(stamp temporal.Stamp) string { return stamp.Task }))
	}
	return h.lastStaged + 1
}

func (h *host) Commit(token []byte, result runstate.Result) {
	h.usedTask = 0
	if t := h.committer.task(token); t != nil {
		h.unmarked = h.unmarked || (!h.committed && t.history.isUnmarked())
		h.activities.learn(t.history, t.run)
		result.Effects.Since = h.since()
		if h.isSubAgent() {
			h.shared.lastStaged = max(h.shared.lastStaged, t.history.lastStaged(temporal.Stamp.Shared))
		}
		stage := streambed.Task{ID: rand.Text()[:stageIDLength], Run: t.run, Started: t.started, Token: token}
		t.commit = &commit{Committer: h.committer, host: h, task: t, stage: stage, result: result, firstOfInstance: !h.committed}
	}
	h.committed = true
}

// findChain brings h.chain up to date. Its store is empty if the chain names none yet.
func (h *host) findChain(ctx context.Context, s temporal.Server) (err error) {
	events := h.committer.history(h.key)
	if events != nil {
		// The task that built the instance had the whole History. Later ones have only what is new.
		if seen, _ := events.facts(); seen.First != "" && h.chain.Store == "" {
			h.chain = seen
		}
		events.bind(&h.chain)
	}
	switch {
	case h.chain.Store != "":
	case h.chain.First != "":
		h.chain, err = s.Inherit(ctx, h.run(), h.chain)
	default:
		h.chain, err = s.Chain(ctx, h.run())
	}
	return err
}

// idleStamp returns the stamp of a task that has no effects. It needs nothing of the store.
func (h *host) idleStamp(selects bool) temporal.Stamp {
	c, chain := h.committer, h.chain
	unused := chain.Store == "" || chain.Unused
	// An activity or a producer in this process has opened the stream here, so the chain is here if it could move.
	if c.Clients.IsUsed(h.info.FirstRunID) && (unused || c.IsKnownLost(chain.Store)) {
		chain.Store, unused = "", false
	}
	stamp := temporal.Stamp{Store: cmp.Or(chain.Store, c.Store.ID())}.WithReads(nil, selects)
	if unused {
		return stamp.AsUnused()
	}
	return stamp
}

// enter makes the stream ready for this run, the first time that the instance uses it.
func (h *host) enter(ctx context.Context, s temporal.Server) error {
	if h.stream != (streambed.StreamID{}) {
		return nil
	}
	if err := h.findChain(ctx, s); err != nil {
		return err
	}
	c, run := h.committer, h.run()
	binding, err := c.Owners.Admit(ctx, h.chain, run.Workflow, lifecycle.Claimant{Run: run.ID})
	if err != nil {
		return err
	}
	events := c.history(h.key)
	task := lifecycle.Entrant{
		Name: h.Name(), Binding: binding, Run: run.ID, Since: h.since(), First: h.chain.Store == "" || h.chain.Unused,
		Has: func(p streambed.Progress) bool { return events != nil && events.has(p) },
	}
	if !h.replaces() {
		task.Continues = h.info.ContinuedExecutionRunID
	}
	stream, err := c.Owners.Enter(ctx, s, task)
	if err == nil {
		h.stream = stream
	}
	return err
}

// replaces reports whether the run is a retry or a reset.
func (h *host) replaces() bool { return h.info.Attempt > 1 || h.info.OriginalRunID != h.run().ID }
