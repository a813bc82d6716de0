package devserver

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"

	"github.com/rogpeppe/go-internal/lockedfile"
)

// build returns the server's binary, which it builds once and keeps in the user's cache.
func build(ctx context.Context, progress io.Writer) (string, error) {
	out, err := exec.CommandContext(ctx, "go", "list", "-f", "{{.Dir}}", reflect.TypeFor[Server]().PkgPath()).Output()
	if err != nil {
		return "", fmt.Errorf("finding the server's module; run this in a checkout of streambed, or put temporal on PATH: %w", err)
	}
	source, version := filepath.Join(strings.TrimSpace(string(out)), "server"), sha256.New()
	for _, name := range []string{"go.mod", "main.go", "database.go"} {
		text, err := os.ReadFile(filepath.Join(source, name))
		if err != nil {
			return "", fmt.Errorf("run this in a checkout of streambed, or put temporal on PATH: %w", err)
		}
		version.Write(text)
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "streambed")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	// The tests of several packages may start at once, and the build is too slow to run twice.
	unlock, err := lockedfile.MutexAt(filepath.Join(dir, "build.lock")).Lock()
	if err != nil {
		return "", err
	}
	defer unlock()
	// Windows needs the suffix, and the others do not mind it.
	binary := filepath.Join(dir, fmt.Sprintf("temporal-server-%.6x.exe", version.Sum(nil)))
	if _, err := os.Stat(binary); err == nil {
		return binary, nil
	}
	_, _ = fmt.Fprintln(progress, "No temporal on PATH, so building a Temporal server. This takes about five minutes, once.")
	// A build that is interrupted does not remove its own work directory.
	work, err := os.MkdirTemp("", "streambed-build-")
	if err != nil {
		return "", err
	}
	defer func() { _ = os.RemoveAll(work) }()
	cmd := exec.CommandContext(ctx, "go", "build", "-ldflags=-s -w", "-o", binary+".new", ".")
	cmd.Dir, cmd.Env = source, append(os.Environ(), "CGO_ENABLED=0", "GOWORK=off", "GOTMPDIR="+work)
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building the Temporal server: %w\n%s", err, out)
	}
	return binary, os.Rename(binary+".new", binary)
}
