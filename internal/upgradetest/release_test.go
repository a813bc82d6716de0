package upgradetest

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/streambed/streambed/internal/devserver"
)

const (
	firstCommit = "16491d2"
	root        = "../.."
	workerDir   = "internal/upgradetest/testdata/worker"
)

// A release is a directory with the programs worker and streambed.
type release string

func (r release) program(name string) string { return filepath.Join(string(r), name) }

var (
	first, current release
	temporal       *devserver.Server
)

func TestMain(m *testing.M) {
	if err := runTests(m); err != nil {
		log.Fatal(err)
	}
}

func runTests(m *testing.M) error {
	work, err := os.MkdirTemp("", "streambed-upgrade-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(work) }()
	first, current = release(filepath.Join(work, "first")), release(filepath.Join(work, "current"))
	tree := filepath.Join(work, "tree")
	if err := checkOutFirst(tree); err != nil {
		return err
	}
	if err := errors.Join(first.build(tree), current.build(root)); err != nil {
		return err
	}
	if temporal, err = devserver.Start(context.Background(), os.Stderr); err != nil {
		return err
	}
	m.Run()
	return temporal.Stop()
}

// checkOutFirst writes the first release's tree, with today's worker program in it.
func checkOutFirst(tree string) error {
	archive, err := output(root, "git", "archive", "--format=zip", firstCommit)
	if err != nil {
		return fmt.Errorf("these tests need a clone that has commit %s: %w", firstCommit, err)
	}
	files, err := zip.NewReader(bytes.NewReader(archive), int64(len(archive)))
	if err != nil {
		return err
	}
	return errors.Join(os.CopyFS(tree, files), os.CopyFS(filepath.Join(tree, workerDir), os.DirFS(filepath.Join(root, workerDir))))
}

func (r release) build(tree string) error {
	// With -trimpath the build cache hits, though the tree is in a new directory each time.
	_, err := output(tree, "go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", string(r)+string(filepath.Separator), "./"+workerDir, "./cmd/streambed")
	return err
}

// output runs a command to its end. An error has all that it printed.
func output(dir, name string, args ...string) ([]byte, error) {
	var stderr bytes.Buffer
	cmd := exec.Command(name, args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	cmd.Env = append(cmd.Environ(), "CGO_ENABLED=0", "GOWORK=off")
	out, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w\n%s%s", cmd, err, out, &stderr)
	}
	return out, nil
}
