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

// fileURL returns the URL of an absolute path.
func fileURL(path string) string {
	return "file:///" + strings.TrimPrefix(filepath.ToSlash(path), "/")
}

// release tags the working tree in a new git repository, and returns an
// environment in which the go command gets this module from there.
func release(t *testing.T) []string {
	root, err := filepath.Abs("../..")
	require.NoError(t, err)
	repo := filepath.Join(t.TempDir(), "streambed")
	hermetic := []string{"GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1", "GIT_ALLOW_PROTOCOL=file"}
	shell{env: hermetic}.run(t, "git", "init", "--bare", repo)
	tree := shell{root, append(hermetic, "GIT_DIR="+repo, "GIT_WORK_TREE="+root, "GIT_INDEX_FILE="+filepath.Join(repo, "index"))}
	tree.run(t, "git", "add", "--all")
	tree.run(t, "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--message=Release")
	tree.run(t, "git", "tag", "v0.1.0")
	// go test runs a test again only if a file that the test itself looked at has changed.
	for name := range strings.Lines(tree.run(t, "git", "ls-files")) {
		_, _ = os.Stat(filepath.Join(root, strings.TrimSpace(name)))
	}

	// A module cache of its own keeps the made-up version out of the developer's,
	// which serves as the first proxy. With -trimpath the build cache still hits.
	cache, proxy, _ := strings.Cut(tree.run(t, "go", "env", "GOMODCACHE", "GOPROXY"), "\n")
	return append(hermetic,
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url."+fileURL(repo)+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module,
		"GOMODCACHE="+t.TempDir(), "GOPROXY="+fileURL(filepath.Join(cache, "cache", "download"))+","+proxy,
		"GONOPROXY="+owner, "GOSUMDB=off", "GOFLAGS=-modcacherw -trimpath -buildvcs=false", "GOWORK=off", "CGO_ENABLED=0",
	)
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
