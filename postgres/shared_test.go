//go:build postgres

package postgres

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"iter"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
	"github.com/streambed/streambed/internal/pgserver"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/storetest"
)

// A pair is two stores that share nothing but the database. Each finishes what the other began.
type pair struct {
	protocol.Store
	other   protocol.Store
	appends atomic.Int32
}

func (p *pair) Append(ctx context.Context, req streambed.AppendRequest) (streambed.Cursor, error) {
	if p.appends.Add(1)%3 == 0 {
		return p.other.Append(ctx, req)
	}
	return p.Store.Append(ctx, req)
}

func (p *pair) Promote(ctx context.Context, id streambed.StreamID, task streambed.Task) (protocol.Receipt, error) {
	return p.other.Promote(ctx, id, task)
}

func (p *pair) Describe(ctx context.Context, id streambed.StreamID) (streambed.Info, error) {
	return p.other.Describe(ctx, id)
}

func (p *pair) Follow(ctx context.Context, req streambed.ReadRequest) iter.Seq2[streambed.Page, error] {
	return p.other.Follow(ctx, req)
}

func (p *pair) Look(ctx context.Context, req protocol.LookRequest) (protocol.View, error) {
	return p.other.Look(ctx, req)
}

func (p *pair) AwaitRun(ctx context.Context, req protocol.RunRequest) (protocol.RunStatus, error) {
	return p.other.AwaitRun(ctx, req)
}

func (p *pair) Close() error { return errors.Join(p.Store.Close(), p.other.Close()) }

func TestConformanceOfTwoStoresOnAReplicatedCluster(t *testing.T) {
	t.Parallel()
	primary, _ := replicated(t)
	storetest.Run(t, func(t *testing.T) func() streambed.Store {
		url := newURL(primary)
		return func() streambed.Store { return &pair{Store: open(t, url), other: open(t, url)} }
	})
}

func TestStoresWriteAndTidyOneStreamAtOnce(t *testing.T) {
	t.Parallel()
	const stores, producers, each = 3, 4, 150
	url, body := newURL(server), func(producer, n int) string { return fmt.Sprintf("%d %d %s", producer, n, strings.Repeat("x", 1000)) }
	var all []*Store
	for range stores {
		all = append(all, open(t, url))
	}
	id := create(t, all[0], "s")
	seen := follow(t, all[1], id)
	var writers, compactors errgroup.Group
	var done atomic.Bool
	for producer := range stores * producers {
		s := all[producer%stores]
		writers.Go(func() (err error) {
			for n := 0; n < each && err == nil; n++ {
				// With no producer, nothing but the commit itself keeps a record from landing twice.
				req := streambed.WriteRequest{Stream: id, Entries: entries(body(producer, n))}
				if producer%2 == 0 {
					_, err = s.Write(t.Context(), req)
				} else {
					_, err = s.Append(t.Context(), streambed.AppendRequest{Stream: id, Producer: fmt.Sprint(producer), Attempt: 1, Sequence: int64(n), Entries: req.Entries})
				}
			}
			return err
		})
	}
	for _, s := range all {
		compactors.Go(func() error {
			for ; !done.Load(); time.Sleep(20 * time.Millisecond) {
				if err := s.compactor.Backend.Read(t.Context(), id, readAll); err != nil {
					return err
				} else if err := s.Tidy(t.Context()); err != nil {
					return err
				}
			}
			return nil
		})
	}
	err := writers.Wait()
	done.Store(true)
	require.NoError(t, errors.Join(err, compactors.Wait(), all[0].Tidy(t.Context())))

	stored, counts := bodies(t, all[2], id), map[int]int{}
	require.Len(t, stored, stores*producers*each)
	for _, got := range stored {
		var producer int
		_, err := fmt.Sscan(got, &producer)
		require.NoError(t, err)
		require.Equal(t, body(producer, counts[producer]), got)
		require.Equal(t, got, next(t, seen))
		counts[producer]++
	}
	require.Less(t, count(t, all[0], "entries"), len(stored)/4, "segments are merged")
	verify(t, all[0])
}

// readAll checks offsets through scans of several pages, which merges overtake.
func readAll(view index.View, snapshot *index.Snapshot) error {
	for reader, offset := index.NewReader(&streambed.ReadRequest{}), int64(0); offset < snapshot.End; {
		page, err := reader.Next(view, snapshot)
		if err != nil {
			return err
		}
		for _, record := range page.Records {
			if offset++; record.Offset != offset-1 {
				return fmt.Errorf("offset %d came in place of %d", record.Offset, offset-1)
			}
		}
	}
	return nil
}

func count(t *testing.T, s *Store, table string) (rows int) {
	require.NoError(t, s.pool.QueryRow(t.Context(), s.sql("select count(*) from @."+table)).Scan(&rows))
	return rows
}

