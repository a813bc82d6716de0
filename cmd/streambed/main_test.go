package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// patience bounds each wait for a process, on a machine that may be loaded.
const patience = time.Minute

// binary is the program, as users build it.
var binary string

func TestMain(m *testing.M) {
	if wiring := strings.Fields(os.Getenv(dyingWorkerVariable)); len(wiring) > 0 {
		runDyingWorker(wiring[0], wiring[1], wiring[2], wiring[3])
	}
	dir, err := os.MkdirTemp("", "streambed-test-")
	var out []byte
	if binary = filepath.Join(dir, "streambed"); err == nil {
		out, err = exec.Command("go", "build", "-o", binary, ".").CombinedOutput()
	}
	code := 1
	if err == nil {
		code = m.Run()
	} else {
		fmt.Fprintf(os.Stderr, "building the program: %v\n%s", err, out)
	}
	_ = os.RemoveAll(dir)
	os.Exit(code)
}

// A shell runs the program with an environment, and nothing of the test's own.
type shell struct {
	t   *testing.T
	env []string
}

func inDir(t *testing.T, dir string) shell { return shell{t, []string{"STREAMBED_DIR=" + dir}} }

func (sh shell) with(env ...string) shell { return shell{sh.t, append(env, sh.env...)} }

// A process is a run of the program. It is killed when the test ends.
type process struct {
	*exec.Cmd
	t              *testing.T
	stdout, stderr transcript
	wait           func() int
}

func (sh shell) prepare(args ...string) *process {
	ctx, cancel := context.WithTimeout(sh.t.Context(), 3*patience)
	sh.t.Cleanup(cancel)
	p := &process{Cmd: exec.CommandContext(ctx, binary, args...), t: sh.t}
	p.Env, p.Stdout, p.Stderr = append([]string{}, sh.env...), &p.stdout, &p.stderr
	return p
}

func (p *process) start() *process {
	require.NoError(p.t, p.Start())
	p.wait = sync.OnceValue(func() int {
		_ = p.Wait() // The exit code tells.
		return p.ProcessState.ExitCode()
	})
	p.t.Cleanup(func() { p.wait() })
	return p
}

// pipe gives the process an input that stays open.
func (p *process) pipe() io.WriteCloser {
	stdin, err := p.StdinPipe()
	require.NoError(p.t, err)
	return stdin
}

func (p *process) exits(want exitCode) *process {
	p.t.Helper()
	require.EqualValues(p.t, want, p.wait(), "%s\n%s", p.Args[1:], &p.stderr)
	return p
}

func (p *process) signal(signal os.Signal) *process {
	require.NoError(p.t, p.Process.Signal(signal))
	return p
}

func (sh shell) start(args ...string) *process { return sh.prepare(args...).start() }

// ok returns the output of a run that succeeds.
func (sh shell) ok(args ...string) string {
	sh.t.Helper()
	return sh.start(args...).exits(exitDone).stdout.String()
}

// fails returns the complaint of a run that fails.
func (sh shell) fails(code exitCode, args ...string) string {
	sh.t.Helper()
	return sh.start(args...).exits(code).stderr.String()
}

// feed runs the program on a pipe.
func (sh shell) feed(input string, args ...string) *process {
	p := sh.prepare(args...)
	p.Stdin = strings.NewReader(input)
	return p.start()
}

// A transcript is what a process has printed so far.
type transcript struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (t *transcript) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.Write(p)
}

func (t *transcript) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.text.String()
}

func (t *transcript) await(test *testing.T, want string) {
	test.Helper()
	require.Eventually(test, func() bool { return strings.Contains(t.String(), want) }, patience, 5*time.Millisecond, "no %q in:\n%s", want, t)
}

func fileOf(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "input")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// numbers returns the lines from to to-1.
func numbers(from, to int) string {
	var lines strings.Builder
	for i := from; i < to; i++ {
		fmt.Fprintln(&lines, i)
	}
	return lines.String()
}
