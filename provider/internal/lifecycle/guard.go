package lifecycle

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider/internal/fault"
	"github.com/streambed/streambed/provider/internal/temporal"
)

const (
	// guardIdle is how long a producer's watch outlasts its last append.
	guardIdle = 30 * time.Second
	// guardTrust is how long what was known of the owner is taken to hold with no watch.
	guardTrust = time.Second
)

// A guard holds a watch for a producer, which has no Close, until the producer has been idle a while.
type guard struct {
	reconciler *Reconciler
	client     *temporal.Client
	stream     streambed.StreamID

	mu sync.Mutex
	// used is when the producer last appended or was opened.
	used time.Time
	// watch is nil while none is held.
	watch context.Context
	stop  func()
}

// Guard implements [Owners].
func (r *Reconciler) Guard(client *temporal.Client, stream streambed.StreamID) func(context.Context) error {
	return (&guard{reconciler: r, client: client, stream: stream, used: time.Now()}).check
}

func (g *guard) check(ctx context.Context) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	stale := time.Since(g.used) > guardTrust
	g.used = time.Now()
	if g.watch != nil {
		return onlyWrongStore(context.Cause(g.watch))
	}
	if stale {
		if err := onlyWrongStore(g.reconcile(ctx)); err != nil {
			return err
		}
	}
	g.watch, g.stop = g.reconciler.Watch(g.stream)
	time.AfterFunc(guardIdle, g.expire)
	return nil
}

// onlyWrongStore drops any other error: a server that is away must not stop a producer.
func onlyWrongStore(err error) error {
	if errors.Is(err, fault.ErrWrongStore) {
		return err
	}
	return nil
}

func (g *guard) reconcile(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, guardTrust)
	defer cancel()
	r := g.reconciler
	s, err := r.Clients.ServerOf(g.client)
	if err != nil {
		return err
	}
	stream, err := r.Store.Describe(ctx, g.stream)
	if err == nil {
		_, err = r.Reconcile(ctx, s, &stream)
	}
	return err
}

func (g *guard) expire() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if idle := time.Since(g.used); idle < guardIdle {
		time.AfterFunc(guardIdle-idle, g.expire)
		return
	}
	g.stop()
	g.watch = nil
}