func TestStoresCreateAndAdoptOneStream(t *testing.T) {
	t.Parallel()
	url := newURL(server)
	stores := []*Store{open(t, url), open(t, url), open(t, url)}
	for round := range 20 {
		name := streambed.Name{Owner: streambed.OwnerWorkflow, ID: fmt.Sprint(round)}
		early, err := stores[0].Create(t.Context(), name, streambed.CreateOptions{})
		require.NoError(t, err)
		var all errgroup.Group
		ids := make([]streambed.StreamID, 6)
		for i := range ids {
			name.Run = fmt.Sprint("run", i%2)
			name := name
			all.Go(func() error {
				info, err := stores[i%3].Create(t.Context(), name, streambed.CreateOptions{})
				ids[i] = info.ID
				return err
			})
		}
		require.NoError(t, all.Wait())
		require.Equal(t, ids[:4], ids[2:], "a name has one stream")
		require.NotEqual(t, ids[0], ids[1])
		require.Contains(t, ids, early.ID)
	}
	verify(t, stores[0])
}

func TestOneStoreDoesTheWorkThatAnotherLeft(t *testing.T) {
	t.Parallel()
	url := newURL(server)
	survivor, leaver := open(t, url), open(t, url)
	_, err := leaver.Create(t.Context(), streambed.Name{ID: "s"}, streambed.CreateOptions{Expiry: streambed.Expiry{Idle: time.Second}, Entries: entries("a")})
	require.NoError(t, errors.Join(err, leaver.Close()))
	require.Eventually(t, func() bool { return count(t, survivor, "entries")+count(t, survivor, "streams") == 0 }, wait, 10*tick)
}

// mute keeps a store's notifications from being sent until the returned function is called.
func mute(s *Store) (unmute func()) {
	s.notifier.mu.Lock()
	defer s.notifier.mu.Unlock()
	// One that is already waiting means that the loop has been woken.
	s.notifier.commitIDs = map[streambed.StreamID]commitID{{}: ""}
	return s.notify
}

func TestNotificationsFollowTheCommitAndAreFolded(t *testing.T) {
	t.Parallel()
	url := newURL(server)
	id := create(t, open(t, url), "s")
	s := open(t, url)
	conn, err := pgx.Connect(t.Context(), pgserver.URL(server))
	require.NoError(t, err)
	defer func() { require.NoError(t, conn.Close(t.Context())) }()
	var payloads []string
	hear := func() {
		// Notifications come in the order of their commits.
		_, err = conn.Exec(t.Context(), s.sql("listen @; notify @, 'last'"))
		for payloads = nil; err == nil; {
			var n *pgconn.Notification
			if n, err = conn.WaitForNotification(t.Context()); err != nil || n.Payload == "last" {
				break
			} else if raw, _ := base64.RawStdEncoding.DecodeString(n.Payload); bytes.Contains(raw, s.writer.id[:]) {
				payloads = append(payloads, string(raw))
			}
		}
		require.NoError(t, err)
	}
	hear()
	unmute := mute(s)
	for i := range int64(20) {
		put(t, s, id, i, "a")
	}
	hear()
	require.Empty(t, payloads, "no append notifies by itself")
	unmute()
	hear()
	require.Len(t, payloads, 1)
	require.Equal(t, 1, strings.Count(payloads[0], string(id[:])))
}

func TestFollowersRecoverFromALostNotification(t *testing.T) {
	t.Parallel()
	url := newURL(server) + "&application_name=lost"
	reader, writer := open(t, url), open(t, url)
	id := create(t, reader, "s")
	var followers []<-chan string
	for range 50 {
		followers = append(followers, follow(t, reader, id))
	}
	mute(writer)
	put(t, writer, id, 0, "unannounced")
	for _, seen := range followers {
		require.Equal(t, "unannounced", next(t, seen))
	}
	require.Len(t, reader.streams.Get(id).Snapshot().Tail, 1, "they share one copy")

	var listening int
	require.NoError(t, server.Query(t.Context(), `select count(pg_terminate_backend(pid)) from pg_locks join pg_stat_activity using (pid)
		where locktype = 'advisory' and application_name = 'lost'`, &listening))
	require.Equal(t, 2, listening, "each store has one connection that listens")
	put(t, writer, id, 1, "unheard")
	for _, seen := range followers {
		require.Equal(t, "unheard", next(t, seen))
	}
}

func TestAStoreThatMissedAMigrationStops(t *testing.T) {
	t.Parallel()
	url := newURL(server)
	s := open(t, url)
	id := create(t, s, "s")
	put(t, s, id, 0, "a")
	_, err := OpenKeys(t.Context(), url, Options{})
	require.ErrorIs(t, err, ErrInUse)

	// As if it had lost its listening connection, and with that its lock.
	x, err := s.detach(t.Context())
	require.NoError(t, err)
	keys := &rawKeys{x}
	defer func() { require.NoError(t, keys.Close()) }()
	x.begin(readCommitted)
	require.NoError(t, keys.commit(t.Context()))
	appended := make(chan error, 1)
	go func() {
		_, err := s.Append(t.Context(), request(id, 1, "late"))
		appended <- err
	}()
	require.NoError(t, server.Await(t.Context(), "exists (select from pg_locks where not granted and relation = '"+s.quoted+".streams'::regclass)"))
	require.NoError(t, keys.Mark(t.Context(), []byte(`{"to":"elsewhere"}`)))
	require.ErrorIs(t, next(t, appended), streambed.ErrStoreFailed)
	_, err = s.Create(t.Context(), streambed.Name{ID: "new"}, streambed.CreateOptions{})
	require.ErrorIs(t, err, streambed.ErrStoreFailed)
	_, err = Open(t.Context(), url, Options{})
	require.ErrorContains(t, err, "migrated to elsewhere")
}
