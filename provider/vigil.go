package provider

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/flow"
)

// longestStartPoll paces the wait for an owner to start, for which Temporal has no long poll.
const longestStartPoll = 5 * time.Second

// A vigil waits, for all of one stream's readers and producers in this process, until its owner
// closes, and then closes the stream. A run's last task usually does that first,
// but a run that is terminated or times out has no last task.
type vigil struct {
	// keepers is guarded by the provider's mu.
	keepers int
	// ctx ends when the last keeper leaves, or with what they should all be told.
	ctx context.Context
	end context.CancelCauseFunc
}

// keepVigil returns a context that ends, with the cause, if the stream's owner
// turns out to be elsewhere or gone. The caller calls leave.
func (p *Provider) keepVigil(id streambed.StreamID) (_ context.Context, leave func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	v := p.vigils[id]
	if v == nil {
		v = new(vigil)
		v.ctx, v.end = context.WithCancelCause(p.ctx)
		p.vigils[id] = v
		p.spawnLocked(func() {
			err := p.persist(v.ctx, "watching for a stream's owner to close", id, func() error { return p.awaitClose(v.ctx, id) })
			if err != nil {
				v.end(err)
			}
			// A reset can reopen the stream, and its new readers need a new vigil.
			p.mu.Lock()
			defer p.mu.Unlock()
			if p.vigils[id] == v {
				delete(p.vigils, id)
			}
		})
	}
	v.keepers++
	return v.ctx, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if v.keepers--; v.keepers == 0 {
			v.end(nil)
			if p.vigils[id] == v {
				delete(p.vigils, id)
			}
		}
	}
}

func (p *Provider) awaitClose(ctx context.Context, id streambed.StreamID) error {
	for delays := newBackOff(longestStartPoll); ; {
		info, err := p.store.Describe(ctx, id)
		if err == nil && info.Expiry.Idle > 0 {
			err = p.store.Touch(ctx, id)
		}
		if err != nil || info.Closed != "" {
			return err
		}
		s, err := p.serverFor(info.Name.Namespace)
		if err != nil {
			return err
		}
		live, err := s.reconcile(ctx, &info)
		switch {
		case isNotFound(err) && info.Name.Run == "":
			err = flow.Pause(ctx, delays.NextBackOff(), nil)
		case isNotFound(err):
			err = fmt.Errorf("%w: Temporal no longer has %s, so its stream cannot be seen to close", streambed.ErrNotFound, info.Name)
		case err == nil && info.Closed == "":
			if err = s.owner(info.Name).await(ctx, live); isNotFound(err) {
				err = nil // The next look says what that means.
			}
		}
		if err != nil {
			return err
		}
	}
}

// A lease keeps a vigil for a producer, which has no Close, until it has been idle a while.
type lease struct {
	mu    sync.Mutex
	vigil context.Context
	// used is when the producer last appended or was opened.
	used time.Time
}

const (
	leaseIdle = 30 * time.Second
	// leaseTrust is how long what was known of the owner is taken to hold with no vigil.
	leaseTrust = time.Second
)

// checkOwner sees to it that the stream is closed once its owner is, so that appends are refused.
func (o *opened) checkOwner(ctx context.Context) error {
	if o.info.Name.Owner == streambed.OwnerNone || o.link.test != nil {
		return nil
	}
	if err := o.checkRun(ctx); err != nil {
		return err
	}
	l := &o.lease
	l.mu.Lock()
	defer l.mu.Unlock()
	stale := time.Since(l.used) > leaseTrust
	if l.used = time.Now(); l.vigil != nil {
		if err := context.Cause(l.vigil); errors.Is(err, ErrWrongStore) {
			return err
		}
		return nil
	}
	if stale {
		// A server that is away must not stop a producer, so the vigil is left to report that.
		ctx, cancel := context.WithTimeout(ctx, leaseTrust)
		defer cancel()
		if info, err := o.p.store.Describe(ctx, o.info.ID); err == nil {
			if _, err := o.reconcile(ctx, &info); errors.Is(err, ErrWrongStore) {
				return err
			}
		}
	}
	var leave, expire func()
	l.vigil, leave = o.p.keepVigil(o.info.ID)
	expire = func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if idle := time.Since(l.used); idle < leaseIdle {
			time.AfterFunc(leaseIdle-idle, expire)
			return
		}
		l.vigil = nil
		leave()
	}
	time.AfterFunc(leaseIdle, expire)
	return nil
}
