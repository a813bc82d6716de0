package workflowstreams

import (
	"errors"
	"fmt"

	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
	"github.com/streambed/streambed/provider/internal/runstate"
)

// A Server answers the library's clients for one run.
type Server struct {
	run *runstate.Run
	// log is nil until the run has learnt where its stream stands. Until then, it ends at or after floor.
	log   *provider.Log
	floor int64

	signals    workflow.ReceiveChannel
	publishers publishers
	// publishing says that a signal has been taken and is not yet published, and published counts items.
	publishing bool
	published  int

	subscribers []*subscriber
	answered    taskBytes
	draining    bool
}

// Serve serves the library's clients until the run ends. Call it once in every
// run, before anything that publishes. It watches the stream, as [provider.Watch] does.
//
// If prior is not nil, it is the state that the previous run got from the library.
// Its records are imported at their offsets. If they cannot be, as when the stream
// already has records, the task fails and says why. A run that follows one that
// called Serve ignores prior: it needs nothing in its arguments.
//
// Serve returns within the task, unless an import is too large for one.
//
// When the workflow function returns, waiting polls let go. If it does not continue
// as new, and has subscribers, the run first does what [Server.Drain] does.
func Serve(ctx workflow.Context, prior *State) (*Server, error) {
	if workflow.IsReadOnly(ctx) {
		return nil, provider.ErrReadOnly
	}
	s := &Server{run: runstate.Of(ctx), signals: workflow.GetSignalChannel(ctx, publishSignal), publishers: publishers{}}
	if !s.run.AtReturn(s.finish) {
		return nil, fmt.Errorf("%w: this run has already called workflowstreams.Serve", streambed.ErrInvalid)
	}
	ctx = uncancelled(ctx)
	if s.resume(ctx) {
		prior = nil
	}
	err := errors.Join(
		workflow.SetQueryHandler(ctx, offsetQuery, func() (int64, error) { return s.end(), nil }),
		workflow.SetQueryHandler(ctx, pollHandler, func(in pollInput) (pollResult, error) { return s.peek(ctx, in) }),
		workflow.SetUpdateHandlerWithOptions(ctx, pollHandler, s.poll, workflow.UpdateHandlerOptions{Validator: s.admit}),
	)
	if err != nil {
		return nil, err
	}
	if prior != nil {
		s.adopt(ctx, prior)
	}
	workflow.GoNamed(ctx, "workflowstreams.watch", s.watch)
	workflow.GoNamed(ctx, "workflowstreams.publish", s.receive)
	return s, nil
}

// uncancelled is for all that this package waits on: a cancelled workflow may go on, and publish why it ends.
// So no Await here can fail.
func uncancelled(ctx workflow.Context) workflow.Context {
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	return ctx
}

func (s *Server) watch(ctx workflow.Context) { s.log, _ = provider.Watch(ctx) }

// flush ends the task, and returns once the log has all that the run has published.
func (s *Server) flush(ctx workflow.Context) {
	s.watch(ctx)
	_ = s.log.Flush(ctx)
}

func (s *Server) end() int64 {
	if s.log == nil {
		return s.floor
	}
	return s.log.EndOffset()
}

// Drain gives the subscribers all that has been published, then lets waiting polls go
// and tells new ones to try again. It waits for a subscriber that is between polls,
// for up to 5 seconds from its last, and for 30 seconds in all. Publishers are still served.
//
// Call it before waiting for [workflow.AllHandlersFinished], since a waiting poll is a
// handler, and before a last look at the workflow's own signals, since more can come meanwhile.
func (s *Server) Drain(ctx workflow.Context) {
	ctx = uncancelled(ctx)
	if s.forgetGone(ctx); !s.draining && len(s.subscribers) > 0 {
		s.awaitPublished(ctx)
		s.flush(ctx)
		s.awaitSubscribers(ctx)
	}
	s.release(ctx)
}

func (s *Server) finish(ctx workflow.Context, err error) {
	ctx = uncancelled(ctx)
	next, continues := errors.AsType[*workflow.ContinueAsNewError](err)
	if continues {
		s.release(ctx)
	} else {
		s.Drain(ctx)
	}
	// The server has acknowledged these signals, and they end with the run.
	if s.awaitPublished(ctx); continues {
		s.handOn(ctx, next)
	}
}
