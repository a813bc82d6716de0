package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/subagent"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/process"
	"github.com/streambed/streambed/provider/internal/temporal"
)

// A sub-agent has a link on the shared stream and another on its parent's, so a retry or a reset at any level finds
// all that descends from it. A sub-agent that it has undone may go on, and begin runs, activities and children later.
// So the undoing leaves a mark on its home before it lists the work there, and a writer looks for the mark after it is listed.

const (
	// undoneMark is the producer, in a sub-agent's own stream, whose end is that mark.
	undoneMark = "undone"
	// maxPublishers bounds the runs that a process remembers and watches.
	maxPublishers = 16 << 10
)

// A Publisher is a sub-agent's run that is about to write, by its own code or by an activity.
type Publisher struct {
	// Parent is the run that started its chain. Previous is the one that it continues, if that is known.
	Run, Parent temporal.Run
	Previous    string
	// Began is the time of the first event in its History, or of a later one.
	Began  time.Time
	Home   streambed.StreamID
	Shared *streambed.Info
}

func (p *Publisher) attempt() Attempt {
	producer := subagent.Producer(p.Run.ID, p.Run.Workflow)
	return Attempt{
		AttemptRequest: protocol.AttemptRequest{Stream: p.Shared.ID, Producer: producer, Attempt: 1}, Target: p.Shared, Home: p.Home, shares: true,
		Work: protocol.Work{Producer: producer, Workflow: p.Run.Workflow, Run: p.Run.ID, Scheduled: p.Began.UnixMicro(), Tasks: true},
	}
}

// ListPublisher lists a run as writing to the shared stream. It returns a [*streambed.AbortedError] if an
// ancestor has undone the run, and [streambed.ErrStreamClosed] if the stream takes no more from it for another reason.
func (r *Reconciler) ListPublisher(ctx context.Context, s temporal.Server, p Publisher) error {
	attempt := p.attempt()
	_, err := attempt.List(ctx, r.Store)
	fenced := errors.As(err, new(*streambed.AbortedError))
	// After a rollback the store has counted on from attempt 1, and the run is listed already.
	if err != nil && !fenced && !errors.As(err, new(*streambed.StaleAttemptError)) {
		return err
	}
	if !fenced && !r.publishers.Contains(p.Run.ID) {
		// A sub-agent can outlast its parent's History and its parent's own stream.
		if err := r.joinParent(ctx, s, &p, attempt.link()); ignoreGone(err) != nil {
			return err
		}
		r.watchPublisher(&p)
	}
	switch undone, err := r.isUndone(ctx, p.Home); {
	case err != nil:
		return err
	case undone:
		if err := r.undoSubAgent(ctx, p.Home); err != nil {
			return err
		}
		return &streambed.AbortedError{Producer: attempt.Producer, Outcome: streambed.Ended}
	case fenced:
		return fmt.Errorf("%w: %s has closed to the run %s", streambed.ErrStreamClosed, p.Shared.Name, p.Run.ID)
	}
	return nil
}

// watchPublisher is for a sub-agent that is terminated as its parent's run closes. It has no last task, and no ancestor hears of it.
func (r *Reconciler) watchPublisher(p *Publisher) {
	stop := r.WatchList(p.Home)
	if known, _ := r.publishers.ContainsOrAdd(p.Run.ID, stop); known {
		stop()
	}
}

// joinParent links a sub-agent to its parent, and then undoes it if it has missed being undone.
func (r *Reconciler) joinParent(ctx context.Context, s temporal.Server, p *Publisher, link protocol.Work) (err error) {
	if p.Parent.ID == "" {
		return nil
	}
	parent := *p.Shared
	if p.Parent.Workflow != parent.Name.ID {
		if parent, err = r.streamOf(ctx, s, p.Parent); err != nil {
			return err
		}
		link.Run = p.Parent.ID
		if err := r.Store.AddWork(ctx, parent.ID, link); err != nil {
			return err
		}
		if undone, err := r.isUndone(ctx, parent.ID); err != nil {
			return err
		} else if undone {
			return r.undoSubAgent(ctx, p.Home)
		}
	}
	if p.Previous != "" {
		// If the run before was listed, then the link has been there since.
		before, err := r.Store.DescribeProducer(ctx, p.Shared.ID, subagent.Producer(p.Previous, p.Run.Workflow))
		if err != nil || before.Attempt > 0 {
			return err
		}
	}
	return r.undoIfReplaced(ctx, s, &parent, p.Parent, &link)
}

