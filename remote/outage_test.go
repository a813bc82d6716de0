package remote_test

import (
	"context"
	"fmt"
	"iter"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/engine"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/remote"
)

// A site is a directory that is served at one address, on and off.
type site struct {
	t            *testing.T
	dir, address string
	store        *engine.Store
	server       *remote.Server
}

func newSite(t *testing.T) *site {
	s := &site{t: t, dir: t.TempDir(), address: ":0"}
	s.start()
	s.address = s.server.Addr().String()
	return s
}

func (s *site) start() {
	s.store = open(s.t, s.dir)
	s.server = serveAgain(s.t, s.store, s.address)
}

// serveAgain waits for the port, which another test's connection may have been given meanwhile.
func serveAgain(t *testing.T, store streambed.Store, address string) (server *remote.Server) {
	require.Eventually(t, func() bool {
		server, _ = remote.Serve(t.Context(), store, address, remote.ServerOptions{Logger: silent})
		return server != nil
	}, patience, time.Millisecond)
	t.Cleanup(func() { require.NoError(t, server.Close()) })
	return server
}

// stop closes the store first, so that clients meet a server whose store is closed.
func (s *site) stop() {
	require.NoError(s.t, s.store.Close())
	require.NoError(s.t, s.server.Close())
}

func put(t *testing.T, store streambed.Store, stream streambed.StreamID, entries ...streambed.Entry) {
	_, err := streambed.NewProducer(store, stream, streambed.ProducerOptions{}).Append(testContext(t), entries...)
	require.NoError(t, err)
}

// pull returns a function that takes a follower's next page.
func pull(t *testing.T, store streambed.Store, req streambed.ReadRequest) func() streambed.Page {
	next, stop := iter.Pull2(store.Follow(testContext(t), req))
	t.Cleanup(stop)
	return func() streambed.Page {
		t.Helper()
		page, err, ok := next()
		require.NoError(t, err)
		require.True(t, ok)
		return page
	}
}

func TestNoGapOrDuplicateThroughRestartsAndCuts(t *testing.T) {
	t.Parallel()
	const producers, faults = 4, 12
	s, ctx := newSite(t), testContext(t)
	p := newProxy(t, s.server)
	client := dialWith(t, p.address, remote.Options{})
	stream := create(t, client)

	var reading, writing errgroup.Group
	read := [2]map[string]int{{}, {}}
	for i, topics := range [][]string{nil, {"t"}} {
		reading.Go(func() error {
			for page, err := range client.Follow(ctx, streambed.ReadRequest{Stream: stream, Topics: topics}) {
				if err != nil {
					return err
				}
				for _, r := range page.Records {
					if string(r.Body) != strconv.Itoa(read[i][r.Producer]) {
						return fmt.Errorf("producer %s has %s after %d records", r.Producer, r.Body, read[i][r.Producer])
					}
					read[i][r.Producer]++
				}
			}
			return nil
		})
	}
	faulty, enough := context.WithCancel(ctx)
	defer enough()
	var written [producers]int
	for i := range producers {
		writing.Go(func() (err error) {
			producer := streambed.NewProducer(client, stream, streambed.ProducerOptions{ID: strconv.Itoa(i)})
			for ; faulty.Err() == nil && err == nil; written[i]++ {
				entry := streambed.Entry{Topic: "t", Body: []byte(strconv.Itoa(written[i]))}
				if i%2 == 0 {
					_, err = producer.Append(ctx, entry)
				} else if err = producer.Send(ctx, entry); err == nil && written[i]%50 == 0 {
					err = producer.Flush(ctx)
				}
			}
			if err == nil {
				err = producer.Flush(ctx)
			}
			return err
		})
	}
	for fault := range faults {
		moved := pull(t, s.store, streambed.ReadRequest{Stream: stream, Start: streambed.End()})
		for range 5 {
			moved()
		}
		switch fault % 3 {
		case 0:
			p.each((*link).close)
		case 1:
			p.each((*link).strand)
		case 2:
			p.each((*link).close)
			s.stop()
			s.start()
		}
	}
	enough()
	require.NoError(t, writing.Wait())
	require.NoError(t, client.CloseStream(ctx, stream, streambed.Completed))
	require.NoError(t, reading.Wait())
	for i, count := range written {
		require.Equal(t, []int{count, count}, []int{read[0][strconv.Itoa(i)], read[1][strconv.Itoa(i)]})
	}
}

func TestAFollowResumesFromWhereItStarted(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	client := dial(t, s.server)
	stream := create(t, client)
	put(t, client, stream, streambed.Entry{Body: []byte("old")})
	fromEnd := pull(t, client, streambed.ReadRequest{Stream: stream, Start: streambed.End()})
	fromLast := pull(t, client, streambed.ReadRequest{Stream: stream, Start: streambed.Last(1)})
	require.Empty(t, fromEnd().Records)
	require.Len(t, fromLast().Records, 1)

	require.NoError(t, s.server.Close())
	put(t, s.store, stream, streambed.Entry{Body: []byte("missed")}, streambed.Entry{Body: []byte("new")})
	serveAgain(t, s.store, s.address)
	for _, next := range []func() streambed.Page{fromEnd, fromLast} {
		records := next().Records
		require.Len(t, records, 2)
		require.Equal(t, "missed", string(records[0].Body))
	}
}

// A watched store says how far its followers have been sent.
type watched struct {
	protocol.Store
	passed chan int64
}

func (w watched) Follow(ctx context.Context, req streambed.ReadRequest) iter.Seq2[streambed.Page, error] {
	return func(yield func(streambed.Page, error) bool) {
		for page, err := range w.Store.Follow(ctx, req) {
			if !yield(page, err) {
				return
			}
			w.passed <- page.Next.Offset
		}
	}
}

