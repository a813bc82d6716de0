//go:build postgres

package postgres

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/pgserver"
)

// replicated starts a primary whose defaults would neither wait for its standby nor say so.
func replicated(t *testing.T) (primary, standby *pgserver.Server) {
	primary, err := pgserver.Start(t.Context(), append([]string{"synchronous_commit = off", "client_min_messages = error"}, pgserver.Quorum...)...)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, primary.Remove()) })
	standby, err = primary.Standby(t.Context(), "a")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, standby.Remove()) })
	return primary, standby
}

func TestNothingIsShownThatNoStandbyHas(t *testing.T) {
	t.Parallel()
	const waiting = "from pg_stat_activity where wait_event = 'SyncRep'"
	for name, expose := range map[string]func(context.Context, *pgserver.Server) error{
		"cancelled wait": func(ctx context.Context, s *pgserver.Server) error {
			return s.Query(ctx, "select pg_cancel_backend(pid) "+waiting)
		},
		"restarted primary": func(ctx context.Context, s *pgserver.Server) error { return errors.Join(s.Kill(), s.Restart(ctx)) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			primary, standby := replicated(t)
			url := newURL(primary)
			writer, other := open(t, url), open(t, url)
			id := create(t, writer, "s")
			put(t, writer, id, 0, "replicated")
			seen := follow(t, other, id)
			require.Equal(t, "replicated", next(t, seen))
			before := count(t, writer, "entries")

			standby.Stop()
			appended := make(chan error, 1)
			go func() {
				_, err := writer.Append(t.Context(), request(id, 1, "local"))
				appended <- err
			}()
			require.NoError(t, primary.Await(t.Context(), "exists (select "+waiting+" and backend_xid in (select xmax from "+writer.quoted+".streams))"))
			require.NoError(t, expose(t.Context(), primary))
			require.NoError(t, primary.Await(t.Context(), fmt.Sprintf("count(*) > %d from %s.entries", before, writer.quoted)), "PostgreSQL shows the commit")

			for name, call := range map[string]func(context.Context) error{
				"Read": func(ctx context.Context) error {
					return second(other.Read(ctx, streambed.ReadRequest{Stream: id}))
				},
				"Lookup": func(ctx context.Context) error { return second(other.Lookup(ctx, streambed.Name{ID: "s"})) },
				"repeat": func(ctx context.Context) error { return second(other.Append(ctx, request(id, 1, "local"))) },
				"clash":  func(ctx context.Context) error { return second(other.Append(ctx, request(id, 1, "other"))) },
			} {
				ctx, cancel := context.WithTimeout(t.Context(), 500*time.Millisecond)
				require.ErrorIs(t, call(ctx), context.DeadlineExceeded, name)
				cancel()
			}
			require.Empty(t, appended)
			require.Empty(t, seen)

			require.NoError(t, standby.Restart(t.Context()))
			require.NoError(t, next(t, appended))
			require.Equal(t, "local", next(t, seen))
			require.Equal(t, []string{"replicated", "local"}, bodies(t, other, id))
		})
	}
}

func second[T any](_ T, err error) error { return err }

// A cutter is a connection that can be lost around a commit.
type cutter struct {
	net.Conn
	// cut is asked at each commit whether to send it and, if the connection is to be lost, what to do then.
	cut  func() (send bool, after func())
	lost atomic.Pointer[func()]
}

func (c *cutter) Write(p []byte) (int, error) {
	if string(p) == "Q\x00\x00\x00\x0bcommit\x00" {
		if send, after := c.cut(); after != nil && send {
			c.lost.Store(&after)
		} else if after != nil {
			return c.lose(after)
		}
	}
	return c.Conn.Write(p)
}

// Read waits for the answer that it loses, so the commit has landed.
func (c *cutter) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if after := c.lost.Swap(nil); after != nil {
		return c.lose(*after)
	}
	return n, err
}

func (c *cutter) lose(after func()) (int, error) {
	defer after()
	return 0, errors.Join(errors.New("cut"), c.Close())
}

