package installtest

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	owner  = "github.com/streambed"
	module = owner + "/streambed"
)

// A shell runs commands in a directory, with additions to the environment.
type shell struct {
	dir string
	env []string
}

// run returns a command's standard output, and fails the test if the command does.
func (s shell) run(t *testing.T, name string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Dir, cmd.Stderr = s.dir, &stderr
	cmd.Env = append(cmd.Environ(), s.env...)
	out, err := cmd.Output()
	require.NoError(t, err, "%s\n%s", cmd, &stderr)
	return strings.TrimSpace(string(out))
}

// newModule returns a shell in a new, empty module.
func newModule(t *testing.T, env []string) shell {
	user := shell{t.TempDir(), env}
	user.run(t, "go", "mod", "init", "example.com/app")
	return user
}

// write makes a program from testdata the module's main.go.
func (s shell) write(t *testing.T, program string) {
	source, err := os.ReadFile(filepath.Join("testdata", program, "main.go"))
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(filepath.Join(s.dir, "main.go"), source, 0o600))
}
