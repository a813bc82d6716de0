package provider

import (
	"crypto/rand"
	"errors"
	"sync"
	"sync/atomic"

	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/flow"
	"github.com/streambed/streambed/provider/internal/testhost"
)

func init() {
	testhost.Attach = func(plugin worker.Plugin, host testhost.Host) interceptor.WorkerInterceptor {
		p := plugin.(*Provider)
		l := &link{p: p, namespace: testhost.Namespace, converter: func() converter.DataConverter { return host.Converter }}
		l.test = &testHost{Host: host, runs: map[streambed.Name]*testRun{}}
		p.links = []*link{l}
		return l
	}
}

// A testHost stands in for the server in the SDK's test environments, which have
// no connection and no task completions. Each effect commits as it is made, and
// wakes go through the environment's own loop, so that its clock never skips past one.
//
// Everywhere else it is nil, and its methods do nothing.
type testHost struct {
	testhost.Host
	mu   sync.Mutex
	root string
	runs map[streambed.Name]*testRun
}

type testRun struct {
	*run
	// id stands for the run id, which the environment does not make unique.
	id    string
	tasks int64
	// posted folds the wakes that are waiting on the environment's bounded queue.
	posted bool
	// listens says that the run has opened a channel.
	listens atomic.Bool
}

// rename returns the name that a stream has in the test.
func (h *testHost) rename(name streambed.Name) streambed.Name {
	if h == nil {
		return name
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if name.Namespace, name.Run = testhost.Namespace, "test"; name.ID == h.root {
		name.ID = testhost.WorkflowID
	}
	return name
}

func (h *testHost) began(r *run) {
	if h == nil {
		return
	}
	h.mu.Lock()
	if h.root == "" {
		h.root = r.info.WorkflowExecution.ID
	}
	h.mu.Unlock()
	name := r.name()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.runs[name] = &testRun{run: r, id: rand.Text()}
}

func (h *testHost) ended(r *run, err error) {
	switch {
	case workflow.IsContinueAsNewError(err):
		h.commit(r, "")
	case temporal.IsCanceledError(err):
		h.commit(r, streambed.Canceled)
	case err != nil:
		h.commit(r, streambed.Failed)
	default:
		h.commit(r, streambed.Completed)
	}
}

func (h *testHost) find(name streambed.Name) *testRun {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.runs[name]
}

// commit commits what the run has done so far.
func (h *testHost) commit(r *run, outcome streambed.Outcome) {
	if h == nil {
		return
	}
	if err := h.find(r.name()).commit(outcome); err != nil && !errors.Is(err, streambed.ErrStoreClosed) {
		r.fail(err)
	}
	h.moved(r.name())
}

func (r *testRun) commit(outcome streambed.Outcome) error {
	p := r.link.p
	effects, _ := r.drain()
	effects.Close = outcome
	r.tasks++
	task := streambed.Task{ID: rand.Text(), Run: r.id, Started: r.tasks}
	info, err := p.store.Create(p.ctx, r.name(), streambed.CreateOptions{})
	if err == nil {
		err = p.store.Stage(p.ctx, info.ID, task, effects)
	}
	if err == nil {
		_, err = p.store.Promote(p.ctx, info.ID, task)
	}
	if err == nil && (effects.Listening != nil || outcome != "") {
		err = r.restated(&info)
	}
	return err
}

// moved wakes the run that owns a stream and those that listen to channels, if they have anything to see.
func (h *testHost) moved(name streambed.Name) {
	if h == nil {
		return
	}
	var due []*testRun
	h.mu.Lock()
	for owned, r := range h.runs {
		if !r.posted && (owned == name || r.listens.Load()) {
			r.posted, due = true, append(due, r)
		}
	}
	h.mu.Unlock()
	for _, r := range due {
		h.post(r)
	}
}

func (h *testHost) post(r *testRun) {
	h.Post(func() {
		h.mu.Lock()
		r.posted = false
		h.mu.Unlock()
		if woken, err := r.wake(); woken {
			h.Signal(r.info.WorkflowExecution.ID, wakeSignal)
		} else if err != nil {
			r.link.p.logger().Error("streambed: waking a workflow under test", "Error", err)
		}
	})
}

func (r *testRun) wake() (bool, error) {
	p := r.link.p
	info, err := p.store.Lookup(p.ctx, r.name())
	if err != nil {
		return false, err
	}
	wake, err := p.store.NextWake(p.ctx, streambed.WakeRequest{Stream: info.ID, Run: r.id, Now: true})
	batch, dueErr := p.hub.Due(p.ctx, &info)
	if err = errors.Join(flow.Ignore(err, streambed.ErrNotWatching), dueErr); err != nil || (wake.Number == 0 && len(batch.Items) == 0) {
		return false, err
	}
	if wake.Number > 0 {
		r.log.name = info.Name
		err = r.log.show(&wake)
	}
	if len(batch.Items) > 0 {
		r.ears.hear(&batch)
	}
	err = errors.Join(err, r.commit(""))
	return err == nil, err
}

// restated has the channels count their listeners at once, as no background work runs here.
func (r *testRun) restated(stream *streambed.Info) error {
	p := r.link.p
	r.listens.Store(r.ears.used())
	_, err := p.hub.Due(p.ctx, stream)
	logs, listErr := p.store.List(p.ctx, streambed.ListRequest{Channels: true})
	for i := range logs {
		err = errors.Join(err, p.hub.Audit(p.ctx, &logs[i]))
	}
	return errors.Join(err, listErr)
}
