//go:build node

package foreigntest

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var firstTypeScript = regexp.MustCompile("(?ms)^```ts\n(.*?)^```")

// project returns a directory with the worker, the packages, and the producer as the docs give it.
func project(t *testing.T) string {
	require.DirExists(t, "testdata/node_modules", "run: npm ci --prefix internal/foreigntest/testdata --ignore-scripts")
	page, err := os.ReadFile("../../docs/other-languages.md")
	require.NoError(t, err)
	block := firstTypeScript.FindSubmatch(page)
	require.NotNil(t, block)
	require.Less(t, strings.Count(string(block[1]), "\n"), 25, "the producer's lines")

	dir := t.TempDir()
	// Node.js looks for a file's imports beside the file itself, and not beside a link to it.
	worker, err := os.ReadFile("testdata/worker.ts")
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "worker.ts"), worker, 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "producer.ts"), block[1], 0o600))
	for _, name := range []string{"node_modules", "package.json"} {
		path, err := filepath.Abs(filepath.Join("testdata", name))
		require.NoError(t, err)
		require.NoError(t, os.Symlink(path, filepath.Join(dir, name)))
	}
	return dir
}

// startWorker runs worker.ts until the test ends. If it stops before, it calls stopped.
func startWorker(t *testing.T, stopped func(), args ...string) {
	cmd := exec.Command("node", append([]string{"worker.ts"}, args...)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = project(t), t.Output(), t.Output()
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	exit := make(chan error)
	go func() {
		err := cmd.Wait()
		stopped()
		exit <- err
	}()
	t.Cleanup(func() {
		_ = stdin.Close() // Wait has closed it if the worker has stopped.
		require.NoError(t, <-exit)
	})
}

// Node.js only strips the types.
func TestTheProducerPassesTheTypeChecker(t *testing.T) {
	t.Parallel()
	cmd := exec.CommandContext(t.Context(), "node", "node_modules/typescript/bin/tsc",
		"--noEmit", "--strict", "--skipLibCheck", "--module", "nodenext", "--lib", "es2023", "--types", "node", "producer.ts")
	cmd.Dir = project(t)
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
}
