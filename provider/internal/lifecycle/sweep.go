package lifecycle

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/flow"
	"github.com/streambed/streambed/provider/internal/temporal"
)

// After a rollback a run can be waiting for records that the store thinks it has read, and then no task comes to reveal it.
// So the streams are swept whenever Temporal may have gone back in time: as the provider starts, after an outage, and after
// a failover. What is lost is the most recent past, so a sweep begins with the streams that changed last.

const (
	// inStepToStop is how many streams in a row must have lost nothing for a sweep to end.
	inStepToStop = 100
	// Sweeps are apart by sweepPause, and by pausePerStream for each stream that the last one listed.
	sweepPause, pausePerStream = 2 * time.Second, time.Millisecond
	failoverCheckEvery         = time.Minute
)

// outages is what the reconciler knows of the times when Temporal may have gone back.
type outages struct {
	// due asks for a sweep.
	due chan struct{}

	mu sync.Mutex
	// since is when the first outage that has not been swept began, if there is one.
	since time.Time
	// swept is closed, and replaced, after each sweep that followed an outage.
	swept chan struct{}
	// lostAt has, by namespace, the earliest change to a stream that was found lost since the last sweep, in Unix microseconds.
	lostAt map[string]int64
}

func newOutages() *outages {
	return &outages{due: make(chan struct{}, 1), swept: make(chan struct{}), lostAt: map[string]int64{}}
}

func (r *Reconciler) noteOutage(began time.Time) {
	o := r.outages
	o.mu.Lock()
	defer o.mu.Unlock()
	o.since = cmp.Or(o.since, began)
	flow.Nudge(o.due)
}

// noteRollback takes a change that was lost. Other streams have surely lost theirs too.
func (r *Reconciler) noteRollback(namespace string, changed int64) {
	r.noteOutage(time.Now())
	o := r.outages
	o.mu.Lock()
	defer o.mu.Unlock()
	o.lostAt[namespace] = min(cmp.Or(o.lostAt[namespace], changed), changed)
}

// AfterOutage returns a channel that is closed once Temporal is back from its next outage, in which it may have lost signals.
func (r *Reconciler) AfterOutage() <-chan struct{} {
	r.outages.mu.Lock()
	defer r.outages.mu.Unlock()
	return r.outages.swept
}

func (r *Reconciler) sweepLoop() {
	o, namespaces := r.outages, map[string]temporal.Namespace{}
	for since := time.Now(); ; {
		listed := 0
		_ = r.Retry(r.Context, "looking for rollbacks", streambed.StreamID{}, func() (err error) {
			listed, err = r.sweep(r.Context, since)
			return err
		})
		if flow.Pause(r.Context, sweepPause+time.Duration(listed)*pausePerStream, nil) != nil {
			return
		}
		for since = o.take(); since.IsZero(); since = o.take() {
			r.checkFailovers(namespaces)
			if flow.Pause(r.Context, failoverCheckEvery, o.due) != nil {
				return
			}
		}
	}
}

// take returns when the outage to sweep began, or zero. Whoever sends signals sends them again, and retries until the server is back.
func (o *outages) take() (since time.Time) {
	o.mu.Lock()
	defer o.mu.Unlock()
	since, o.since = o.since, time.Time{}
	if since.IsZero() {
		clear(o.lostAt)
	} else {
		close(o.swept)
		o.swept = make(chan struct{})
	}
	return since
}

// checkFailovers notices a failover that failed no call of this process.
func (r *Reconciler) checkFailovers(seen map[string]temporal.Namespace) {
	for _, client := range r.Clients.All() {
		was, asked := seen[client.Namespace]
		s, err := r.Clients.ServerOf(client)
		if err != nil || (asked && !was.Replicated) {
			continue
		}
		namespace := s.With(temporal.Background).DescribeNamespace(r.Context)
		if namespace.ID == "" {
			continue
		}
		seen[client.Namespace] = namespace
		if asked && was.FailoverVersion != namespace.FailoverVersion {
			r.noteOutage(time.Now().Add(-2 * failoverCheckEvery))
		}
	}
}

// A change is the last of a workflow's stream, in Unix microseconds.
type change struct {
	stream streambed.StreamID
	at     int64
}

// sweep reconciles the streams that changed last before a time, and all since. It returns how many streams it listed.
func (r *Reconciler) sweep(ctx context.Context, since time.Time) (listed int, _ error) {
	var namespaces []string
	for _, client := range r.Clients.All() {
		namespaces = append(namespaces, client.Namespace)
	}
	for _, namespace := range slices.Compact(slices.Sorted(slices.Values(namespaces))) {
		changes, err := r.listChanges(ctx, namespace)
		if err == nil && len(changes) > 0 {
			err = r.sweepNamespace(ctx, namespace, changes, since.UnixMicro())
		}
		if listed += len(changes); err != nil {
			return listed, err
		}
	}
	return listed, nil
}

// listChanges returns them newest first.
func (r *Reconciler) listChanges(ctx context.Context, namespace string) (changes []change, _ error) {
	req := streambed.ListRequest{Prefix: &streambed.Name{Owner: streambed.OwnerWorkflow, Namespace: namespace}}
	for {
		page, err := r.Store.List(ctx, req)
		if len(page) == 0 {
			slices.SortFunc(changes, func(a, b change) int { return cmp.Compare(b.at, a.at) })
			return changes, err
		}
		for i := range page {
			if stream := &page[i]; stream.Progress.Run != "" {
				changes = append(changes, change{stream.ID, max(stream.Progress.Changed, stream.ClosedAt.UnixMicro())})
			}
		}
		req.After = &page[len(page)-1].Name
	}
}

func (r *Reconciler) sweepNamespace(ctx context.Context, name string, changes []change, since int64) error {
	s, err := r.Clients.ServerIn(name)
	if err != nil {
		return err
	}
	s = s.With(temporal.Background)
	namespace, inStep := s.DescribeNamespace(ctx), 0
	// The owners of older streams may have expired, so there could be any number that are not found.
	oldest := time.Now().Add(-cmp.Or(namespace.Retention, 24*time.Hour)).UnixMicro()
	var gone []streambed.Info
	for i := 0; i < len(changes) && inStep < inStepToStop && changes[i].at > oldest; i++ {
		stream, err := r.Store.Describe(ctx, changes[i].stream)
		if errors.Is(err, streambed.ErrNotFound) || (err == nil && stream.Cluster != "" && namespace.ID != "" && stream.Cluster != namespace.ID) {
			continue
		}
		before := stream.Generation
		var owner Status
		if err == nil {
			owner, err = r.Reconcile(ctx, s, &stream)
		}
		switch {
		case isGone(err) || owner.gone:
			gone = append(gone, stream)
		case temporal.IsOutage(err) || ctx.Err() != nil:
			return err
		case err != nil:
			// Its review tries again, and says what is wrong.
			inStep++
		case stream.Generation != before:
			inStep = 0
		case changes[i].at < since:
			inStep++
		}
	}
	return r.undoLostChains(ctx, s, gone)
}

// undoLostChains takes streams whose workflow is gone. One that changed after a change which is known to be lost was lost too, and not deleted.
func (r *Reconciler) undoLostChains(ctx context.Context, s temporal.Server, gone []streambed.Info) error {
	r.outages.mu.Lock()
	lostAt := r.outages.lostAt[s.Namespace]
	r.outages.mu.Unlock()
	for i := range gone {
		if lostAt == 0 || gone[i].Progress.Changed < lostAt {
			continue
		}
		if err := r.undoIfGone(ctx, s, &gone[i]); err != nil && !isGone(err) {
			return err
		}
	}
	return nil
}
