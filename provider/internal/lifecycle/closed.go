package lifecycle

import (
	"time"

	"golang.org/x/time/rate"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/flow"
	"github.com/streambed/streambed/provider/internal/temporal"
)

const (
	listEvery = 3 * time.Second
	// Each query goes back a little before the last, and every wideListEvery-th a long way.
	// That allows for a list that lags, and for a server whose clock differs.
	listOverlap, wideListOverlap = 3 * time.Second, 2 * time.Minute
	wideListEvery                = 20
)

// listClosedLoop covers every watch in a namespace with one query. What the server's list does not show is left to the stream's review.
func (r *Reconciler) listClosedLoop() {
	warnings := rate.Sometimes{Interval: time.Minute}
	listed := map[string]time.Time{}
	for n := 1; flow.Pause(r.Context, listEvery, nil) == nil; n++ {
		now, overlap := time.Now(), listOverlap
		if n%wideListEvery == 0 {
			overlap = wideListOverlap
		}
		before := listed
		listed = map[string]time.Time{}
		for namespace := range r.namespacesToList() {
			since, ok := before[namespace]
			if !ok {
				since = now.Add(-2 * listEvery)
			}
			listed[namespace] = now
			if err := r.listClosed(namespace, since.Add(-overlap)); err != nil && r.Context.Err() == nil {
				listed[namespace] = since
				warnings.Do(func() {
					r.Logger().Warn("streambed: cannot list closed workflows, so the streams of terminated ones may close late", "Namespace", namespace, "Error", err)
				})
			}
		}
	}
}

// namespacesToList returns those with a watch that has no long poll of its own.
func (r *Reconciler) namespacesToList() map[string]bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	namespaces := map[string]bool{}
	for owner, watches := range r.watched {
		for w := range watches {
			if w.eager == 0 || len(r.watches) > temporal.MaxOwnerPolls {
				namespaces[owner.namespace] = true
			}
		}
	}
	return namespaces
}

func (r *Reconciler) listClosed(namespace string, since time.Time) error {
	s, err := r.Clients.ServerIn(namespace)
	if err != nil {
		return err
	}
	return s.With(temporal.Background).ListClosed(r.Context, since, func(workflowID string) {
		r.interrupt(streambed.Name{Namespace: namespace, ID: workflowID})
	})
}
