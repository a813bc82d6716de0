package remote_test

import (
	"context"
	"crypto/rand"
	"flag"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/engine"
	"github.com/streambed/streambed/remote"
	"github.com/streambed/streambed/storetest"
)

func TestMain(m *testing.M) {
	// Some tests only wait for a timeout, so more run at once than there are cores, unless a flag says otherwise.
	_ = flag.Set("test.parallel", "6")
	goleak.VerifyTestMain(m)
}

const patience = time.Minute

var silent = slog.New(slog.DiscardHandler)

// A logBuffer keeps what is logged.
type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBuffer) logger() *slog.Logger { return slog.New(slog.NewTextHandler(b, nil)) }

func (b *logBuffer) Write(line []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(line)
}

func (b *logBuffer) has(part string) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return strings.Contains(b.text.String(), part)
}

func second[T any](_ T, err error) error { return err }

func testContext(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

func open(t *testing.T, dir string) *engine.Store {
	store, err := engine.Open(dir, engine.Options{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, store.Close()) })
	return store
}

func serveWith(t *testing.T, store streambed.Store, options remote.ServerOptions) *remote.Server {
	if options.Logger == nil {
		options.Logger = silent
	}
	server, err := remote.Serve(t.Context(), store, ":0", options)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, server.Close()) })
	return server
}

func serve(t *testing.T, store streambed.Store) *remote.Server {
	return serveWith(t, store, remote.ServerOptions{})
}

func dialWith(t *testing.T, address string, options remote.Options) *remote.Client {
	if options.Logger == nil {
		options.Logger = silent
	}
	client, err := remote.Dial(t.Context(), address, options)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, client.Close()) })
	return client
}

func dial(t *testing.T, server *remote.Server) *remote.Client {
	return dialWith(t, server.Addr().String(), remote.Options{})
}

func create(t *testing.T, store streambed.Store) streambed.StreamID {
	info, err := store.Create(testContext(t), streambed.Name{ID: rand.Text()}, streambed.CreateOptions{})
	require.NoError(t, err)
	return info.ID
}

func request(stream streambed.StreamID, attempt, sequence int64, body string) streambed.AppendRequest {
	return streambed.AppendRequest{Stream: stream, Producer: "p", Attempt: attempt, Sequence: sequence, Entries: []streambed.Entry{{Body: []byte(body)}}}
}

func TestConformance(t *testing.T) {
	t.Parallel()
	storetest.Run(t, func(t *testing.T) func() streambed.Store {
		dir, stop := t.TempDir(), func() {}
		return func() streambed.Store {
			stop()
			store := open(t, dir)
			server := serve(t, store)
			stop = func() {
				require.NoError(t, server.Close())
				require.NoError(t, store.Close())
			}
			return dial(t, server)
		}
	})
}
