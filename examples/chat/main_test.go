package main

import (
	"bufio"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

const programEnv = "STREAMBED_CHAT_TEST_PROGRAM"

// TestMain lets the test binary be the program, which saves building it again.
func TestMain(m *testing.M) {
	if os.Getenv(programEnv) != "" {
		main()
		return
	}
	os.Exit(m.Run())
}

// overflowing is more than a pipe holds, so the program waits for the test before it is half way.
var overflowing = strings.Repeat(defaultText, 400)

// A program is one run of the example.
type program struct {
	cmd          *exec.Cmd
	stdout       io.ReadCloser
	lines        *bufio.Reader
	stderr       strings.Builder
	tmp, address string
}

// start runs the example, and returns once it has a server and a workflow.
func start(t *testing.T, args ...string) *program {
	self, err := os.Executable()
	require.NoError(t, err)
	p := &program{cmd: exec.Command(self, args...), tmp: t.TempDir()}
	p.cmd.Env, p.cmd.Stderr = append(os.Environ(), programEnv+"=1", "TMPDIR="+p.tmp), &p.stderr
	p.stdout, err = p.cmd.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, p.cmd.Start())
	t.Cleanup(func() {
		_, _, _ = p.cmd.Process.Signal(syscall.SIGTERM), p.stdout.Close(), p.cmd.Wait()
		t.Log(p.stderr.String())
	})

	p.lines = bufio.NewReader(p.stdout)
	banner, err := p.lines.ReadString('\n')
	require.NoError(t, err)
	p.address = regexp.MustCompile(`[\d.]+:\d+`).FindString(banner)
	require.NotEmpty(t, p.address, banner)
	return p
}

// awaitFirstWord returns once the first attempt has read its text.
func (p *program) awaitFirstWord(t *testing.T) {
	_, err := p.lines.ReadString(defaultText[0])
	require.NoError(t, err)
}

// finish returns the rest of the output and the exit status, having checked that nothing is left behind.
func (p *program) finish(t *testing.T) (string, int) {
	out, _ := io.ReadAll(p.lines) // A test may have closed it.
	// The server and the workers share its standard error, so this waits for them too.
	_ = p.cmd.Wait()
	left, err := os.ReadDir(p.tmp)
	require.NoError(t, err)
	require.Empty(t, left)
	_, err = net.Dial("tcp", p.address)
	require.Error(t, err, "the server still listens")
	return string(out), p.cmd.ProcessState.ExitCode()
}

func fileOf(t *testing.T, content string) string {
	path := filepath.Join(t.TempDir(), "input.txt")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func TestSurvivesTheKill(t *testing.T) {
	for _, c := range []struct{ name, text, words string }{
		{"default", defaultText, "124"},
		{"long file", overflowing, "49600"},
		{"CRLF file", "Ein Bär\r\n\r\n  läuft 🐻\r\n", "4"},
		{"one word", "hello\n", "1"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			var args []string
			if c.name != "default" {
				args = append(args, fileOf(t, c.text))
			}
			out, status := start(t, args...).finish(t)
			require.Zero(t, status)
			require.Regexp(t, `(?s)>> Killed .*>> Superseded.*discard the draft.*accept the reply, at word `+c.words+`\.\n>> OK`, out)
			_, lastDraft, _ := strings.Cut(out[strings.LastIndex(out, ">> Superseded"):], "\n\n")
			require.Equal(t, c.text, regexp.MustCompile(`(?m)^>> .*\n`).ReplaceAllString(lastDraft, ""))
		})
	}
}

func TestEmptyFile(t *testing.T) {
	out, status := start(t, fileOf(t, "")).finish(t)
	require.Zero(t, status)
	require.Contains(t, out, "OK: the reader's 0 bytes match")
}

func TestFailsIfTheRetryGoesWrong(t *testing.T) {
	for message, spoil := range map[string]func(prompt string) error{
		"differ from the input": func(prompt string) error { return os.WriteFile(prompt, []byte("a"+overflowing[1:]), 0o600) },
		"no such file":          os.Remove,
	} {
		t.Run(message, func(t *testing.T) {
			t.Parallel()
			p := start(t, fileOf(t, overflowing))
			p.awaitFirstWord(t)
			prompts, err := filepath.Glob(filepath.Join(p.tmp, "*", "reply.txt"))
			require.NoError(t, err)
			require.Len(t, prompts, 1)
			require.NoError(t, spoil(prompts[0]))

			out, status := p.finish(t)
			require.Equal(t, 1, status)
			require.NotContains(t, out, ">> OK")
			require.Equal(t, message == "no such file", strings.Contains(out, `>> Aborted: the activity's outcome is "failed"`))
			require.Contains(t, p.stderr.String(), message)
		})
	}
}

func TestCleansUpWhenCutShort(t *testing.T) {
	for message, cut := range map[string]func(*program) error{
		"interrupted": func(p *program) error { return p.cmd.Process.Signal(os.Interrupt) },
		"broken pipe": func(p *program) error { return p.stdout.Close() },
	} {
		t.Run(message, func(t *testing.T) {
			p := start(t, fileOf(t, overflowing))
			p.awaitFirstWord(t)
			require.NoError(t, cut(p))
			_, status := p.finish(t)
			require.Equal(t, 1, status)
			require.Contains(t, p.stderr.String(), message)
		})
	}
}
