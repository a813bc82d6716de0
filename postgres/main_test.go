//go:build postgres

package postgres

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/pgserver"
	"github.com/streambed/streambed/storetest"
)

// server is shared by the tests that do it no harm. Its defaults are ones that a store must not inherit.
var server *pgserver.Server

func TestMain(m *testing.M) {
	var err error
	server, err = pgserver.Start(context.Background(), "synchronous_commit = off", "default_transaction_isolation = serializable", "max_connections = 300")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	_ = os.Setenv("STREAMBED_POSTGRES", newURL(server)) // For ExampleOpen.
	code := m.Run()
	if err := errors.Join(server.Remove(), goleak.Find()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

const wait, tick = time.Minute, 5 * time.Millisecond

// newURL names a new schema.
func newURL(servers ...*pgserver.Server) string {
	return pgserver.URL(servers...) + "&schema=" + strings.ToLower("s"+rand.Text())
}

func open(t testing.TB, url string) *Store {
	t.Helper()
	s, err := Open(t.Context(), url, Options{Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	return s
}

func create(t testing.TB, s streambed.Store, name string) streambed.StreamID {
	t.Helper()
	info, err := s.Create(t.Context(), streambed.Name{ID: name}, streambed.CreateOptions{})
	require.NoError(t, err)
	return info.ID
}

func entries(bodies ...string) (all []streambed.Entry) {
	for _, body := range bodies {
		all = append(all, streambed.Entry{Body: []byte(body)})
	}
	return all
}

func request(id streambed.StreamID, sequence int64, bodies ...string) streambed.AppendRequest {
	return streambed.AppendRequest{Stream: id, Producer: "p", Attempt: 1, Sequence: sequence, Entries: entries(bodies...)}
}

func put(t *testing.T, s streambed.Store, id streambed.StreamID, sequence int64, bodies ...string) {
	t.Helper()
	_, err := s.Append(t.Context(), request(id, sequence, bodies...))
	require.NoError(t, err)
}

func bodies(t *testing.T, s streambed.Store, id streambed.StreamID) (all []string) {
	t.Helper()
	for page, err := range s.Follow(t.Context(), streambed.ReadRequest{Stream: id}) {
		require.NoError(t, err)
		for _, record := range page.Records {
			all = append(all, string(record.Body))
		}
		if !page.More {
			break
		}
	}
	return all
}

// follow returns once a follower is waiting, with the channel of its bodies and then of its error.
func follow(t testing.TB, s streambed.Store, id streambed.StreamID) <-chan string {
	seen, ready := make(chan string, 1<<14), make(chan struct{})
	go func() {
		first := true
		for page, err := range s.Follow(t.Context(), streambed.ReadRequest{Stream: id}) {
			for _, record := range page.Records {
				seen <- string(record.Body)
			}
			if err != nil {
				seen <- err.Error()
			}
			if first {
				first = false
				close(ready)
			}
		}
	}()
	<-ready
	return seen
}

func next[T any](t *testing.T, values <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-values:
	case <-time.After(wait):
		require.FailNow(t, "nothing came")
	}
	return value
}

func verify(t *testing.T, s *Store) {
	t.Helper()
	found, err := s.Verify(t.Context())
	require.NoError(t, err)
	require.Empty(t, found)
}

func TestConformance(t *testing.T) {
	t.Parallel()
	storetest.Run(t, func(t *testing.T) func() streambed.Store {
		url := newURL(server)
		return func() streambed.Store { return open(t, url) }
	})
}
