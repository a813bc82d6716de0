package runstate

import (
	"errors"
	"fmt"
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/temporal"
)

// An otherStream is what a position has besides if it is not in the run's own stream.
// Such a stream can be missing, and can close while the run goes on. A look records either.
type otherStream struct {
	// number tells the position's looks from the others in a stamp.
	number int
	// name is the one that workflow code gave.
	name streambed.Name
	// found is zero until the instance's first live look.
	found Found

	closed  bool
	refusal temporal.Refusal
}

func (p *position) number() int {
	if p.other == nil {
		return 0
	}
	return p.other.number
}

func (p *position) isClosed() bool  { return p.other != nil && p.other.closed }
func (p *position) isRefused() bool { return p.other != nil && p.other.refusal != "" }

// takesPublishes reports whether the position is in the stream that the run publishes to.
func (p *position) takesPublishes() bool { return p.other == nil || p.other.name == p.run.sharing.name }

// An anchor is where in its task a sub-agent opened a reader at the end of the shared stream.
type anchor struct {
	// published counts the task's entries by then.
	published int
}

// awaitEnd waits for the place of a reader that starts at the end of another stream.
// Code that went on now could cause records that a later look would pass over.
func (r *Reader) awaitEnd(ctx workflow.Context) {
	if p := r.position; p.takesPublishes() {
		// The task may have started an activity already, whose records can land before the next task looks.
		r.anchor = &anchor{p.run.published()}
	}
	r.stated.Announce = true
	_ = r.awaitPlace(ctx) // The one error is that ctx has ended.
	r.stated.Announce = false
}

// unplacedIn returns the readers that a look at another stream can place, and the [protocol.LookRequest.Since] for those that are anchored.
// It goes by the task and not by what a drain has cleared, since a replay has no drains.
func (p *position) unplacedIn(task int64) (readers []protocol.RunReader, since int64) {
	for _, r := range p.readers {
		stated := r.stated
		if stated.Placed || (stated.Deferred && r.openedIn == task) {
			continue
		}
		stated.Deferred = r.anchor != nil && r.openedIn != task && (since == 0 || since == r.openedIn)
		if stated.Deferred {
			since, stated.Published = r.openedIn, r.anchor.published
		}
		readers = append(readers, stated)
	}
	return readers, since
}

// addressOther makes a request into one for the other stream, which keeps nothing of the run's readers.
func (p *position) addressOther(req *protocol.LookRequest) error {
	o := p.other
	if o.found.ID == (streambed.StreamID{}) {
		found, err := callStore(p.run, p.run.host.Find, FindRequest{Name: o.name, Known: req.Seen.Stream})
		if err != nil {
			return err
		}
		o.found, p.name = found, found.Name
	}
	req.Stream = o.found.ID
	req.Readers, req.Since = p.unplacedIn(p.looked.task)
	for i := range req.Readers {
		if reader := &req.Readers[i]; reader.Start.Origin == streambed.FromCarried {
			start := streambed.After(p.stoppedAt(reader.Topics[0]))
			start.Skip = reader.Start.Skip
			reader.Start, reader.Resumes = start, true
		}
	}
	return nil
}

// stoppedAt returns where a topic's last reader stopped, in this run or an earlier one. With none it is the zero cursor, which is the beginning.
func (p *position) stoppedAt(topic string) streambed.Cursor {
	found := &p.other.found
	if last := p.run.others.resumed[streamTopic{found.ID, topic}]; last != nil {
		return last.resumeAt()
	}
	if at := slices.IndexFunc(found.Carried, func(c protocol.Carried) bool { return c.Topic == topic }); at >= 0 {
		return found.Carried[at].At
	}
	return streambed.Cursor{}
}

// refusalFor returns the refusal that a look's error stands for, if it is one for workflow code to handle.
func (p *position) refusalFor(err error) temporal.Refusal {
	switch {
	case p.other == nil:
	case errors.Is(err, ErrForbidden):
		return temporal.Forbidden
	case errors.Is(err, streambed.ErrNotFound):
		return temporal.Missing
	}
	return ""
}

// refuse ends all the position's readers.
func (p *position) refuse(refusal temporal.Refusal) error {
	err := fmt.Errorf("%w: %s", streambed.ErrNotFound, p.other.name)
	if refusal == temporal.Forbidden {
		err = fmt.Errorf("%w: reading %s: %w", streambed.ErrInvalid, p.other.name, ErrForbidden)
	} else if p.takesPublishes() {
		err = p.closedError()
	}
	p.other.refusal = refusal
	for _, r := range p.readers {
		if r.err == nil {
			r.stated.Placed, r.err, r.ahead = true, err, nil
			p.moves++
			p.run.others.moves++
		}
	}
	return p.arm()
}

func (p *position) closedError() error {
	if p.takesPublishes() {
		return p.run.sharing.closedError()
	}
	return fmt.Errorf("%w: all of %s has been read", streambed.ErrStreamClosed, p.other.name)
}
