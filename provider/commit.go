package provider

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	enumspb "go.temporal.io/api/enums/v1"
	protocolpb "go.temporal.io/api/protocol/v1"
	updatepb "go.temporal.io/api/update/v1"

	"github.com/streambed/streambed"
)

const (
	// taskIDLength gives 60 random bits, to tell apart the attempts at one task.
	taskIDLength = 12
	// commitLife bounds how long a drained task is kept for a completion that the SDK may never send.
	commitLife = 5 * time.Minute
	// promoteTimeout bounds how long an accepted task's worker waits for the store.
	promoteTimeout = 5 * time.Second
)

// A commit is one attempt at a task, from the moment its code has run until this process is done with it.
type commit struct {
	arrival
	task    streambed.Task
	name    streambed.Name
	effects streambed.Effects
	// opened says that the task opened a reader.
	opened bool
	// failure is why the task must not complete.
	failure error
	// cron and retries say that the server may follow this run with another.
	cron, retries bool

	// prepared says that an earlier try at sending has set home and stream, which is zero if nothing is staged.
	prepared bool
	home     streambed.StoreID
	stream   streambed.StreamID

	expiry *time.Timer
	// done is closed when the commit leaves the table.
	done chan struct{}
}

// commits is the table of commits under way, by task id.
type commits struct {
	mu   sync.Mutex
	byID map[string]*commit
}

func (t *commits) add(c *commit) {
	c.task.ID, c.done = rand.Text()[:taskIDLength], make(chan struct{})
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byID == nil {
		t.byID = map[string]*commit{}
	}
	t.byID[c.task.ID] = c
	c.expiry = time.AfterFunc(commitLife, func() { t.remove(c) })
}

func (t *commits) get(id string) *commit {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.byID[id]
}

func (t *commits) remove(c *commit) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.byID[c.task.ID] == c {
		delete(t.byID, c.task.ID)
		c.expiry.Stop()
		close(c.done)
	}
}

// complete stages, stamps, sends and promotes. The SDK calls it again after an error that it retries.
func (c *commit) complete(ctx context.Context, s server, req *completion, send func(*completion) (*completed, error)) error {
	p := s.p
	if !c.prepared {
		if err := c.prepare(ctx, s, req); err != nil {
			c.abandon(p)
			return s.refuse(ctx, req, c.Attempt, err)
		}
		c.prepared = true
	}
	staged := c.stream != streambed.StreamID{}
	if staged {
		req.Identity = stamp{home: c.home, task: c.task.ID}.onto(req.GetIdentity())
		// Otherwise the server would discard the task, and answer as if it had not.
		req.ForceCreateNewWorkflowTask = req.GetForceCreateNewWorkflowTask() || (c.Speculative && onlyRejects(req))
	} else if c.home != "" {
		req.Identity = stamp{home: c.home}.onto(req.GetIdentity())
	}

	resp, err := send(req)
	switch {
	case err != nil:
		// No error proves that the task was refused: a retry after a lost response
		// gets NotFound. Once the SDK stops trying, which ends ctx, History decides.
		context.AfterFunc(ctx, func() { c.abandon(p) })
		return err
	case resp.GetResetHistoryEventId() != 0 && staged:
		c.abandon(p)
		return evict(errors.New("streambed: the server discarded a task that published; its code will run again"))
	case resp.GetResetHistoryEventId() == 0 && c.home != "":
		p.chains.Add(c.task.Run, chain{First: c.name.Run, Home: c.home, Worked: true})
	}
	if staged && !c.promote(s) {
		c.abandon(p)
	}
	p.commits.remove(c)
	return nil
}

// abandon leaves the commit's stage, if any, to be settled from History.
func (c *commit) abandon(p *Provider) {
	p.commits.remove(c)
	if c.stream != (streambed.StreamID{}) {
		p.settleLater(c.stream)
	}
}

func onlyRejects(req *completion) bool {
	return len(req.GetCommands()) == 0 && req.GetPageNumber() == 0 &&
		!slices.ContainsFunc(req.GetMessages(), func(m *protocolpb.Message) bool { return !m.GetBody().MessageIs((*updatepb.Rejection)(nil)) })
}

