package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/sync/semaphore"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/engine/internal/pebblehooks"
	"github.com/streambed/streambed/engine/internal/segmentfile"
	"github.com/streambed/streambed/index"
	"github.com/streambed/streambed/internal/core"
	"github.com/streambed/streambed/internal/move"
	"github.com/streambed/streambed/protocol"
)

// closeTimeout bounds Close on a disk that has stopped answering; failedCloseTimeout, once the store has failed.
const (
	closeTimeout       = 30 * time.Second
	failedCloseTimeout = 2 * time.Second
)

// A Store is an open directory of streams. It has every method of [streambed.Store], which documents them.
type Store struct {
	methods

	// dir is the store's directory, and format the version that its format file has.
	dir    string
	format atomic.Int64

	id streambed.StoreID
	// epoch is new at each Open, since the directory may be a copy that was put back.
	epoch streambed.Epoch
	db    *pebble.DB
	lock  *pebble.Lock
	log   *slog.Logger
	// disk is the real filesystem, on which path is Pebble's directory.
	disk   vfs.FS
	path   string
	budget budget
	cache  *pebble.Cache

	// gate is read-locked around every use of db, which panics once closed.
	gate sync.RWMutex
	// healthy ends at a failure, notClosed at Close and serving at either. Each has its error as cause.
	serving, healthy, notClosed          context.Context
	stopServing, stopHealthy, markClosed context.CancelCauseFunc

	guard      pebblehooks.Guard
	closeOnce  func() error
	background sync.WaitGroup

	commits   committer
	streams   core.Cache[*stream]
	names     [nameLocks]lock
	tails     core.Tails
	splitter  tableSplitter
	files     files
	space     space
	scrubber  scrubber
	compactor core.Compactor
}

type methods = core.Methods

// backend is the store as package core uses it, with methods that are not for users.
type backend struct{ *Store }

var _ protocol.Store = (*Store)(nil)

// Open opens the store in dir, making it or upgrading its format if need be. It reads no stream until one is used.
func Open(dir string, options Options) (*Store, error) {
	s, err := open(dir, options, func(s *Store) error {
		if err := s.identify(); err != nil || options.DeferUpgrade {
			return err
		}
		return s.upgrade()
	})
	if err == nil && s.format.Load() == formatVersion {
		s.background.Go(func() { s.compactor.Loop(s.serving) })
		s.background.Go(func() { s.scrubLoop(cmp.Or(options.ScrubEvery, defaultScrubEvery)) })
	}
	return s, err
}

// open starts no work that would change the store. It calls ready once Pebble is open.
func open(dir string, options Options, ready func(*Store) error) (*Store, error) {
	if dir == "" {
		return nil, fmt.Errorf("%w: name a directory for the store", streambed.ErrInvalid)
	}
	if options.ScrubEvery < 0 {
		return nil, fmt.Errorf("%w: ScrubEvery is %v, which is negative", streambed.ErrInvalid, options.ScrubEvery)
	}
	budget, err := options.budget()
	if err != nil {
		return nil, err
	}
	s := &Store{dir: dir, log: cmp.Or(options.Logger, slog.Default()), disk: options.disk(), budget: budget}
	s.epoch = index.NewEpoch(rand.Uint64())
	s.space = space{disk: s.disk, floor: cmp.Or(options.MinFreeBytes, defaultMinFreeBytes), freed: map[streambed.StreamID]index.Span{}}
	s.files = files{Dir: segmentfile.Dir{Disk: s.disk, Store: dir}, keep: semaphore.NewWeighted(allKeepers), unswept: map[streambed.StreamID]struct{}{}}
	s.splitter = tableSplitter{periodBytes: budget.memTable, busy: map[streambed.StreamID]int64{}}
	s.notClosed, s.markClosed = context.WithCancelCause(context.Background())
	s.healthy, s.stopHealthy = context.WithCancelCause(context.Background())
	s.serving, s.stopServing = context.WithCancelCause(s.healthy)
	s.guard = pebblehooks.Guard{Log: s.log, Serving: s.serving, Healthy: s.healthy, NotClosed: s.notClosed, Fail: s.fail, TableRoom: s.space.tableRoom}
	s.methods, s.closeOnce, s.tails.Budget = core.NewMethods(backend{s}), sync.OnceValue(s.close), budget.tails
	s.streams.New = func(id streambed.StreamID) *stream { return &stream{store: s, id: id, writer: newLock()} }
	s.compactor = core.Compactor{Backend: backend{s}, Log: s.log, Now: time.Now, Wakeups: make(chan struct{}, 1), Freed: s.noteFreed, AfterPass: s.freeDeleted}
	s.scrubber.logs.FS = s.disk
	for i := range s.names {
		s.names[i] = newLock()
	}
	if err := s.open(ready); err != nil {
		return nil, fmt.Errorf("opening %s: %w", dir, err)
	}
	s.guard.Opened()
	s.commits.start(s)
	return s, nil
}

