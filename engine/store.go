package engine

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
)

// closeTimeout bounds Close on a disk that has stopped answering; failedCloseTimeout, once the store has failed.
const (
	closeTimeout       = 30 * time.Second
	failedCloseTimeout = 2 * time.Second
)

// Options adjust a store. The zero value is right for most programs.
type Options struct {
	// Logger gets reports of failures in the background. The default is [slog.Default].
	Logger *slog.Logger
	// FS replaces the filesystem, for tests: vfs.NewMem() needs no disk.
	FS vfs.FS
}

// A Store is an open directory of streams.
type Store struct {
	id   streambed.StoreID
	db   *pebble.DB
	lock *pebble.Lock
	log  *slog.Logger

	// gate is read-locked around every use of db, which panics once closed.
	gate sync.RWMutex
	// serving ends at Close or at a failure, and healthy only at a failure. Each has its error as cause.
	serving, healthy         context.Context
	stopServing, stopHealthy context.CancelCauseFunc
	closeOnce                func() error
	background               sync.WaitGroup

	commits   committer
	streams   streamCache
	names     [nameLocks]lock
	tailBytes atomic.Int64
	// untidy wakes the background pass.
	untidy chan struct{}
}

var _ streambed.Store = (*Store)(nil)

// Open opens the store in dir, making it if need be. It reads no stream until one is used.
func Open(dir string, options Options) (*Store, error) {
	if dir == "" {
		return nil, fmt.Errorf("%w: name a directory for the store", streambed.ErrInvalid)
	}
	s := &Store{log: cmp.Or(options.Logger, slog.Default()), untidy: make(chan struct{}, 1)}
	s.healthy, s.stopHealthy = context.WithCancelCause(context.Background())
	s.serving, s.stopServing = context.WithCancelCause(s.healthy)
	s.closeOnce = sync.OnceValue(s.close)
	for i := range s.names {
		s.names[i] = newLock()
	}
	disk := options.FS
	if disk == nil {
		disk = vfs.Default
	}
	if err := s.open(disk, dir); err != nil {
		return nil, fmt.Errorf("opening %s: %w", dir, err)
	}
	s.commits.start(s)
	s.background.Go(s.tidyLoop)
	return s, nil
}

func (s *Store) open(disk vfs.FS, dir string) error {
	path, lock, err := claim(disk, dir)
	if err != nil {
		return err
	}
	s.lock = lock
	err = s.guard(func() (err error) {
		if s.db, err = pebble.Open(path, s.pebbleOptions(disk)); err != nil {
			return err
		}
		return s.identify()
	})
	if err != nil {
		return errors.Join(err, s.bounded(s.release))
	}
	return nil
}

// identify reads the store's id, or gives a new store one. It is kept with the
// data, so that a directory that has lost its data does not pass for the same store.
func (s *Store) identify() error {
	id, err := view{db: s.db}.Get(index.IdentityKey())
	if id == nil && err == nil {
		var random [8]byte
		_, _ = rand.Read(random[:]) // It cannot fail.
		id = base64.RawURLEncoding.AppendEncode(nil, random[:])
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
	return s.bounded(func() error {
		s.background.Wait()
		s.gate.Lock()
		defer s.gate.Unlock()
		s.commits.stop()
		return s.release()
	})
}

func (s *Store) release() error {
	var err error
	if s.db != nil {
		err = s.guard(s.db.Close)
	}
	return errors.Join(err, s.lock.Close())
}

// bounded runs f but does not wait for ever: Pebble can be left holding its own locks after a disk error.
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

// fail stops the store for good. Carrying on is not safe: after a failed sync, what is on disk is unknown.
func (s *Store) fail(cause error) {
	if s.healthy.Err() == nil {
		s.log.Error("streambed: the store has stopped after a disk error; reopen it", "error", cause)
		s.stopHealthy(fmt.Errorf("%w; reopen it: %w", streambed.ErrStoreFailed, cause))
	}
}

// guard runs f, which writes to Pebble, turning Pebble's panics and fatal errors into the store's failure.
func (s *Store) guard(f func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			s.fail(fmt.Errorf("pebble: %v", p))
		}
		err = cmp.Or(context.Cause(s.healthy), err)
	}()
	return f()
}

// enter admits one call, which ends with leave. It is not nested, nor held while waiting for records.
func (s *Store) enter(ctx context.Context) error {
	// Checked before the gate too, which stays locked if Close is stuck.
	if err := cmp.Or(context.Cause(s.serving), ctx.Err()); err != nil {
		return err
	}
	s.gate.RLock()
	if err := context.Cause(s.serving); err != nil {
		s.gate.RUnlock()
		return err
	}
	return nil
}

func (s *Store) leave() { s.gate.RUnlock() }