// prepare finds the chain's home, and stages the task if it has effects.
func (c *commit) prepare(ctx context.Context, s server, req *completion) error {
	if c.failure != nil {
		return c.failure
	}
	p, used := s.p, len(c.effects.Entries) > 0 || c.effects.Watch != nil
	if err := c.findHome(ctx, s); err != nil || c.home != p.store.ID() {
		// A task that leaves its stream alone may run anywhere.
		if !used {
			return nil
		}
		return errors.Join(err, p.checkHome(c.home, c.name.ID))
	}
	c.noteClose(req)
	if !used {
		// The task's own work is not held up for this: a reader's vigil does it too.
		_ = c.stageClose(ctx, p)
		return nil
	}
	info, err := p.store.Create(ctx, c.name)
	if err == nil {
		c.stream = info.ID
		err = p.store.Stage(ctx, info.ID, c.task, c.effects)
	}
	if err != nil {
		return fmt.Errorf("streambed: staging the task's records: %w", err)
	}
	return nil
}

func (c *commit) findHome(ctx context.Context, s server) (err error) {
	found, run := c.Chain, &execution{WorkflowId: c.name.ID, RunId: c.task.Run}
	switch {
	case found.Home != "":
	case c.Whole:
		found, err = s.inherit(ctx, run, found)
	default:
		found, err = s.locate(ctx, run, false)
	}
	if c.home = found.Home; c.home == "" && err == nil {
		c.home = s.p.store.ID()
	}
	return err
}

// noteClose closes the stream with the task, where the task surely ends the chain.
func (c *commit) noteClose(req *completion) {
	for _, command := range req.GetCommands() {
		var outcome streambed.Outcome
		var mayGoOn bool
		switch command.GetCommandType() {
		case enumspb.COMMAND_TYPE_COMPLETE_WORKFLOW_EXECUTION:
			outcome, mayGoOn = streambed.Completed, c.cron
		case enumspb.COMMAND_TYPE_FAIL_WORKFLOW_EXECUTION:
			outcome, mayGoOn = streambed.Failed, c.cron || c.retries
		case enumspb.COMMAND_TYPE_CANCEL_WORKFLOW_EXECUTION:
			outcome = streambed.Canceled
		case enumspb.COMMAND_TYPE_CONTINUE_AS_NEW_WORKFLOW_EXECUTION:
			mayGoOn = true
		default:
			continue
		}
		if c.effects.EndsRun = true; !mayGoOn {
			c.effects.Close = outcome
		}
	}
}

// stageClose serves a task that has no effects of its own. A chain's first task
// adopts the stream that awaited it, and a run's last tells the stream, if there is one.
func (c *commit) stageClose(ctx context.Context, p *Provider) error {
	if !c.Chain.Worked && c.task.Run == c.name.Run {
		if _, err := p.store.Lookup(ctx, workflowStream(c.name.Namespace, c.name.ID, "")); err == nil {
			if _, err := p.store.Create(ctx, c.name); err != nil {
				return err
			}
		}
	}
	if !c.effects.EndsRun {
		return nil
	}
	info, err := p.store.Lookup(ctx, c.name)
	if err == nil {
		err = p.store.Stage(ctx, info.ID, c.task, c.effects)
	}
	if err == nil {
		c.stream = info.ID
	}
	return err
}

// promote reports whether the accepted task's stage is now promoted.
func (c *commit) promote(s server) bool {
	p := s.p
	ctx, cancel := context.WithTimeout(p.ctx, promoteTimeout)
	defer cancel()
	_, err := p.store.Promote(ctx, c.stream, c.task)
	if errors.Is(err, streambed.ErrEarlierStage) {
		if err = s.settle(ctx, c.stream, c.task.ID); err == nil {
			_, err = p.store.Promote(ctx, c.stream, c.task)
		}
	}
	if err == nil && c.effects.Watch != nil {
		p.watchStated(c.stream, c.task.Started, c.opened)
	}
	return err == nil
}
