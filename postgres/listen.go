package postgres

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/move"
)

const (
	// pollEvery is how long followers can wait for a commit whose process died before it could notify.
	pollEvery = 5 * time.Second
	// pollAtOnce is how many streams one query asks about.
	pollAtOnce = 10_000
)

// followed counts the followers of each stream that has any.
type followed struct {
	mu      sync.Mutex
	streams map[*stream]int
}

func (f *followed) add(st *stream) (remove func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.streams[st]++
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.streams[st]--; f.streams[st] == 0 {
			delete(f.streams, st)
		}
	}
}

func (f *followed) all() []*stream {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Collect(maps.Keys(f.streams))
}

// detach takes a connection out of the direct pool for good.
func (d *database) detach(ctx context.Context) (*session, error) {
	x := &session{database: d, timeout: roundTripTimeout}
	ctx, cancel := x.bound(ctx)
	defer cancel()
	conn, err := d.direct.Acquire(ctx)
	if err != nil {
		return nil, explain(err)
	}
	x.conn = conn.Hijack()
	return x, nil
}

// listen opens the process's one listening connection, which also tells a migration that the store is in use.
func (s *Store) listen(ctx context.Context) (*session, error) {
	x, err := s.detach(ctx)
	if err != nil {
		return nil, err
	}
	x.queue("select pg_advisory_lock_shared($1)", s.lock(lockInUse))
	x.queue("listen @")
	version, err := x.schemaVersion(ctx)
	var id []byte
	if err == nil && version > 0 {
		id, err = move.Identify(x.view(ctx))
	}
	if err == nil && streambed.StoreID(id) != s.id {
		holds := "no store"
		if id != nil {
			holds = fmt.Sprintf("the store %q", id)
		}
		err = fmt.Errorf("%s holds %s, not %s", s.location(s.direct), holds, s.id)
	}
	if err != nil {
		x.disconnect()
		return nil, err
	}
	return x, nil
}

func (s *Store) listenLoop(x *session) {
	for s.open.Err() == nil {
		err := s.retry(s.open, func() (err error) {
			if x == nil {
				if x, err = s.listen(s.open); err != nil {
					return err
				}
			}
			err = s.receiveNotifications(x)
			x.disconnect()
			x = nil
			return err
		})
		switch {
		case s.open.Err() != nil:
		case errors.Is(err, errDatabase) && !errors.Is(err, streambed.ErrStoreFailed) && !errors.Is(err, streambed.ErrStoreClosed):
			// Such as a password that is being changed.
			s.log.Error("streambed: cannot listen to PostgreSQL; followers wait", "error", err)
			s.pause(s.open, pollEvery)
		default:
			s.log.Error("streambed: the store has stopped", "error", err)
			s.stop(fmt.Errorf("%w: %w", streambed.ErrStoreFailed, err))
		}
	}
	if x != nil {
		x.disconnect()
	}
}

// receiveNotifications returns when the connection fails. Its polls also find out if that has happened in silence.
func (s *Store) receiveNotifications(x *session) error {
	for {
		if err := s.poll(x); err != nil {
			return err
		}
		ctx, cancel := context.WithTimeout(s.open, pollEvery)
		for ctx.Err() == nil {
			if notification, err := x.conn.WaitForNotification(ctx); notification != nil {
				s.notified(notification.Payload)
			} else if err != nil && ctx.Err() == nil {
				cancel()
				return explain(err)
			}
		}
		cancel()
		// For the work that a process which has stopped left behind.
		s.compactor.Wake()
	}
}

// poll finds the followed streams whose notifications were lost, with one query for many.
func (s *Store) poll(x *session) error {
	for rest := s.followed.all(); ; {
		streams := rest[:min(len(rest), pollAtOnce)]
		var ids, commitIDs [][]byte
		for _, st := range streams {
			st.mu.Lock()
			ids, commitIDs = append(ids, st.id[:]), append(commitIDs, []byte(st.version.newest()))
			st.mu.Unlock()
		}
		x.queue("select @.moved($1, $2)", ids, commitIDs).Query(func(rows pgx.Rows) error {
			var n int
			_, err := pgx.ForEachRow(rows, []any{&n}, func() error {
				s.invalidate(streams[n-1].id, "")
				return nil
			})
			return err
		})
		if err := x.flush(s.open); err != nil || len(streams) == len(rest) {
			return err
		}
		rest = rest[len(streams):]
	}
}
