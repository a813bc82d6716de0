package upgradetest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// A store is a kind of store, named as the command's flag is, and its location.
type store struct{ kind, location string }

func newDirectory(t *testing.T) store { return store{"dir", filepath.Join(t.TempDir(), "streams")} }

func (s store) verify(t *testing.T, r release) {
	t.Helper()
	out, err := output("", r.program("streambed"), "verify", "--"+s.kind, s.location)
	require.NoError(t, err)
	require.Contains(t, string(out), "has no damage")
}

// A process ends with its test, which shows the end of its log on a failure.
type process struct {
	*exec.Cmd
	logFile string
}

func newProcess(t *testing.T, program string, args ...string) *process {
	p := &process{exec.Command(program, args...), filepath.Join(t.TempDir(), "log")}
	file, err := os.Create(p.logFile)
	require.NoError(t, err)
	p.Stderr = file
	t.Cleanup(func() {
		p.kill()
		require.NoError(t, file.Close())
		if log := p.log(); t.Failed() {
			t.Logf("%s logged:\n%s", program, log[max(0, len(log)-8000):])
		}
	})
	return p
}

func (p *process) log() string {
	text, _ := os.ReadFile(p.logFile)
	return string(text)
}

func (p *process) kill() {
	if p.Process != nil && p.ProcessState == nil {
		_ = p.Process.Kill()
		_ = p.Wait() // It says that the process was killed.
	}
}

// serve runs streambed serve on a directory, and returns the store that it offers.
func (r release) serve(t *testing.T, dir store, address string) (_ *process, served store) {
	p := newProcess(t, r.program("streambed"), "serve", "--json", "--dir", dir.location, "--grpc", address)
	require.NoError(t, p.Start())
	serving := regexp.MustCompile(`"serving".*?(127\.0\.0\.1:\d+)`)
	require.EventuallyWithT(t, func(t *assert.CollectT) { assert.Regexp(t, serving, p.log()) }, patience, 20*time.Millisecond)
	return p, store{"server", serving.FindStringSubmatch(p.log())[1]}
}

// A worker is a process of the program in testdata.
type worker struct {
	*process
	commands io.WriteCloser
	replies  *json.Decoder
}

// tryWorker starts a worker on the test's task queue, or returns the error that it gave up with.
func (r release) tryWorker(t *testing.T, s store) (*worker, error) {
	p := newProcess(t, r.program("worker"), temporal.Address, temporal.Namespace, t.Name(), s.kind, s.location)
	commands, inErr := p.StdinPipe()
	replies, outErr := p.StdoutPipe()
	require.NoError(t, errors.Join(inErr, outErr, p.Start()))
	w := &worker{p, commands, json.NewDecoder(replies)}
	return w, w.receive(nil)
}

func (r release) worker(t *testing.T, s store) *worker {
	t.Helper()
	w, err := r.tryWorker(t, s)
	require.NoError(t, err)
	return w
}

// do runs a command, and decodes its result into value unless that is nil.
func (w *worker) do(verb, id, arg string, value any) error {
	if _, err := fmt.Fprintln(w.commands, verb, id, arg); err != nil {
		return err
	}
	return w.receive(value)
}

func (w *worker) receive(value any) error {
	reply := struct {
		Value any
		Error string
	}{Value: value}
	if err := w.replies.Decode(&reply); err != nil || reply.Error == "" {
		return err
	}
	return errors.New(reply.Error)
}

func (w *worker) stop(t *testing.T) {
	t.Helper()
	require.NoError(t, w.commands.Close())
	require.NoError(t, w.Wait())
}