func (s *Store) open(ready func(*Store) error) error {
	if err := s.prepareDir(); err != nil {
		return err
	}
	s.space.dir, s.cache = s.path, pebble.NewCache(s.budget.cache)
	err := s.guard.Run(func() (err error) {
		if err := pebblehooks.CheckLogs(s.disk, s.path, true); err != nil {
			return err
		}
		if err := pebblehooks.UnmarkComplete(s.disk, s.path); err != nil {
			return err
		}
		if s.db, err = pebble.Open(s.path, s.pebbleOptions()); err != nil {
			return err
		}
		return ready(s)
	})
	if err == nil {
		return nil
	}
	if pebble.IsCorruptionError(err) || errors.As(err, new(*streambed.CorruptError)) {
		err = fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	s.markClosed(err)
	if closeErr := s.bounded(s.release); !errors.Is(closeErr, err) {
		return errors.Join(err, closeErr)
	}
	return err
}

// identify reads the store's id, or gives a new store one. It is kept with the
// data, so that a directory that has lost its data does not pass for the same store.
func (s *Store) identify() error {
	id, err := move.Identify(s.view(streambed.StreamID{}))
	s.scrubber.due.Store(id != nil)
	if id == nil && err == nil {
		id = core.NewStoreID()
		err = s.db.Set(index.IdentityKey(), id, pebble.Sync)
	}
	s.id = streambed.StoreID(id)
	return err
}

// ID implements [streambed.Store].
func (s *Store) ID() streambed.StoreID { return s.id }

// Close implements [streambed.Store]. Writes under way finish first.
func (s *Store) Close() error { return s.closeOnce() }

func (s *Store) close() error {
	s.stopServing(streambed.ErrStoreClosed)
	s.markClosed(streambed.ErrStoreClosed)
	return s.bounded(func() error {
		s.background.Wait()
		s.gate.Lock()
		defer s.gate.Unlock()
		s.commits.stop()
		// An empty last record lets pebblehooks.CheckLogs tell damage to the one before from a torn write. Its error is release's too.
		_ = s.guard.Run(func() error { return s.guard.FailOnError(s.db.LogData(nil, pebble.Sync)) })
		return s.release()
	})
}

func (s *Store) release() error {
	var err error
	if s.db != nil {
		err = s.guard.Run(s.db.Close)
	}
	s.cache.Unref()
	return errors.Join(err, s.lock.Close())
}

// bounded runs f but does not wait for ever: a disk can stop answering.
func (s *Store) bounded(f func() error) error {
	done := make(chan error, 1)
	go func() { done <- f() }()
	timeout := closeTimeout
	if s.healthy.Err() != nil {
		timeout = failedCloseTimeout
	}
	select {
	case err := <-done:
		return err
	case <-time.After(timeout):
		return fmt.Errorf("%w: it did not close within %v, and keeps its directory until it does", streambed.ErrStoreFailed, timeout)
	}
}
