package provider

import (
	"context"
	"fmt"
	"sync"
	"time"

	"go.temporal.io/api/workflowservice/v1"
	"golang.org/x/time/rate"

	"github.com/streambed/streambed/internal/flow"
)

const (
	// maxClosePolls bounds the long polls for workflows to close. By default a server
	// takes 1,200 for a namespace, and users' own waits for results are among them.
	maxClosePolls = 128
	lookoutEvery  = 3 * time.Second
	// Each query goes back a little before the last, and every lookoutWideEvery-th a long way.
	// That allows for a list that lags, and for a server whose clock differs.
	lookoutWindow, lookoutWideWindow = 3 * time.Second, 2 * time.Minute
	lookoutWideEvery                 = 20
)

// A lookout waits, with one query for them all, for the workflows that have no long poll.
// What the server's list does not show is left to the stream's next review.
type lookout struct {
	polls chan struct{}

	mu sync.Mutex
	// waiting has, by workflow id, a channel that is closed when it is worth another look.
	waiting map[namespaceKey]map[string]chan struct{}
}

func newLookout() *lookout {
	return &lookout{polls: make(chan struct{}, maxClosePolls), waiting: map[namespaceKey]map[string]chan struct{}{}}
}

// awaitEnd returns once a run, or a later one of its workflow, may have closed.
func (s server) awaitEnd(ctx context.Context, run *execution) error {
	l := s.p.lookout
	polling := false
	select {
	case l.polls <- struct{}{}:
	default:
		select {
		case l.polls <- struct{}{}:
			polling = true
		case <-s.enlist(run.GetWorkflowId()):
		case <-ctx.Done():
		}
		if l.release(s.namespaceKey, run.GetWorkflowId()); !polling {
			return ctx.Err()
		}
	}
	defer func() { <-l.polls }()
	_, _, err := s.endOf(ctx, run, true)
	return err
}

func (s server) enlist(workflowID string) <-chan struct{} {
	l := s.p.lookout
	l.mu.Lock()
	defer l.mu.Unlock()
	waiting := l.waiting[s.namespaceKey]
	if waiting == nil {
		waiting = map[string]chan struct{}{}
		l.waiting[s.namespaceKey] = waiting
		s.p.mu.Lock()
		s.p.spawnLocked(s.lookOut)
		s.p.mu.Unlock()
	}
	if waiting[workflowID] == nil {
		waiting[workflowID] = make(chan struct{})
	}
	return waiting[workflowID]
}

// release sends whoever waits for a workflow to look for itself.
func (l *lookout) release(key namespaceKey, workflowID string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if ended := l.waiting[key][workflowID]; ended != nil {
		close(ended)
		delete(l.waiting[key], workflowID)
	}
}

// retire reports whether a namespace needs no lookout any more.
func (l *lookout) retire(key namespaceKey) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.waiting[key]) > 0 {
		return false
	}
	delete(l.waiting, key)
	return true
}

func (s server) lookOut() {
	p := s.p
	failure := rate.Sometimes{Interval: time.Minute}
	for last, n := time.Now(), 1; flow.Pause(p.ctx, lookoutEvery, nil) == nil && !p.lookout.retire(s.namespaceKey); n++ {
		now, window := time.Now(), lookoutWindow
		if n%lookoutWideEvery == 0 {
			window = lookoutWideWindow
		}
		if err := s.releaseClosed(last.Add(-window)); err == nil {
			last = now
		} else if p.ctx.Err() == nil {
			failure.Do(func() {
				p.logger().Warn("streambed: cannot list closed workflows, so the streams of terminated ones may close late", "Namespace", s.namespace, "Error", err)
			})
		}
	}
}

func (s server) releaseClosed(since time.Time) error {
	req := &workflowservice.ListWorkflowExecutionsRequest{Namespace: s.namespace, Query: fmt.Sprintf("CloseTime > '%s'", since.UTC().Format(time.RFC3339))}
	for {
		resp, err := call(s.p.ctx, callTimeout, s.service.ListWorkflowExecutions, req)
		for _, closed := range resp.GetExecutions() {
			s.p.lookout.release(s.namespaceKey, closed.GetExecution().GetWorkflowId())
		}
		if req.NextPageToken = resp.GetNextPageToken(); len(req.GetNextPageToken()) == 0 {
			return err
		}
	}
}
