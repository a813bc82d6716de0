package tracing

import (
	"context"
	"errors"
	"sync"
	"time"

	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/subagent"
	"github.com/streambed/streambed/protocol"
)

// maxTasks is far more than a process commits at once.
const maxTasks = 4096

var errDropped = errors.New("the Workflow Task was not accepted, so its records were dropped")

// A task is a Workflow Task whose code has run.
type task struct {
	execution workflow.Execution
	began     time.Time
	// root is the span of the workflow function.
	root    interceptor.TracerSpan
	origins []origin

	mu sync.Mutex
	// stages are those that have yet to be promoted or dropped. A sub-agent's task can have two.
	stages map[streambed.StreamID]stage
}

type stage struct {
	id string
	// producer is empty unless this is a sub-agent's stage in the stream that it shares.
	producer string
	took     time.Duration
}

// A store makes the span of each commit as that ends.
type store struct {
	protocol.Store
	tracer *Tracer
}

// Store returns the same store, with the commits of the tasks from [Tracer.Hosts] traced.
func (t *Tracer) Store(inner protocol.Store) protocol.Store { return store{inner, t} }

func (s store) Stage(ctx context.Context, id streambed.StreamID, staged streambed.Task, effects protocol.Effects) error {
	began := time.Now()
	err := s.Store.Stage(ctx, id, staged, effects)
	t, traced := s.tracer.tasks.Get(string(staged.Token))
	// After ErrEarlierStage the same commit goes on.
	if !traced || errors.Is(err, protocol.ErrEarlierStage) {
		return err
	}
	st := stage{id: staged.ID, took: time.Since(began)}
	if staged.Workflow != "" {
		st.producer = subagent.Producer(staged.Run, staged.Workflow)
	}
	if err != nil {
		s.tracer.failed(t, t.tags(id, st), err)
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.stages == nil {
		t.stages = map[streambed.StreamID]stage{}
	}
	t.stages[id] = st
	return nil
}

func (s store) Promote(ctx context.Context, id streambed.StreamID, staged streambed.Task) (protocol.Receipt, error) {
	began := time.Now()
	receipt, err := s.Store.Promote(ctx, id, staged)
	if err != nil {
		// It is tried again, and the span then shows the whole wait.
		return receipt, err
	}
	if t, st, traced := s.tracer.take(id, staged); traced {
		s.tracer.promoted(t, id, st, time.Since(began), receipt)
	}
	return receipt, nil
}

func (s store) Drop(ctx context.Context, id streambed.StreamID, staged streambed.Task) error {
	err := s.Store.Drop(ctx, id, staged)
	if err != nil {
		return err
	}
	if t, st, traced := s.tracer.take(id, staged); traced {
		s.tracer.failed(t, t.tags(id, st), errDropped)
	}
	return nil
}

// take returns a stage once, and forgets its task with the last.
func (t *Tracer) take(id streambed.StreamID, staged streambed.Task) (_ *task, _ stage, traced bool) {
	found, traced := t.tasks.Get(string(staged.Token))
	if !traced {
		return nil, stage{}, false
	}
	found.mu.Lock()
	defer found.mu.Unlock()
	st := found.stages[id]
	// An earlier attempt at a task can have had the same token.
	if st.id != staged.ID {
		return nil, stage{}, false
	}
	delete(found.stages, id)
	if len(found.stages) == 0 {
		t.tasks.Remove(string(staged.Token))
	}
	return found, st, true
}

func (t *task) tags(id streambed.StreamID, st stage) tags {
	tags := tags{streamTag: id.String(), workflowTag: t.execution.ID, runTag: t.execution.RunID, stageTag: st.took.String()}
	if st.producer != "" {
		tags[producerTag] = st.producer
	}
	return tags
}

// promoted makes a span under each origin, with the offsets of its records. A commit that has no records needs one only if it was slow.
func (t *Tracer) promoted(task *task, id streambed.StreamID, st stage, promoting time.Duration, receipt protocol.Receipt) {
	emit := func(parent interceptor.TracerSpan, first, last int64) {
		tags := task.tags(id, st)
		tags[promoteTag] = promoting.String()
		if first <= last {
			tags.setOffsets(first, last)
		}
		t.emit(parent, "Commit", task.began, tags, nil)
	}
	// covered is the offset after the last record that has a span.
	covered := receipt.From
	for _, o := range task.origins {
		// An origin's last publish may have been refused.
		first, last := receipt.From+int64(o.first), min(receipt.From+int64(o.last), receipt.To-1)
		if first <= last {
			emit(o.span, first, last)
			covered = max(covered, last+1)
		}
	}
	wasSlowAndEmpty := receipt.From == receipt.To && time.Since(task.began) >= slow
	if covered < receipt.To || wasSlowAndEmpty {
		emit(task.root, covered, receipt.To-1)
	}
}

func (t *Tracer) failed(task *task, tags tags, err error) {
	if len(task.origins) == 0 {
		t.emit(task.root, "Commit", task.began, tags, err)
	}
	for _, o := range task.origins {
		t.emit(o.span, "Commit", task.began, tags, err)
	}
}