func openCut(t *testing.T, like *Store, cut func() (send bool, after func())) *Store {
	config := like.pool.Config()
	dial := config.ConnConfig.DialFunc
	var opened atomic.Bool
	config.ConnConfig.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		return &cutter{Conn: conn, cut: func() (bool, func()) {
			if !opened.Load() {
				return true, nil
			}
			return cut()
		}}, err
	}
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(pool.Close)
	s, err := New(t.Context(), pool, Options{Schema: like.schema, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	opened.Store(true)
	return s
}

func TestACommitWhoseAnswerIsLost(t *testing.T) {
	t.Parallel()
	url := newURL(server)
	other := open(t, url)
	var send atomic.Bool
	var meanwhile atomic.Pointer[func()]
	s := openCut(t, other, func() (bool, func()) {
		if f := meanwhile.Swap(nil); f != nil {
			return send.Load(), *f
		}
		return true, nil
	})
	lose := func(landed bool, f func()) {
		send.Store(landed)
		meanwhile.Store(&f)
	}
	for _, landed := range []bool{true, false} {
		lose(landed, func() {})
		info, err := s.Create(t.Context(), streambed.Name{ID: fmt.Sprint(landed)}, streambed.CreateOptions{Exclusive: true, Entries: entries("first")})
		require.NoError(t, err)
		id := info.ID

		lose(landed, func() { put(t, other, id, 0, "between") })
		_, err = s.Write(t.Context(), streambed.WriteRequest{Stream: id, Entries: entries("unnumbered")})
		require.NoError(t, err)

		// Sent again, this would be refused whether or not it had landed.
		lose(landed, func() {
			require.NoError(t, second(other.Append(t.Context(), streambed.AppendRequest{Stream: id, Producer: "p", Attempt: 2, Entries: entries("newer")})))
		})
		_, err = s.Append(t.Context(), request(id, 1, "older"))
		if landed {
			require.NoError(t, err)
			require.Equal(t, []string{"first", "unnumbered", "between", "older", "", "newer"}, bodies(t, s, id))
		} else {
			require.ErrorAs(t, err, new(*streambed.StaleAttemptError))
			require.Equal(t, []string{"first", "between", "unnumbered", "", "newer"}, bodies(t, s, id))
		}
	}

	id := create(t, s, "crowded")
	lose(true, func() {
		for range maxCommitIDs {
			crowd := open(t, url)
			require.NoError(t, errors.Join(second(crowd.Write(t.Context(), streambed.WriteRequest{Stream: id, Entries: entries("crowd")})), crowd.Close()))
		}
	})
	producer := streambed.NewProducer(s, id, streambed.ProducerOptions{})
	require.ErrorIs(t, second(producer.Append(t.Context(), entries("once")...)), errInDoubt)
	require.NoError(t, second(producer.Append(t.Context(), entries("once")...)))
	require.Len(t, bodies(t, s, id), 1+maxCommitIDs)
}

// Writes with no producer land once only if the outcome of each commit is found.
func TestUnnumberedWritesLandOnceThroughCutsAndAFailover(t *testing.T) {
	t.Parallel()
	const writers, streams = 12, 2
	primary, a := replicated(t)
	b, err := primary.Standby(t.Context(), "b")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, b.Remove()) })
	require.NoError(t, primary.Await(t.Context(), "count(*) = 2 from pg_stat_replication where sync_state = 'quorum'"))
	reader := open(t, newURL(primary, a, b))
	var stores []*Store
	for range 3 {
		stores = append(stores, openCut(t, reader, func() (bool, func()) {
			if rand.N(20) > 0 {
				return true, nil
			}
			return rand.N(2) == 0, func() {}
		}))
	}
	var ids [streams]streambed.StreamID
	var seen [streams]<-chan string
	for i := range ids {
		ids[i] = create(t, reader, fmt.Sprint(i))
		seen[i] = follow(t, reader, ids[i])
	}
	var stop atomic.Bool
	var acknowledged [writers]atomic.Int64
	load, failed := errgroup.WithContext(t.Context())
	for w := range writers {
		load.Go(func() error {
			for n := &acknowledged[w]; !stop.Load(); n.Add(1) {
				if _, err := stores[w%3].Write(t.Context(), streambed.WriteRequest{Stream: ids[w%streams], Entries: entries(fmt.Sprint(w, n.Load()))}); err != nil {
					return err
				}
			}
			return nil
		})
	}
	advance := func() {
		var targets [writers]int64
		for w := range writers {
			targets[w] = acknowledged[w].Load() + 100
		}
		for w, target := range targets {
			require.Eventually(t, func() bool { return acknowledged[w].Load() >= target || failed.Err() != nil }, wait, tick)
			require.NoError(t, context.Cause(failed))
		}
	}
	advance()
	require.NoError(t, errors.Join(primary.Kill(), second(pgserver.Failover(t.Context(), a, b))))
	advance()
	stop.Store(true)
	require.NoError(t, load.Wait())

	var counts [writers]int64
	for i, id := range ids {
		for _, body := range bodies(t, stores[0], id) {
			var w int
			require.NoError(t, second(fmt.Sscan(body, &w)))
			require.Equal(t, fmt.Sprint(w, counts[w]), body)
			require.Equal(t, body, next(t, seen[i]))
			counts[w]++
		}
	}
	for w := range writers {
		require.Equal(t, acknowledged[w].Load(), counts[w])
	}
	verify(t, reader)
}