func TestTruncatingWhatAFilterPassedDoesNotFailItsFollower(t *testing.T) {
	t.Parallel()
	store := watched{open(t, t.TempDir()), make(chan int64, 10)}
	server := serve(t, store)
	stream := create(t, store)
	next := pull(t, dial(t, server), streambed.ReadRequest{Stream: stream, Topics: []string{"rare"}})
	require.Empty(t, next().Records)
	require.Zero(t, <-store.passed)
	put(t, store, stream, streambed.Entry{}, streambed.Entry{})
	require.EqualValues(t, 2, <-store.passed)

	require.NoError(t, server.Close())
	require.NoError(t, store.Truncate(t.Context(), stream, 2))
	put(t, store, stream, streambed.Entry{Topic: "rare"})
	serveAgain(t, store, server.Addr().String())
	require.EqualValues(t, 2, next().Records[0].Offset)
}

func watch(t *testing.T, store protocol.Store, stream streambed.StreamID) protocol.RunRequest {
	task := streambed.Task{ID: "t", Run: "r"}
	require.NoError(t, store.Stage(t.Context(), stream, task, protocol.Effects{Watch: &protocol.Watch{Readers: []protocol.RunReader{{}}}}))
	_, err := store.Promote(t.Context(), stream, task)
	require.NoError(t, err)
	status, err := store.AwaitRun(t.Context(), protocol.RunRequest{Stream: stream})
	require.NoError(t, err)
	return protocol.RunRequest{Stream: stream, Revision: status.Revision}
}

func TestCallsWaitOutAStoreThatIsClosedOrAway(t *testing.T) {
	t.Parallel()
	s, log := newSite(t), new(logBuffer)
	client := dialWith(t, s.address, remote.Options{Logger: log.logger()})
	stream := create(t, client)
	req := watch(t, client, stream)
	var calls errgroup.Group
	var run protocol.RunStatus
	calls.Go(func() (err error) {
		run, err = client.AwaitRun(testContext(t), req)
		return err
	})

	for _, breakIt := range []func() error{s.store.Close, s.server.Close} {
		require.NoError(t, breakIt())
		brief, cancel := context.WithTimeout(t.Context(), 300*time.Millisecond)
		_, err := client.Append(brief, request(stream, 1, 0, "given up"))
		cancel()
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.NotErrorIs(t, err, streambed.ErrStoreClosed)
	}
	require.Eventually(t, func() bool { return log.has("the store is unavailable") }, patience, time.Millisecond)

	calls.Go(func() error { return second(client.Append(testContext(t), request(stream, 1, 0, "a"))) })
	s.start()
	require.NoError(t, calls.Wait())
	require.True(t, run.Behind)
}

func TestCallsWaitOutAStoreThatHasFailed(t *testing.T) {
	t.Parallel()
	log, failed := new(logBuffer), serve(t, &refusing{err: streambed.ErrStoreFailed})
	client := dialWith(t, failed.Addr().String(), remote.Options{Logger: log.logger()})
	touched := make(chan error, 1)
	go func() { touched <- client.Touch(testContext(t), id{}) }()
	require.Eventually(t, func() bool { return log.has("store has failed") }, patience, time.Millisecond)
	require.NoError(t, failed.Close())
	serveAgain(t, &refusing{}, failed.Addr().String())
	require.NoError(t, <-touched)
}

func TestCloseEndsCallsThatWaitForTheServer(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	client := dial(t, s.server)
	s.stop()
	errs := make(chan error, 2)
	go func() { errs <- second(client.Append(testContext(t), request(id{}, 1, 0, "a"))) }()
	go func() { errs <- client.Delete(testContext(t), id{}) }()
	require.Never(t, func() bool { return len(errs) > 0 }, 200*time.Millisecond, 10*time.Millisecond)
	require.NoError(t, client.Close())
	require.ErrorIs(t, <-errs, streambed.ErrStoreClosed)
	require.ErrorIs(t, <-errs, streambed.ErrStoreClosed)
}

func TestAnotherStoreAtTheAddressIsRefused(t *testing.T) {
	t.Parallel()
	s, ctx := newSite(t), testContext(t)
	client := dial(t, s.server)
	stream, home := create(t, client), s.dir
	s.stop()
	s.dir = t.TempDir()
	s.start()

	errs := []error{second(client.Create(ctx, streambed.Name{ID: "a"}, streambed.CreateOptions{})), second(client.Append(ctx, request(stream, 1, 0, "a")))}
	for _, err := range client.Follow(ctx, streambed.ReadRequest{Stream: stream}) {
		errs = append(errs, err)
	}
	require.Len(t, errs, 3)
	for _, err := range errs {
		require.ErrorIs(t, err, remote.ErrOtherStore)
		require.ErrorContains(t, err, string(s.store.ID()))
	}
	made, err := s.store.List(ctx, streambed.ListRequest{})
	require.NoError(t, err)
	require.Empty(t, made)

	s.stop()
	s.dir = home
	s.start()
	require.NoError(t, second(client.Append(ctx, request(stream, 1, 0, "a"))))
}

// This takes the 20 seconds that a ping does.
func TestASilentConnectionIsReplaced(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	p := newProxy(t, s.server)
	client := dialWith(t, p.address, remote.Options{})
	stream := create(t, client)
	next := pull(t, client, streambed.ReadRequest{Stream: stream})
	next()
	p.each(func(l *link) { l.silent.Store(true) })
	put(t, client, stream, streambed.Entry{Body: []byte("through")})
	require.Equal(t, "through", string(next().Records[0].Body))
}
