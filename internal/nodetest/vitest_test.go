//go:build node

package nodetest

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/engine"
	"github.com/streambed/streambed/web"
)

// vitest runs the tests of a file whose names match, and returns how many passed. Any failure ends t.
func vitest(t *testing.T, file, match string, env ...string) (passed int) {
	require.DirExists(t, "node_modules", "run: npm ci --prefix internal/nodetest")
	path := filepath.Join(t.TempDir(), "report.json")
	cmd := exec.CommandContext(t.Context(), "node", "node_modules/vitest/vitest.mjs", "run", file, "--testNamePattern", match,
		"--testTimeout", "120000", "--hookTimeout", "120000", "--reporter", "dot", "--reporter", "json", "--outputFile.json", path)
	cmd.Env = append(append(os.Environ(), "NO_COLOR=1"), env...)
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	var report struct{ NumPassedTests int }
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, json.Unmarshal(text, &report))
	return report.NumPassedTests
}

// serve returns a new store, and the URL of a handler that is mounted on it below prefix.
func serve(t *testing.T, prefix string, authorize web.Authorizer, options web.Options) (streambed.Store, string) {
	store, err := engine.Open(t.TempDir(), engine.Options{})
	require.NoError(t, err)
	handler, err := web.New(store, authorize, options)
	require.NoError(t, err)
	server := httptest.NewServer(http.StripPrefix(prefix, handler))
	t.Cleanup(func() {
		handler.Close()
		server.Close()
		require.NoError(t, store.Close())
	})
	return store, server.URL + prefix
}

func anyone(*http.Request, streambed.Name, web.Action) error { return nil }
