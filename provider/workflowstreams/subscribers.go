package workflowstreams

import (
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed/provider/internal/sdkhooks"
)

// A closed run answers no poll, and a client then ends as if it had read everything.
// So a run stays for the subscribers that it knows of. Recorded Histories depend on these times.
const (
	// subscriberGrace is how long after an answer its client is expected back. They pause for 100 ms by default.
	subscriberGrace = 5 * time.Second
	maxDrain        = 30 * time.Second
)

// A subscriber has no id. It is known by the offset that it was told to ask for.
type subscriber struct {
	offset int64
	// polling says that its poll is unanswered. Otherwise it is taken to have gone after dueBy.
	polling bool
	dueBy   time.Time
	// inherited says that it last polled the previous run. If it finds this one closed, it looks for a later one for ever.
	inherited bool
}

func (s *Server) arrive(ctx workflow.Context, offset int64) *subscriber {
	s.forgetGone(ctx)
	at := slices.IndexFunc(s.subscribers, func(sub *subscriber) bool { return !sub.polling && sub.offset == offset })
	if at < 0 {
		at, s.subscribers = len(s.subscribers), append(s.subscribers, &subscriber{offset: offset})
	}
	s.subscribers[at].polling = true
	return s.subscribers[at]
}

func (sub *subscriber) leave(ctx workflow.Context, next int64) {
	*sub = subscriber{offset: next, dueBy: workflow.Now(ctx).Add(subscriberGrace)}
}

func (s *Server) forgetGone(ctx workflow.Context) {
	now := workflow.Now(ctx)
	s.subscribers = slices.DeleteFunc(s.subscribers, func(sub *subscriber) bool { return !sub.polling && !sub.dueBy.After(now) })
}

// awaitSubscribers waits until each has been given all up to the present end, or has gone.
func (s *Server) awaitSubscribers(ctx workflow.Context) {
	end, deadline := s.end(), workflow.Now(ctx).Add(maxDrain)
	// A poll that is still waiting has nothing to get, or gets it in this task.
	behind := func(sub *subscriber) bool { return !sub.polling && (sub.offset < end || sub.inherited) }
	for workflow.Now(ctx).Before(deadline) {
		sdkhooks.Yield(ctx)
		s.forgetGone(ctx)
		at := slices.IndexFunc(s.subscribers, behind)
		if at < 0 {
			return
		}
		sub := s.subscribers[at]
		now := workflow.Now(ctx)
		_, _ = workflow.AwaitWithTimeout(ctx, min(sub.dueBy.Sub(now), deadline.Sub(now)), func() bool { return !behind(sub) })
	}
}

// release answers the waiting polls with what there is, and has later ones refused.
func (s *Server) release(ctx workflow.Context) {
	s.draining = true
	_ = workflow.Await(ctx, func() bool {
		return !slices.ContainsFunc(s.subscribers, func(sub *subscriber) bool { return sub.polling })
	})
}
