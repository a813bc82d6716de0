package postgres

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/core"
	"github.com/streambed/streambed/protocol"
)

// A Store is one process's use of the streams in a schema. It has every method of [streambed.Store], which documents them.
type Store struct {
	methods
	*database

	// id is fixed once the store is attached. Until then, only the attaching goroutine uses it.
	id        streambed.StoreID
	writer    *writer
	closeOnce func()
	// ownPools are those that the store made, and closes.
	ownPools []*pgxpool.Pool
	// spawning orders each start of a worker before Close's wait for them.
	spawning sync.RWMutex
	workers  sync.WaitGroup

	streams   core.Cache[*stream]
	tails     core.Tails
	followed  followed
	commits   *grouper[*change]
	news      *grouper[*stream]
	notifier  notifier
	compactor core.Compactor
}

type methods = core.Methods

var _ protocol.Store = (*Store)(nil)

// Open connects to a database, and makes or upgrades the store in it if need be. Many
// processes may do so at once. It fails if the server refuses the login, or cannot hold the store.
//
// If the server is away, Open logs a warning and returns. The store goes on trying in the
// background, and its calls wait as in any outage. A refusal that comes then fails them.
//
// The URL is libpq's, or its key=value form, with the pool_ parameters of [pgxpool.ParseConfig].
// It may list several hosts, of which the primary is used.
func Open(ctx context.Context, url string, options Options) (*Store, error) {
	pool, err := connect(ctx, url, &options)
	if err != nil {
		return nil, err
	}
	s, err := New(ctx, pool, options)
	if err != nil {
		pool.Close()
		return nil, err
	}
	s.ownPools = append(s.ownPools, pool)
	return s, nil
}

// New is [Open] on the caller's pool, which Close leaves open. It takes one connection out of the pool to listen on.
//
// With [Options.DirectURL] it listens there. If the pool then prepares statements, as it does by
// default, the store uses a copy that does not, since a pooler may not keep them.
func New(ctx context.Context, pool *pgxpool.Pool, options Options) (*Store, error) {
	if pool == nil || options.TailBytes < 0 {
		return nil, fmt.Errorf("%w: a store needs a pool, and TailBytes cannot be negative", streambed.ErrInvalid)
	}
	d, err := newDatabase(pool, options)
	if err != nil {
		return nil, err
	}
	s := &Store{database: d, writer: newWriter()}
	s.methods, s.closeOnce = core.NewMethods(backend{s}), sync.OnceFunc(s.close)
	s.commits, s.news = s.newCommitGrouper(), s.newNewsGrouper()
	s.streams.New = func(id streambed.StreamID) *stream { return &stream{id: id} }
	s.tails.Budget, s.followed.streams, s.notifier.waking = cmp.Or(options.TailBytes, defaultTailBytes), map[*stream]int{}, make(chan struct{}, 1)
	s.compactor = core.Compactor{Backend: backend{s}, Log: d.log, Now: d.now, Wakeups: make(chan struct{}, 1), Claim: s.leaseWork}

	if options.DirectURL != "" {
		if err := s.usePooler(ctx, options); err != nil {
			s.closePools()
			return nil, fmt.Errorf("opening %s: %w", d, err)
		}
	}
	switch err := s.attach(ctx, options); {
	case err == nil:
	case !isOutage(err) || options.MustConnect || ctx.Err() != nil:
		s.closePools()
		return nil, err
	default:
		s.noteOutage(err)
		s.workers.Go(func() { s.attachLoop(options) })
	}
	return s, nil
}

// ID implements [streambed.Store].
func (s *Store) ID() streambed.StoreID {
	if s.unattached.Load() != nil {
		return ""
	}
	return s.id
}

// spawn runs f in the background, unless the store has stopped.
func (s *Store) spawn(f func()) bool {
	if !s.addWorker() {
		return false
	}
	go func() {
		defer s.workers.Done()
		f()
	}()
	return true
}

// addWorker counts the caller among those that Close waits for, unless the store has stopped.
func (s *Store) addWorker() bool {
	s.spawning.RLock()
	defer s.spawning.RUnlock()
	if s.open.Err() != nil {
		return false
	}
	s.workers.Add(1)
	return true
}

// Close implements [streambed.Store]. A write under way may or may not land.
func (s *Store) Close() error {
	s.closeOnce()
	return nil
}

func (s *Store) close() {
	s.spawning.Lock()
	s.stop(streambed.ErrStoreClosed)
	s.spawning.Unlock()
	s.workers.Wait()
	s.notify()
	s.closePools()
}

func (s *Store) closePools() {
	for _, pool := range s.ownPools {
		pool.Close()
	}
}
