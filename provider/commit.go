package provider

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"sync"
	"time"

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
	// load is as in [streambed.Listening], if the run has opened a channel.
	load int64
	// failure is why the task must not complete.
	failure error
	// retryOf is the run that this one retries. Reset says that it came of a reset, and may not have completed a task since.
	retryOf    string
	runAttempt int32
	reset      bool
	// cron and retries say that the server may follow this run with another.
	cron, retries bool

	// prepared says that an earlier try at sending has set home and stream, which is zero if nothing is staged.
	prepared bool
	home     streambed.StoreID
	stream   streambed.StreamID
	// preparing is how long that took.
	preparing time.Duration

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
		began := time.Now()
		if err := c.prepare(ctx, s, req); err != nil {
			c.abandon(p)
			return s.refuse(ctx, req, c.Attempt, err)
		}
		c.prepared, c.preparing = true, time.Since(began)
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
	if !staged {
		p.commits.remove(c)
		return nil
	}
	// The run's next task need not wait for this. Whoever must see the records waits for the commit to leave the table.
	p.mu.Lock()
	defer p.mu.Unlock()
	p.spawnLocked(func() {
		if !c.promote(s) {
			c.abandon(p)
		}
		p.commits.remove(c)
	})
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

// promote reports whether the accepted task's stage is now promoted.
func (c *commit) promote(s server) bool {
	p, began := s.p, time.Now()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(p.ctx), promoteTimeout)
	defer cancel()
	_, err := p.store.Promote(ctx, c.stream, c.task)
	if errors.Is(err, streambed.ErrEarlierStage) {
		if err = s.settle(ctx, c.stream, c.task.ID); err == nil {
			_, err = p.store.Promote(ctx, c.stream, c.task)
		}
	}
	if err == nil && c.effects.Watch != nil {
		p.watchStated(c.stream, max(c.task.Started, c.load), c.opened)
	}
	if err == nil && c.effects.Listening != nil {
		p.tellRun(c.stream)
	}
	s.metrics().Timer(commitLatency).Record(c.preparing + time.Since(began))
	return err == nil
}
