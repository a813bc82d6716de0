package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// cliWorkloads time whole commands, from the start of the process to its end.
var cliWorkloads = []workload{
	{name: "cli", entrants: atSizes([]string{ours}, 1000, 1_000_000), run: appendAndTail},
	{name: "backup", entrants: atSizes([]string{ours}, 100_000, 10_000_000), prepare: fillForBackup, run: backUpAndRestore},
}

// A commandTimer runs the command line until a command fails.
type commandTimer struct {
	*trial
	binary string
	// scratch is removed when the trial ends.
	scratch string
	err     error
}

func (t *trial) newCommandTimer() *commandTimer {
	c := &commandTimer{trial: t, scratch: filepath.Join(t.Dir, "scratch")}
	t.later(func() error { return os.RemoveAll(c.scratch) })
	binary, err := t.buildCLI()
	c.binary, c.err = binary, errors.Join(err, os.MkdirAll(c.scratch, 0o700))
	return c
}

// run reports how long a command took, if the figure has a name.
func (c *commandTimer) run(figure string, stdin io.Reader, stdout io.Writer, args ...string) {
	if c.err != nil {
		return
	}
	var complaint bytes.Buffer
	cmd := program(c.ctx, c.binary, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = stdin, stdout, &complaint
	took, err := c.timed(cmd.Run)
	if err != nil {
		c.err = fmt.Errorf("streambed %s: %w\n%s", args[0], err, &complaint)
	} else if figure != "" {
		c.reportTime(figure, took)
	}
}

// appendAndTail appends a file of JSON lines, and the same from a pipe, and requires tail to print them again.
func appendAndTail(t *trial) error {
	c := t.newCommandTimer()
	var lines []byte
	for from, i := eventBodies(t).feed(0), 0; i < t.Size; i++ {
		lines = append(append(lines, from.next()...), '\n')
	}
	file, dir := filepath.Join(c.scratch, "events.jsonl"), "--dir="+filepath.Join(c.scratch, "store")
	c.err = errors.Join(c.err, os.WriteFile(file, lines, 0o600))
	c.run("", nil, nil, "init", dir)
	c.run("/append-file", nil, nil, "append", dir, "from-file", file)
	c.run("/append-pipe", bytes.NewReader(lines), nil, "append", dir, "from-pipe")
	c.run("/tail-last", nil, io.Discard, "tail", dir, "from-file")
	c.run("/tail-json", nil, io.Discard, "tail", dir, "from-file", "--all", "--json")
	printed := bytes.NewBuffer(make([]byte, 0, len(lines)+bytes.MinRead))
	for figure, stream := range map[string]string{"/tail-values": "from-file", "": "from-pipe"} {
		printed.Reset()
		c.run(figure, nil, printed, "tail", dir, stream, "--all", "--values")
		if c.err == nil && !bytes.Equal(printed.Bytes(), lines) {
			return fmt.Errorf("tail printed other lines than were appended to %s", stream)
		}
	}
	return c.err
}

const backupStreams = 100

// in returns the trial with its system in a directory below its own.
func (t *trial) in(dir string) *trial {
	inner := &trial{trialSpec: t.trialSpec, ctx: t.ctx}
	inner.Dir = filepath.Join(t.Dir, dir)
	t.later(inner.close)
	return inner
}

func fillForBackup(t *trial) error {
	s, err := t.in("store").open()
	if err != nil {
		return err
	}
	return errors.Join(load(s, eventBodies(t), backupStreams, t.Size/backupStreams, 100), s.settle())
}

// backUpAndRestore copies a stopped store and a served one, restores the second copy, and reads it all.
func backUpAndRestore(t *trial) error {
	c, store := t.newCommandTimer(), filepath.Join(t.Dir, "store")
	c.run("/dir", nil, nil, "backup", "--dir", store, filepath.Join(c.scratch, "stopped"))
	if c.err != nil {
		return c.err
	}
	address, err := t.serveCLI(store, "--grpc")
	if err != nil {
		return err
	}
	backup := filepath.Join(c.scratch, "served")
	c.run("/server", nil, nil, "backup", "--server", address, backup)
	c.run("/restore", nil, nil, "restore", "--dir", filepath.Join(c.scratch, "restored"), backup)
	if c.err != nil {
		return c.err
	}
	restored := t.in(filepath.Join("scratch", "restored"))
	size, sizeErr := restored.diskBytes()
	t.report("/size", float64(size)/(1<<20), mebibytes)
	s, err := restored.open()
	if err := errors.Join(sizeErr, err); err != nil {
		return err
	}
	return check(s, eventBodies(t), backupStreams, func(int) (int, int) { return 0, t.Size / backupStreams })
}
