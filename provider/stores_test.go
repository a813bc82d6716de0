package provider_test

import (
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed/engine"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/remote"
)

// storeVar names the kind of store under every rig. Unset, it is the embedded one.
const storeVar = "STREAMBED_TEST_STORE"

// A testStore is a store whose background work a test can have done at once.
type testStore interface {
	protocol.Store
	Tidy(context.Context) error
}

// otherStores open each other kind of store on a directory. A copy of the directory is a copy of the store.
var otherStores = map[string]func(t *testing.T, dir string) testStore{"remote": openServed}

func openStore(t *testing.T, dir string) testStore {
	kind := os.Getenv(storeVar)
	if kind == "" {
		return openEmbedded(t, dir)
	}
	require.Contains(t, otherStores, kind)
	return otherStores[kind](t, dir)
}

func openEmbedded(t *testing.T, dir string) *engine.Store {
	store, err := engine.Open(dir, engine.Options{})
	require.NoError(t, err)
	return store
}

// A served store is a client, with its server and what that serves.
type served struct {
	*remote.Client
	server *remote.Server
	behind *engine.Store
}

func openServed(t *testing.T, dir string) testStore {
	s := &served{behind: openEmbedded(t, dir)}
	var err error
	s.server, err = remote.Serve(t.Context(), s.behind, ":0", remote.ServerOptions{})
	require.NoError(t, err)
	s.Client, err = remote.Dial(t.Context(), s.server.Addr().String(), remote.Options{})
	require.NoError(t, err)
	return s
}

func (s *served) Tidy(ctx context.Context) error { return s.behind.Tidy(ctx) }
func (s *served) Close() error {
	return errors.Join(s.Client.Close(), s.server.Close(), s.behind.Close())
}

// TestSuiteOnOtherStores runs all these tests again for each other kind of store.
// To run some of them that way, set STREAMBED_TEST_STORE and use -run.
func TestSuiteOnOtherStores(t *testing.T) {
	// It is not parallel, so that the two runs take turns on the machine.
	for _, kind := range slices.Sorted(maps.Keys(otherStores)) {
		t.Run(kind, func(t *testing.T) {
			cmd := child(t, "Test.*")
			cmd.Args = append(cmd.Args, "-test.timeout=10m", "-test.skip=^(TestSuiteOnOtherStores|TestWorkersShareStore|TestAStoreOutageOnlyDelays)$")
			cmd.Env = append(cmd.Env, storeVar+"="+kind)
			mustPass(t, cmd)
		})
	}
}
