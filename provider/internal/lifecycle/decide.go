package lifecycle

import (
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider/internal/temporal"
)

// A step is one change that brings a stream nearer to its owner.
type step int

const (
	inStep step = iota
	// adopt gives a stream to the owner that it awaited.
	adopt
	// beginRuns records the runs that began with no task to tell the store.
	beginRuns
	// resolveWork applies the verdicts on activities that have written. A reader of a closed stream would miss them.
	resolveWork
	// setOutcome closes the stream, or reopens it.
	setOutcome
	// distrust changes nothing: the owner is missing from a cluster that is not known to be its own.
	distrust
)

// facts are all that nextStep needs.
type facts struct {
	stream *streambed.Info
	owner  *Status
	// newRun says that the store has no record of the owner's newest run.
	newRun bool
	// openWork says that some activity which has written may have a verdict that the store lacks.
	openWork bool
	// cluster is the id of the namespace that was asked, unless it was asked at a standby.
	cluster string
}

func nextStep(f facts) step {
	switch {
	case f.stream.Name.Run == "":
		return adopt
	case f.newRun:
		return beginRuns
	case f.openWork && !f.owner.gone:
		return resolveWork
	case f.owner.Outcome == f.stream.Closed, f.owner.reused && f.stream.Closed != "":
		return inStep
	case f.owner.gone && (f.stream.Cluster == "" || f.stream.Cluster != f.cluster):
		return distrust
	}
	return setOutcome
}

const (
	// An open stream is reviewed four times in its namespace's retention, so that its
	// owner is seen to close before it is gone, and within these bounds.
	soonestReview = time.Second
	latestReview  = time.Hour
	// retryReview is the longest wait after a review that failed, and the wait between a channel's.
	retryReview = 10 * time.Minute
	// keptReview is the wait for a stream that is kept though its History is gone.
	keptReview = 30 * 24 * time.Hour
)

// answersFor reports whether a namespace is, as far as is known, the one that a stream's owner is in.
func answersFor(namespace temporal.Namespace, stream *streambed.Info) bool {
	return namespace.ID != "" && (stream.Cluster == "" || stream.Cluster == namespace.ID)
}

func reviewInterval(namespace temporal.Namespace) time.Duration {
	return min(max(namespace.Retention/4, soonestReview), latestReview)
}

// planReview returns when a stream's next review is due, and whether this one must ask about its owner.
func planReview(stream *streambed.Info, namespace temporal.Namespace, now time.Time) (next time.Time, ask bool) {
	every := reviewInterval(namespace)
	earliest, expires := deletableFrom(stream, namespace), stream.ClosedAt.Add(namespace.Retention)
	finished := stream.Closed != "" && stream.Cluster != "" && stream.OpenWork == 0
	switch {
	case stream.Closed == "" && now.Sub(stream.Created) < every:
		return now.Add(every), false
	case finished && now.Before(earliest):
		return earliest, false
	case finished && now.Before(expires):
		return expires, true
	}
	return now.Add(every), true
}

// deletableFrom returns when a closed stream may be deleted, once its own cluster has said that all its History is gone.
//
// To delete a running workflow terminates it, so such a stream has one of two outcomes. It waits only for a second
// answer, a review later. A replicated namespace can lack a History for as long as its replication is held up.
func deletableFrom(stream *streambed.Info, namespace temporal.Namespace) time.Time {
	if !namespace.Replicated && (stream.Closed == streambed.Terminated || stream.Closed == streambed.Ended) {
		return stream.ClosedAt.Add(reviewInterval(namespace))
	}
	return stream.ClosedAt.Add(namespace.Retention)
}

func isExpired(stream *streambed.Info, namespace temporal.Namespace, now time.Time) bool {
	return stream.Closed != "" && !now.Before(deletableFrom(stream, namespace))
}
