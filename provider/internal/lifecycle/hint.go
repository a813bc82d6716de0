package lifecycle

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/grpc"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/flow"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/temporal"
)

const (
	// maxHints bounds what queues up while the store is away. A stream whose hint is dropped is left to its watch or its review.
	maxHints    = 10_000
	hintWorkers = 8
	// hintPatience is how long a hint that keeps failing holds a worker.
	hintPatience = time.Minute
	// closingGrace is how long a provider that is closing gives its hints.
	closingGrace = time.Second
	// maxRunningActivities bounds those that are remembered, since a result may never be sent.
	maxRunningActivities = 64 << 10
)

// A Hint says that an owner has changed, and may have a stream.
type Hint struct {
	Server temporal.Server
	Name   streambed.Name
	// OnlyWork says that only its activities and children have changed. Children are those that have closed.
	OnlyWork bool
	Children []string
	// Replayed says that a worker has replayed the run, as it must after a rollback.
	Replayed bool
	// Verdicts are those that History cannot give.
	Verdicts []protocol.Verdict
}

// Hint has the owner's stream, if it has one, reconciled soon. It never waits.
func (r *Reconciler) Hint(h Hint) {
	r.unhandled.Add(1)
	select {
	case r.hints <- h:
	default:
		r.unhandled.Add(-1)
	}
}

// Drain gives the hints a moment, so that a worker which stops right after a workflow still closes its stream.
func (r *Reconciler) Drain() {
	for deadline := time.Now().Add(closingGrace); r.unhandled.Load() > 0 && time.Now().Before(deadline); {
		if flow.Pause(r.Context, time.Millisecond, nil) != nil {
			return
		}
	}
}

func (r *Reconciler) hintLoop() {
	for {
		select {
		case h := <-r.hints:
			ctx, cancel := context.WithTimeout(r.Context, hintPatience)
			_ = r.Retry(ctx, "reconciling a stream", streambed.StreamID{}, func() error { return r.follow(ctx, h) })
			cancel()
			r.unhandled.Add(-1)
		case <-r.Context.Done():
			return
		}
	}
}

func (r *Reconciler) follow(ctx context.Context, h Hint) error {
	s := h.Server.With(temporal.Background)
	stream, err := r.Store.Lookup(ctx, h.Name)
	if err == nil {
		err = r.apply(ctx, stream.ID, h.Verdicts)
	}
	if h.OnlyWork {
		if err == nil && (h.Replayed || stream.OpenWork > 0) {
			err = r.checkProgress(ctx, s, &stream)
		}
		if err != nil || stream.OpenWork == 0 {
			return err
		}
		if err := r.resolveWork(ctx, s, stream.ID, nil); err != nil || len(h.Children) == 0 {
			return err
		}
		return r.ResolveOthers(ctx, s, stream.ID, func(workflowID string) bool { return slices.Contains(h.Children, workflowID) })
	}
	if errors.Is(err, streambed.ErrNotFound) {
		stream, err = r.adoptAwaiting(ctx, s, h.Name)
	}
	if err == nil {
		_, err = r.Reconcile(ctx, s, &stream)
	}
	if temporal.IsNotFound(err) {
		return errors.Join(streambed.ErrNotFound, err)
	}
	// History lacks an activity's result while a Workflow Task is running. A watch goes on asking.
	if stream.Closed == "" && h.Name.Owner == streambed.OwnerWorkflowActivity {
		r.interrupt(h.Name)
	}
	return err
}

// adoptAwaiting gives an owner the stream that awaited it, or returns [streambed.ErrNotFound].
func (r *Reconciler) adoptAwaiting(ctx context.Context, s temporal.Server, name streambed.Name) (streambed.Info, error) {
	awaiting := name
	awaiting.Run = ""
	if stream, err := r.Store.Lookup(ctx, awaiting); err != nil {
		return stream, err
	}
	// Its watch may be waiting for a turn to ask whether the owner has started.
	defer r.interrupt(name)
	return r.create(ctx, s, name)
}

// OpenedByActivity implements [Owners].
func (r *Reconciler) OpenedByActivity(token []byte, name streambed.Name) {
	if len(token) > 0 {
		r.activities.Add(string(token), name)
	}
}

// NoteOutput has an activity's result say where its records end, so that their loss can be found.
func (r *Reconciler) NoteOutput(token []byte, last []temporal.Output) {
	if len(token) > 0 && len(last) > 0 {
		r.outputs.Add(string(token), last)
	}
}

// Intercept sends any request. If that is the result of an activity that has its own stream, the stream
// is then reconciled. A standalone activity's result is stamped, since it has no History to name its store.
func (r *Reconciler) Intercept(conn *grpc.ClientConn, req any, send func() error) (err error) {
	defer func() {
		if temporal.IsOutage(err) {
			r.noteOutage(time.Now())
		}
	}()
	var token []byte
	var identity *string
	switch req := req.(type) {
	case *workflowservice.RespondActivityTaskCompletedRequest:
		token, identity = req.GetTaskToken(), &req.Identity
	case *workflowservice.RespondActivityTaskFailedRequest:
		token, identity = req.GetTaskToken(), &req.Identity
	case *workflowservice.RespondActivityTaskCanceledRequest:
		token, identity = req.GetTaskToken(), &req.Identity
	default:
		return send()
	}
	if last, wrote := r.outputs.Peek(string(token)); wrote {
		// A retry sends the same request, with the stamp still on it.
		*identity = temporal.Stamp{Store: r.Store.ID()}.WithOutput(last).Onto(*identity)
		r.outputs.Remove(string(token))
	}
	name, owns := r.activities.Get(string(token))
	if !owns {
		return send()
	}
	if store := r.Store.ID(); name.Owner == streambed.OwnerActivity && store != "" && temporal.StampOf(*identity).Store == "" {
		*identity = temporal.Stamp{Store: store}.Onto(*identity)
	}
	if err := send(); err != nil {
		return err
	}
	r.activities.Remove(string(token))
	r.Hint(Hint{Server: r.Clients.Server(conn, name.Namespace), Name: name})
	return nil
}
