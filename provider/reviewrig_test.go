package provider_test

import (
	"context"
	"sync"
	"time"

	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/flow"
	"github.com/streambed/streambed/protocol"
)

// A reviewLog knows what a provider has reviewed.
type reviewLog struct {
	// age is added to that of each stream and of its close, as the provider sees them.
	age time.Duration

	mu sync.Mutex
	// reviewed has when each stream last was, and drained when a pass last found nothing more.
	reviewed map[streambed.StreamID]time.Time
	drained  time.Time
}

func (l *reviewLog) option() option {
	return withStore(func(s protocol.Store) protocol.Store { return l.on(s) })
}

func (l *reviewLog) on(s protocol.Store) protocol.Store { return loggedReviews{s, l} }

type loggedReviews struct {
	protocol.Store
	log *reviewLog
}

func (s loggedReviews) Describe(ctx context.Context, id streambed.StreamID) (streambed.Info, error) {
	info, err := s.Store.Describe(ctx, id)
	info.Created, info.ClosedAt = info.Created.Add(-s.log.age), info.ClosedAt.Add(-s.log.age)
	return info, err
}

func (s loggedReviews) DueForReview(ctx context.Context, req protocol.DueRequest) ([]streambed.StreamID, error) {
	due, err := s.Store.DueForReview(ctx, req)
	s.log.mu.Lock()
	defer s.log.mu.Unlock()
	if len(due) == 0 {
		s.log.drained = req.Now
	}
	return due, err
}

func (s loggedReviews) Review(ctx context.Context, id streambed.StreamID, review protocol.Review) error {
	err := s.Store.Review(ctx, id, review)
	s.log.mu.Lock()
	defer s.log.mu.Unlock()
	if s.log.reviewed == nil {
		s.log.reviewed = map[streambed.StreamID]time.Time{}
	}
	s.log.reviewed[id] = time.Now()
	return err
}

// await makes streams due, and waits until they have been reviewed.
func (l *reviewLog) await(r *rig, ids ...streambed.StreamID) {
	r.t.Helper()
	since := time.Now()
	r.makeDue(ids...)
	for _, id := range ids {
		l.until(r, "the stream is reviewed", func() bool { return l.reviewed[id].After(since) })
	}
}

// awaitPass waits until the provider has reviewed all that it means to of what is due now.
func (l *reviewLog) awaitPass(r *rig) {
	r.t.Helper()
	since := time.Now()
	l.until(r, "a pass ends", func() bool { return l.drained.After(since) })
}

func (l *reviewLog) until(r *rig, what string, done func() bool) {
	r.t.Helper()
	r.eventually(func() bool {
		l.mu.Lock()
		defer l.mu.Unlock()
		return done()
	}, what)
}

// makeDue passes over a stream that is already deleted.
func (r *rig) makeDue(ids ...streambed.StreamID) {
	r.t.Helper()
	for _, id := range ids {
		info, err := r.store.Describe(r.ctx, id)
		if err == nil {
			err = r.store.Review(r.ctx, id, protocol.Review{Generation: info.Generation})
		}
		require.NoError(r.t, flow.Ignore(err, streambed.ErrNotFound))
	}
}

// deleteRun does what 'temporal workflow delete' does, and waits for it.
func (r *rig) deleteRun(runID string) {
	r.t.Helper()
	_, err := r.client.WorkflowService().DeleteWorkflowExecution(r.ctx, &workflowservice.DeleteWorkflowExecutionRequest{
		Namespace: r.namespace(), WorkflowExecution: &commonpb.WorkflowExecution{WorkflowId: r.queue, RunId: runID},
	})
	require.NoError(r.t, err)
	r.awaitHistoryGone(runID)
}

func (r *rig) namespace() string {
	options := clientOptions()
	for _, f := range r.configure {
		f(&options)
	}
	return options.Namespace
}

// everyStream waits until the store has so many streams and channels' logs, with so many records in all.
func (r *rig) everyStream(streams int, records int64) (all []streambed.Info) {
	r.t.Helper()
	r.eventually(func() bool {
		all = nil
		for _, channels := range []bool{false, true} {
			infos, err := r.store.List(r.ctx, streambed.ListRequest{Channels: channels})
			if err != nil {
				return false
			}
			all = append(all, infos...)
		}
		var written int64
		for _, info := range all {
			written += info.End
		}
		return len(all) == streams && written == records
	}, "the store has the streams expected")
	return all
}

func idsOf(streams []streambed.Info) (ids []streambed.StreamID) {
	for _, stream := range streams {
		ids = append(ids, stream.ID)
	}
	return ids
}

func (r *rig) outcomeOf(id streambed.StreamID) streambed.Outcome {
	info, err := r.store.Describe(r.ctx, id)
	require.NoError(r.t, err)
	return info.Closed
}
