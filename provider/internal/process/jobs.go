package process

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"
	"go.temporal.io/api/serviceerror"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/flow"
	"github.com/streambed/streambed/provider/internal/fault"
)

// Jobs runs one kind of background work, with at most one job for each stream.
type Jobs struct {
	process *Process
	what    string
	work    func(id streambed.StreamID, news <-chan struct{}) error

	mu      sync.Mutex
	running map[streambed.StreamID]*job
}

type job struct {
	// again says that the work was asked for since it last began.
	again bool
	news  chan struct{}
}

// NewJobs returns jobs that do work, which what names in logs and metrics.
// Work is retried until it succeeds or no retry can help, and may return [*Parked].
func NewJobs(p *Process, what string, work func(id streambed.StreamID, news <-chan struct{}) error) *Jobs {
	return &Jobs{process: p, what: what, work: work, running: map[streambed.StreamID]*job{}}
}

// Ensure starts the work on a stream or, if it is running, has it run once more after that.
// A send on the result, which has room for one, is news for the work.
func (js *Jobs) Ensure(id streambed.StreamID) chan<- struct{} {
	js.mu.Lock()
	defer js.mu.Unlock()
	j := js.running[id]
	if j == nil {
		j = &job{news: make(chan struct{}, 1)}
		js.running[id] = j
		work := &Background{Context: js.process.Context, What: js.what, Stream: id, Work: func() error { return js.work(id, j.news) }}
		// Work that fails for good is still listed in the store, and is found again there.
		work.Done = func(error) {
			if js.begin(id) {
				js.process.Begin(work)
			}
		}
		js.process.Begin(work)
	} else {
		j.again = true
	}
	return j.news
}

// begin reports whether a job is to run again, and forgets it if not.
func (js *Jobs) begin(id streambed.StreamID) bool {
	js.mu.Lock()
	defer js.mu.Unlock()
	if j := js.running[id]; j.again && js.process.Context.Err() == nil {
		j.again = false
		return true
	}
	delete(js.running, id)
	return false
}

// Retry calls f, and logs each failure, until it succeeds or no retry can help.
func (p *Process) Retry(ctx context.Context, what string, id streambed.StreamID, f func() error) error {
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := f()
		if isPermanent(err) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithBackOff(flow.BackOff(25*time.Millisecond, 10*time.Second)), backoff.WithMaxElapsedTime(0),
		backoff.WithNotify(func(err error, _ time.Duration) { p.ReportFailure(what, id, err) }))
	return err
}

func isPermanent(err error) bool {
	for _, permanent := range []error{streambed.ErrNotFound, streambed.ErrStoreClosed, streambed.ErrStoreFailed, fault.ErrWrongStore, fault.ErrNotOnClient} {
		if errors.Is(err, permanent) {
			return true
		}
	}
	return false
}

// ReportFailure logs and counts a failed try at background work.
func (p *Process) ReportFailure(what string, id streambed.StreamID, err error) {
	// Canceled is a client being closed. The next try finds another, or says that there is none.
	if p.Context.Err() != nil || errors.As(err, new(*serviceerror.Canceled)) {
		return
	}
	Count(p.Clients.Metrics(), BackgroundFailures, "work", what)
	p.Logger().Warn("streambed: "+what+" failed and will be retried", "Stream", id.String(), "Error", err)
}
