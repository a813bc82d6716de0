package commit

import (
	"context"
	"sync"
	"time"

	historypb "go.temporal.io/api/history/v1"
	protocolpb "go.temporal.io/api/protocol/v1"
	"go.temporal.io/api/workflowservice/v1"
	"golang.org/x/sync/singleflight"
	"google.golang.org/grpc"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider/internal/delivery"
	"github.com/streambed/streambed/provider/internal/lifecycle"
	"github.com/streambed/streambed/provider/internal/process"
	"github.com/streambed/streambed/provider/internal/sdkhooks"
	"github.com/streambed/streambed/provider/internal/temporal"
)

// taskLife bounds how long a task is kept for an answer that the SDK may never send.
const taskLife = 10 * time.Minute

// A Committer commits the tasks of one provider's workers.
type Committer struct {
	*process.Process
	Owners   *lifecycle.Reconciler
	Delivery *delivery.Deliverer
	settling *process.Jobs
	// settlings are those of single stages.
	settlings singleflight.Group
	// readable are the namespaces whose streams any workflow may read.
	readable []string

	mu sync.Mutex
	// tasks are those in this process's workers, by token. Histories are those of their runs, and of replayers.
	tasks     map[string]*task
	histories map[string]*history
	// pages has the same tasks, by the key of the pages that the SDK fetches for them.
	pages map[sdkhooks.PageKey]*task
	// staged has, by stage id, a channel that is closed when this process is done with its commit.
	staged map[string]chan struct{}
}

// New returns a committer. Set its Owners and Delivery, which need it, before use.
func New(p *process.Process, readable []string) *Committer {
	c := &Committer{
		Process: p, readable: readable, tasks: map[string]*task{}, histories: map[string]*history{},
		pages: map[sdkhooks.PageKey]*task{}, staged: map[string]chan struct{}{},
	}
	c.settling = process.NewJobs(p, "settling a task", func(id streambed.StreamID, _ <-chan struct{}) error { return c.settleStream(id) })
	return c
}

// A task is one attempt at a Workflow Task, or a query, from its arrival until the SDK has answered it.
type task struct {
	token   []byte
	run     string
	started int64
	attempt int32
	// first says that no task of the run has completed.
	first bool
	// speculative says that the task brought updates, so the server may not have written it down.
	speculative bool
	// rejections answer the wakes that it brought.
	rejections []*protocolpb.Message
	// needsReplay says that one of them asks for a new instance.
	needsReplay bool
	history     *history
	pageKey     sdkhooks.PageKey
	announcer   announcer
	expiry      *time.Timer

	// commit is set once the task's code has run.
	commit *commit
}

// Intercept sees every call on a client's connection. It is inside the SDK's retries.
func (c *Committer) Intercept(ctx context.Context, conn *grpc.ClientConn, req, reply any, invoke func(req any) error) (err error) {
	switch req := req.(type) {
	case *sdkhooks.Completion:
		if resp, ok := reply.(*sdkhooks.Completed); ok && !req.GetIntermediatePage() {
			return c.complete(ctx, c.Clients.Server(conn, req.GetNamespace()), req, func(req *sdkhooks.Completion) (*sdkhooks.Completed, error) {
				err := invoke(req)
				if err == nil {
					c.arrive(sdkhooks.TaskIn(resp))
				}
				return resp, err
			})
		}
	case *workflowservice.RespondWorkflowTaskFailedRequest:
		c.release(req.GetTaskToken())
	case *workflowservice.RespondQueryTaskCompletedRequest:
		c.release(req.GetTaskToken())
	}
	if err := invoke(req); err != nil {
		return err
	}
	c.arrive(sdkhooks.TaskIn(reply))
	if key, page := sdkhooks.PageIn(req, reply); page != nil {
		return c.notePage(key, page)
	}
	return nil
}

func (c *Committer) arrive(in *sdkhooks.WorkflowTask) {
	if in == nil {
		return
	}
	t := &task{
		token: in.GetTaskToken(), run: in.GetWorkflowExecution().GetRunId(), started: in.GetStartedEventId(), attempt: in.GetAttempt(),
		first: in.GetPreviousStartedEventId() == 0, speculative: len(in.GetMessages()) > 0, pageKey: sdkhooks.PageKeyOf(in),
	}
	if in.GetQuery() == nil {
		t.rejections = sdkhooks.TakeUpdate(in, temporal.ReplayUpdate)
		t.needsReplay = len(t.rejections) > 0
		t.rejections = append(t.rejections, sdkhooks.TakeUpdate(in, temporal.WakeUpdate)...)
		sdkhooks.AddCommitQuery(in)
	}
	c.mu.Lock()
	t.history = c.holdHistory(t.run)
	t.expiry = time.AfterFunc(taskLife, func() { c.forget(t) })
	c.tasks[string(t.token)], c.pages[t.pageKey] = t, t
	c.mu.Unlock()
	if in.GetQuery() == nil {
		t.history.setTask(t)
	}
	t.history.note(in.GetHistory().GetEvents())
	t.announcer.announce(in.GetHistory().GetEvents())
}

func (c *Committer) task(token []byte) *task {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.tasks[string(token)]
}

func (c *Committer) release(token []byte) {
	if t := c.task(token); t != nil {
		c.forget(t)
	}
}

func (c *Committer) forget(t *task) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if t.expiry == nil {
		return
	}
	t.expiry.Stop()
	t.expiry = nil
	if c.tasks[string(t.token)] == t {
		delete(c.tasks, string(t.token))
	}
	delete(c.pages, t.pageKey)
	c.dropHistory(t.run)
}

// notePage takes a page of History, if the SDK has fetched it for a task.
func (c *Committer) notePage(key sdkhooks.PageKey, page *workflowservice.GetWorkflowExecutionHistoryResponse) error {
	c.mu.Lock()
	t := c.pages[key]
	c.mu.Unlock()
	if t == nil {
		return nil
	}
	events, err := sdkhooks.EventsOf(page)
	t.history.note(events)
	t.announcer.announce(events)
	page.History, page.RawHistory = &historypb.History{Events: events}, nil
	return err
}

// An announcer has a run look at its stream ahead of each activity's result, while the run has a reader in a selector.
// The stamps say when that is, so a replay gets the same announcements, and a run with no such reader gets none.
type announcer struct{ selects bool }

// announce replaces some of the events, which follow those of the last call or begin again.
func (a *announcer) announce(events []*historypb.HistoryEvent) {
	for i, event := range events {
		if completed := event.GetWorkflowTaskCompletedEventAttributes(); completed != nil || event.GetEventId() == 1 {
			a.selects = temporal.StampOf(completed.GetIdentity()).Selects()
		} else if a.selects {
			events[i] = sdkhooks.AnnounceResult(event)
		}
	}
}

// Replay runs a replayer on a History, whose stamps the run can then find.
func (c *Committer) Replay(recorded *historypb.History, replay func(*historypb.History) error) error {
	for _, event := range recorded.GetEvents() {
		if err := temporal.CheckReadable(event); err != nil {
			return err
		}
	}
	marked, key := sdkhooks.MarkReplay(recorded)
	c.mu.Lock()
	h := c.holdHistory(key)
	c.mu.Unlock()
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.dropHistory(key)
	}()
	h.note(recorded.GetEvents())
	new(announcer).announce(marked.GetEvents())
	return replay(marked)
}
