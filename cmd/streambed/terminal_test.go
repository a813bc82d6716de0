package main

import (
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// A terminal is a process on a pseudo-terminal, with all that it shows in stdout.
type terminal struct {
	*process
	keyboard *os.File
	drained  chan struct{}
}

func (sh shell) onTerminal(args ...string) *terminal {
	term := &terminal{process: sh.prepare(args...), drained: make(chan struct{})}
	keyboard, tty, err := pty.Open()
	require.NoError(sh.t, err)
	term.keyboard, term.Stdin, term.Stdout, term.Stderr = keyboard, tty, tty, tty
	term.start()
	require.NoError(sh.t, tty.Close())
	go func() {
		defer close(term.drained)
		_, _ = io.Copy(&term.stdout, keyboard) // A terminal ends with an error.
		_ = keyboard.Close()
	}()
	return term
}

func (term *terminal) answer(line string) *terminal {
	term.stdout.await(term.t, "[y/N] ")
	_, err := term.keyboard.WriteString(line + "\n")
	require.NoError(term.t, err)
	return term
}

func (term *terminal) screen(code exitCode) string {
	term.t.Helper()
	<-term.drained
	require.EqualValues(term.t, code, term.wait(), "%s\n%s", term.Args[1:], &term.stdout)
	return strings.ReplaceAll(term.stdout.String(), "\r\n", "\n")
}

func TestDestructiveCommandsAsk(t *testing.T) {
	bothWays(t, func(t *testing.T, via reach) {
		sh := via(t, newStore(t, seed))
		require.Contains(t, sh.onTerminal("rm", "mixed").answer("").screen(exitRefused), "nothing was changed")
		sh.onTerminal("truncate", "mixed", "--keep", "0").answer("n").screen(exitRefused)
		asking := sh.onTerminal("rm", "mixed")
		asking.stdout.await(t, "[y/N] ")
		asking.signal(os.Interrupt)
		asking.screen(exitInterrupted)

		require.Contains(t, sh.onTerminal("truncate", "mixed", "--keep", "1").answer("y").screen(exitDone), "This will remove 3 records")
		require.Contains(t, sh.onTerminal("rm", "mixed").answer("Yes").screen(exitDone), `Deleted stream "mixed" with its 1 record.`)
		sh.fails(exitNotFound, "describe", "mixed")
	})
}

func TestProgressIsDrawnAndErased(t *testing.T) {
	t.Parallel()
	fifo := filepath.Join(t.TempDir(), "fifo")
	require.NoError(t, exec.CommandContext(t.Context(), "mkfifo", fifo).Run())
	// Open for reading too, so that this does not wait for the program.
	input, err := os.OpenFile(fifo, os.O_RDWR, 0)
	require.NoError(t, err)
	term := inDir(t, newStore(t, nil)).onTerminal("append", "n", fifo)
	_, err = input.WriteString("1\n2\n")
	require.NoError(t, err)
	term.stdout.await(t, "Appended 2 records (")
	require.NoError(t, input.Close())
	require.Regexp(t, `s\)\r +\rAppended 2 records to stream "n", the last at offset 1\.\n$`, term.screen(exitDone))
}

func TestRecordsAndNamesStayText(t *testing.T) {
	t.Parallel()
	quoted, err := json.Marshal(hostile)
	require.NoError(t, err)
	sh := inDir(t, newStore(t, func(s *seeder) {
		s.create(workflowName("default", hostile, hostile))
		s.commit(hostile, protocol.Effects{Watch: &protocol.Watch{Readers: []protocol.RunReader{{}}}})
		s.put(hostile, 1, values("t\u202e", string(quoted))...)
		s.put(hostile, 2, streambed.Entry{Body: []byte(hostile)}, encoded("json/plain", hostile), encoded(hostile, ""), streambed.Entry{Body: []byte("\x9b2J")})
		s.stage(hostile+"2", 3, protocol.Effects{})
	}))
	for code, commands := range map[exitCode][]string{
		exitDone:     {"ls", "ls --json", "describe -w", "describe --json -w", "tail -w", "tail --json -w"},
		exitFailed:   {"tail --text -w", "tail --values -w", "export"},
		exitUsage:    {"", "tail --after", "tail x"},
		exitNotFound: {"tail", "tail x --dir"},
		exitRefused:  {"rm -w"},
	} {
		for _, command := range commands {
			screen := sh.onTerminal(append(strings.Fields(command), hostile)...).screen(code)
			require.Regexp(t, `(\\u001b|\\x1b)\]0;x`, screen, command)
			require.NotRegexp(t, "[\x00-\x09\x0b-\x1f\x7f-\u009f\u202e\ufffd]", screen, command)
		}
	}

	// Escaping loses nothing: JSON keeps its value, text that is not for a terminal is exact, and a shell reads a name back.
	var record struct{ Value, Producer string }
	require.NoError(t, json.NewDecoder(strings.NewReader(sh.ok("tail", "-w", hostile, "--json"))).Decode(&record))
	require.Equal(t, hostile+hostile, record.Value+record.Producer)
	require.Equal(t, hostile+"\n", sh.ok("tail", "-w", hostile, "--text", "-t", "t\u202e"))
	for _, name := range []string{hostile, "it's $HOME *", "a\\b", "=x", "~", "語"} {
		echoed, err := exec.CommandContext(t.Context(), "bash", "-c", "printf %s "+shellWord(name)).Output()
		require.NoError(t, err)
		require.Equal(t, name, string(echoed))
	}
}