func (r *Reconciler) streamOf(ctx context.Context, s temporal.Server, run temporal.Run) (streambed.Info, error) {
	chain, err := s.Chain(ctx, run)
	if err != nil {
		return streambed.Info{}, err
	}
	return r.Store.Lookup(ctx, process.WorkflowStream(s.Namespace, run.Workflow, chain.First))
}

// undoIfReplaced applies to a new link each retry and reset since the parent's run that started the child.
func (r *Reconciler) undoIfReplaced(ctx context.Context, s temporal.Server, parent *streambed.Info, starter temporal.Run, link *protocol.Work) error {
	run, _, err := s.Newest(ctx, starter.Workflow)
	for i := 0; err == nil && i < maxMissedRuns && run.ID != starter.ID && run.ID != ""; i++ {
		var origin temporal.Origin
		if origin, err = s.OriginOf(ctx, run); err == nil && origin.Replaces != nil {
			replaced, err := replacedBy(ctx, s, run.Workflow, &missedRun{run.ID, origin})
			if err == nil {
				err = r.undoChild(ctx, s, parent, link, replaced)
			}
			if err != nil {
				return err
			}
		}
		run.ID = origin.Previous
	}
	return err
}

func (r *Reconciler) isUndone(ctx context.Context, home streambed.StreamID) (bool, error) {
	mark, err := r.Store.DescribeProducer(ctx, home, undoneMark)
	return mark.Ended != "", err
}

// undoSubAgent supersedes all that a sub-agent and its descendants have written, and refuses all that they would.
func (r *Reconciler) undoSubAgent(ctx context.Context, home streambed.StreamID) error {
	// A verdict acts only on a producer that is known.
	err := r.Store.AddWork(ctx, home, protocol.Work{Producer: undoneMark})
	if err == nil {
		err = r.Store.Resolve(ctx, home, []protocol.Verdict{{Producer: undoneMark, Void: true}})
	}
	if err != nil {
		return err
	}
	listed, err := r.listWork(ctx, protocol.WorkRequest{Stream: home, All: true})
	if err != nil {
		return err
	}
	var verdicts []protocol.Verdict
	for _, work := range listed {
		if isSubAgentLink(&work) {
			if err := ignoreGone(r.undoSubAgent(ctx, work.Home)); err != nil {
				return err
			}
		}
		if isSubAgentLink(&work) || (work.Home == streambed.StreamID{} && !work.Reads) {
			verdicts = append(verdicts, protocol.Verdict{Producer: work.Producer, Target: work.Target, Void: true})
		}
	}
	return r.apply(ctx, home, verdicts)
}

func isSubAgentLink(work *protocol.Work) bool { return work.Tasks && work.Home != streambed.StreamID{} }

// EndSubAgents returns the verdicts that mark the sub-agents which a stream's close will cut off. [Reconciler.ResolveOthers] comes first.
func (r *Reconciler) EndSubAgents(ctx context.Context, shared streambed.StreamID) (verdicts []protocol.Verdict, _ error) {
	links, err := r.listWork(ctx, protocol.WorkRequest{Stream: shared})
	if err != nil {
		return nil, err
	}
	for _, link := range links {
		if !isSubAgentLink(&link) {
			continue
		}
		open, err := r.listWork(ctx, protocol.WorkRequest{Stream: link.Home})
		if ignoreGone(err) != nil {
			return nil, err
		}
		for _, work := range open {
			if work.Tasks && work.Target == shared {
				verdicts = append(verdicts, protocol.Verdict{Producer: work.Producer, Outcome: streambed.Ended})
			}
		}
	}
	return verdicts, nil
}
