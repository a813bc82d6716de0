package provider

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v5"
	"go.temporal.io/api/serviceerror"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/flow"
)

// spawnLocked runs f in the background, unless the provider has closed. The caller holds p.mu.
func (p *Provider) spawnLocked(f func()) {
	if p.ctx.Err() == nil {
		p.background.Go(f)
	}
}

// A job is background work on one stream. Its fields are guarded by the provider's mu.
type job struct {
	// again says that the work was asked for since it last began.
	again bool
	// events is the length of the watcher's History, as far as this process has seen.
	events int64
	// hurry cuts a pause short.
	hurry chan struct{}
	// turn is ready if this process has committed a task of the watcher since it last sent a wake.
	turn chan struct{}
}

// ensure runs work on a stream, or has it run once more if it is running already.
// Work is retried until it succeeds, since the stream is stuck without it.
func (p *Provider) ensure(jobs map[streambed.StreamID]*job, id streambed.StreamID, what string, work func(*job) error) *job {
	p.mu.Lock()
	defer p.mu.Unlock()
	j := jobs[id]
	if j == nil {
		j = &job{hurry: make(chan struct{}, 1), turn: make(chan struct{}, 1)}
		jobs[id] = j
		p.spawnLocked(func() {
			for p.takeTurn(jobs, id) {
				_ = p.persist(p.ctx, what, id, func() error { return work(j) }) // What it gives up on, the sweeper finds again.
			}
		})
	}
	j.again = true
	return j
}

func (p *Provider) takeTurn(jobs map[streambed.StreamID]*job, id streambed.StreamID) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if j := jobs[id]; j.again && p.ctx.Err() == nil {
		j.again = false
		return true
	}
	delete(jobs, id)
	return false
}

// persist retries f, logging each failure, until it succeeds or no retry can help.
func (p *Provider) persist(ctx context.Context, what string, id streambed.StreamID, f func() error) error {
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := f()
		if errors.Is(err, streambed.ErrNotFound) || errors.Is(err, streambed.ErrStoreClosed) || errors.Is(err, streambed.ErrStoreFailed) ||
			errors.Is(err, ErrWrongStore) || errors.Is(err, ErrNotOnClient) {
			err = backoff.Permanent(err)
		}
		return struct{}{}, err
	}, backoff.WithBackOff(newBackOff(10*time.Second)), backoff.WithMaxElapsedTime(0), backoff.WithNotify(func(err error, _ time.Duration) {
		// That is a client being closed. The next try finds another, or says that there is none.
		if errors.As(err, new(*serviceerror.Canceled)) {
			return
		}
		count(p.metrics(), backgroundFailures, "work", what)
		p.logger().Warn("streambed: "+what+" failed and will be retried", "Stream", id.String(), "Error", err)
	}))
	return err
}

func newBackOff(longest time.Duration) backoff.BackOff {
	return flow.BackOff(25*time.Millisecond, longest)
}
