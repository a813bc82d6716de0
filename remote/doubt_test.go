package remote_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/remote"
)

// A meddling store has its first append or write made by the test.
type meddling struct {
	protocol.Store
	calls atomic.Int32
	first func(write func())
}

func (m *meddling) around(write func()) {
	if m.calls.Add(1) == 1 {
		m.first(write)
	} else {
		write()
	}
}

func (m *meddling) Append(ctx context.Context, req streambed.AppendRequest) (cursor streambed.Cursor, err error) {
	m.around(func() { cursor, err = m.Store.Append(context.WithoutCancel(ctx), req) })
	return cursor, err
}

func (m *meddling) Write(ctx context.Context, req streambed.WriteRequest) (result streambed.WriteResult, err error) {
	m.around(func() { result, err = m.Store.Write(ctx, req) })
	return result, err
}

// losingAnAnswer returns a client whose first write lands, is followed by then, and is never answered.
func losingAnAnswer(t *testing.T, store protocol.Store, then func()) *remote.Client {
	m := &meddling{Store: store}
	p := newProxy(t, serve(t, m))
	m.first = func(write func()) {
		write()
		then()
		p.each((*link).close)
	}
	return dialWith(t, p.address, remote.Options{})
}

func endOf(t *testing.T, store streambed.Store, stream streambed.StreamID) int64 {
	info, err := store.Describe(t.Context(), stream)
	require.NoError(t, err)
	return info.End
}

func TestAnAppendThatLandedIsNeverRefused(t *testing.T) {
	t.Parallel()
	store, ctx := open(t, t.TempDir()), testContext(t)

	closed := create(t, store)
	client := losingAnAnswer(t, store, func() { _ = store.CloseStream(ctx, closed, streambed.Completed) })
	cursor, err := client.Append(ctx, request(closed, 1, 0, "a"))
	require.NoError(t, err)
	require.Equal(t, streambed.Cursor{Stream: closed, Offset: 1, Epoch: cursor.Epoch}, cursor)
	require.ErrorIs(t, second(client.Append(ctx, request(closed, 1, 1, "b"))), streambed.ErrStreamClosed)

	superseded := create(t, store)
	client = losingAnAnswer(t, store, func() { _, _ = store.Append(ctx, request(superseded, 2, 0, "newer")) })
	_, err = client.Append(ctx, request(superseded, 1, 0, "a"))
	require.ErrorIs(t, err, remote.ErrInDoubt)
	require.NotErrorAs(t, err, new(*streambed.StaleAttemptError))
	require.ErrorAs(t, second(client.Append(ctx, request(superseded, 1, 1, "b"))), new(*streambed.StaleAttemptError))
}

func TestAWriteWhoseAnswerIsLostLandsOnce(t *testing.T) {
	t.Parallel()
	store := open(t, t.TempDir())
	for name, c := range map[string]struct {
		req  streambed.WriteRequest
		want error
	}{
		"plain":         {streambed.WriteRequest{}, remote.ErrInDoubt},
		"with version":  {streambed.WriteRequest{Version: "1"}, remote.ErrInDoubt},
		"with close":    {streambed.WriteRequest{Close: streambed.Completed}, remote.ErrInDoubt},
		"with producer": {streambed.WriteRequest{Producer: "p", Attempt: 1, Close: streambed.Completed}, nil},
	} {
		c.req.Stream, c.req.Entries = create(t, store), make([]streambed.Entry, 1)
		_, err := losingAnAnswer(t, store, func() {}).Write(testContext(t), c.req)
		require.ErrorIs(t, err, c.want, name)
		require.NotErrorIs(t, err, streambed.ErrStreamClosed, name)
		require.NotErrorAs(t, err, new(*streambed.VersionError), name)
		require.EqualValues(t, 1, endOf(t, store, c.req.Stream), name)
	}
}

func TestAPlainWriteWaitsForAServerThatIsAway(t *testing.T) {
	t.Parallel()
	s, log := newSite(t), new(logBuffer)
	client := dialWith(t, s.address, remote.Options{Logger: log.logger()})
	stream := create(t, client)
	s.stop()
	go func() { _ = client.Touch(t.Context(), stream) }()
	require.Eventually(t, func() bool { return log.has("unavailable") }, patience, time.Millisecond)

	written := make(chan error, 1)
	go func() {
		written <- second(client.Write(testContext(t), streambed.WriteRequest{Stream: stream, Entries: make([]streambed.Entry, 1)}))
	}()
	require.Never(t, func() bool { return len(written) > 0 }, 100*time.Millisecond, 10*time.Millisecond)
	s.start()
	require.NoError(t, <-written)
}

func TestAnAppendDoesNotWaitForTheAnswerToAnother(t *testing.T) {
	t.Parallel()
	entered, overtaken := make(chan struct{}), make(chan struct{})
	client := dial(t, serve(t, &meddling{Store: open(t, t.TempDir()), first: func(write func()) {
		close(entered)
		<-overtaken
		write()
	}}))
	stream, held := create(t, client), make(chan error, 1)
	go func() { held <- second(client.Append(testContext(t), request(stream, 1, 0, "a"))) }()
	<-entered
	other := request(stream, 1, 0, "b")
	other.Producer = "other"
	_, err := client.Append(testContext(t), other)
	close(overtaken)
	require.NoError(t, err)
	require.NoError(t, <-held)
}

func TestARetryDoesNotOvertakeItsFirstTry(t *testing.T) {
	t.Parallel()
	for _, how := range []string{"the caller gives up", "the connection is lost unknown to the server"} {
		t.Run(how, func(t *testing.T) {
			entered, release := make(chan struct{}), make(chan struct{})
			m := &meddling{Store: open(t, t.TempDir()), first: func(write func()) {
				close(entered)
				<-release
				write()
			}}
			p := newProxy(t, serve(t, m))
			client := dialWith(t, p.address, remote.Options{})
			stream, retried := create(t, client), make(chan error, 1)
			first, giveUp := context.WithCancel(testContext(t))
			defer giveUp()
			go func() {
				_, _ = client.Append(first, request(stream, 1, 0, "a"))
				retried <- second(client.Append(testContext(t), request(stream, 1, 0, "a")))
			}()
			if <-entered; how == "the caller gives up" {
				giveUp()
				put(t, client, create(t, client), streambed.Entry{})
				m.calls.Add(-1)
			} else {
				p.each((*link).strand)
			}
			time.Sleep(300 * time.Millisecond)
			calls := m.calls.Load()
			close(release)
			require.EqualValues(t, 1, calls)
			require.NoError(t, <-retried)
			require.EqualValues(t, 1, endOf(t, client, stream))
		})
	}
}
