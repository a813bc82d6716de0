package engine

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
)

func openDir(t *testing.T, dir string) *Store {
	t.Helper()
	store, err := Open(dir, Options{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, store.Close()) })
	return store
}

func TestAnOpenDirectoryIsRefused(t *testing.T) {
	const heldVariable = "STREAMBED_TEST_HELD_DIR"
	if held := os.Getenv(heldVariable); held != "" {
		_, err := Open(held, Options{})
		require.ErrorIs(t, err, ErrLocked)
		return
	}
	self, err := os.Executable()
	require.NoError(t, err)
	parent := t.TempDir()
	t.Chdir(parent)
	dir := filepath.Join(parent, "streams")
	store := openDir(t, dir)
	require.NoError(t, os.Symlink(dir, "link"))
	for _, path := range []string{dir, dir + "/", "streams", "./streams/../streams", "link"} {
		_, err := Open(path, Options{})
		require.ErrorIs(t, err, ErrLocked, path)
	}

	// Last, since on POSIX a careless refusal in this process would have let go of the lock.
	other := exec.CommandContext(t.Context(), self, "-test.v", "-test.run=^"+t.Name()+"$")
	other.Env = append(os.Environ(), heldVariable+"="+dir)
	output, err := other.CombinedOutput()
	require.NoError(t, err, "%s", output)
	require.Contains(t, string(output), "--- PASS")

	require.NoError(t, store.Close())
	require.Equal(t, store.ID(), openDir(t, "link").ID())
}

// tree describes everything under dir.
func tree(t *testing.T, dir string) map[string][3]any {
	files := map[string][3]any{}
	require.NoError(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil {
			files[path] = [3]any{info.Mode(), info.Size(), info.ModTime()}
		}
		return err
	}))
	return files
}

func TestAnUnknownFormatIsRefusedUntouched(t *testing.T) {
	for _, text := range []string{fmt.Sprintf(formatText, formatVersion+1), "streambed format 0\n", "something else", ""} {
		used, bare := t.TempDir(), t.TempDir()
		require.NoError(t, openDir(t, used).Close())
		for _, dir := range []string{used, bare} {
			require.NoError(t, os.WriteFile(filepath.Join(dir, formatFile), []byte(text), 0o600))
			before := tree(t, dir)
			_, err := Open(dir, Options{})
			require.ErrorIs(t, err, ErrFormat)
			require.Equal(t, before, tree(t, dir))
		}
	}
}

func TestOpenNeedsADirectory(t *testing.T) {
	_, err := Open("", Options{})
	require.ErrorIs(t, err, streambed.ErrInvalid)
	file := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(file, nil, 0o600))
	_, err = Open(file, Options{})
	require.ErrorContains(t, err, file)
	require.False(t, errors.Is(err, ErrLocked))
}

func TestNewDirectoriesArePrivate(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no permission bits")
	}
	parent := t.TempDir()
	openDir(t, filepath.Join(parent, "a", "b"))
	for _, dir := range []string{"a", "a/b", "a/b/" + pebbleDir} {
		info, err := os.Stat(filepath.Join(parent, dir))
		require.NoError(t, err)
		require.Zero(t, info.Mode().Perm()&0o077, dir)
	}
}

func TestIdentityGoesWithTheData(t *testing.T) {
	dir, copied := t.TempDir(), t.TempDir()
	store := openDir(t, dir)
	require.NoError(t, store.Close())
	require.NoError(t, os.CopyFS(copied, os.DirFS(dir)))
	require.Equal(t, store.ID(), openDir(t, copied).ID())
	require.NoError(t, os.RemoveAll(filepath.Join(dir, pebbleDir)))
	require.NotEqual(t, store.ID(), openDir(t, dir).ID())
}
