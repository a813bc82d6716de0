package doctest

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed/internal/devserver"
)

// visit loads the tutorial's page and returns when its stream has ended. The page posts its text to a URL that feeds shown.
var visit = visitWithoutABrowser

func TestProgramsRun(t *testing.T) {
	server, err := devserver.Start(t.Context(), t.Output())
	require.NoError(t, err)
	defer func() { require.NoError(t, server.Stop()) }()
	t.Run("README", func(t *testing.T) { runREADME(t, server) })
	t.Run("tutorial", func(t *testing.T) { runTutorial(t, server) })
}

func runREADME(t *testing.T, server *devserver.Server) {
	block, source := goBlock.FindStringSubmatch(read(t, "README.md"))[1], read(t, "examples/hello/main.go")
	require.Contains(t, source, block)
	require.LessOrEqual(t, strings.Count(block, "\n"), 30)

	// The first attempt fails after it has sent its tokens.
	const failOnce = `package main
import ("context"; "errors"; "go.temporal.io/sdk/activity")
func failOnce(ctx context.Context) error {
	if activity.GetInfo(ctx).Attempt == 1 { return errors.New("failed") }
	return nil
}`
	program := build(t, server, []string{source, failOnce}, "errors.Join(", "errors.Join(failOnce(ctx), ")
	out, err := program.Output()
	require.NoError(t, err)
	require.Equal(t, "Hello\nHello, world\n\nHello\nHello, world\n", logLine.ReplaceAllString(string(out), ""))
}

func runTutorial(t *testing.T, server *devserver.Server) {
	tutorial := read(t, "docs/tutorial.md")
	var files []string
	for _, block := range goBlock.FindAllStringSubmatch(tutorial, -1) {
		files = append(files, block[1])
	}
	shown := make(chan string, 1)
	report := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		text, _ := io.ReadAll(r.Body) // The visitor compares it.
		shown <- string(text)
	}))
	defer report.Close()
	reportAtTheEnd := fmt.Sprintf(`source.onerror = () => source.readyState === EventSource.CLOSED &&
		fetch(%q, { method: "POST", mode: "no-cors", body: document.getElementById("reply").textContent });</script>`, report.URL)

	address := freeAddress(t)
	program := build(t, server, files, "127.0.0.1:8080", address, "</script>", reportAtTheEnd)
	stdout, err := program.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, program.Start())
	defer func() {
		_ = program.Process.Kill()
		_ = program.Wait()
	}()
	require.Eventually(t, func() bool {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", address)
		return err == nil && conn.Close() == nil
	}, time.Minute, 50*time.Millisecond)
	visit(t, "http://"+address, shown)

	printed := ""
	for lines := bufio.NewScanner(stdout); !strings.HasSuffix(printed, "(done)\n") && lines.Scan(); {
		printed += logLine.ReplaceAllString(strings.TrimSpace(lines.Text())+"\n", "")
	}
	require.Contains(t, tutorial, "```text\n"+printed+"```")
	replayWithoutThePlugin(t, server)
}

func visitWithoutABrowser(t *testing.T, site string, _ <-chan string) {
	fetch := func(method, path string) string {
		request, err := http.NewRequestWithContext(t.Context(), method, site+path, nil)
		require.NoError(t, err)
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		defer func() { _ = response.Body.Close() }()
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		return string(body)
	}
	url := regexp.MustCompile(`EventSource\("(.*)" \+ id \+ "(.*)"\)`).FindStringSubmatch(fetch(http.MethodGet, "/"))
	require.NotNil(t, url)
	events := fetch(http.MethodGet, url[1]+fetch(http.MethodPost, "/chats")+url[2])
	require.Regexp(t, `(?s)"Answer: ".*"to ".*"superseded".*"Rivers ".*"sea\."`, events)
}

// replayWithoutThePlugin checks what docs/setup.md says of a workflow that only published.
func replayWithoutThePlugin(t *testing.T, server *devserver.Server) {
	c, err := client.Dial(server.ClientOptions())
	require.NoError(t, err)
	defer c.Close()
	var run workflow.Execution
	require.Eventually(t, func() bool {
		list, err := c.ListWorkflow(t.Context(), &workflowservice.ListWorkflowExecutionsRequest{Query: "TaskQueue = 'chat'"})
		if err == nil && len(list.GetExecutions()) > 0 {
			run.ID = list.GetExecutions()[0].GetExecution().GetWorkflowId()
		}
		return run.ID != ""
	}, time.Minute, 100*time.Millisecond)
	replayer := worker.NewWorkflowReplayer()
	replayer.RegisterWorkflowWithOptions(func(ctx workflow.Context) error {
		return workflow.ExecuteActivity(workflow.WithStartToCloseTimeout(ctx, time.Minute), "Model").Get(ctx, nil)
	}, workflow.RegisterOptions{Name: "Chat"})
	require.NoError(t, replayer.ReplayWorkflowExecution(t.Context(), c.WorkflowService(), nil, server.Namespace, run))
}

// logLine matches what the SDK's default logger prints.
var logLine = regexp.MustCompile(`(?m)^\d{4}/\d\d/\d\d .*\n`)

func read(t *testing.T, path string) string {
	text, err := os.ReadFile(filepath.Join(root, path))
	require.NoError(t, err)
	return string(text)
}

// build compiles files into a program that dials the test's server. Each pair in edits is a text that they must have, and its replacement.
func build(t *testing.T, server *devserver.Server, files []string, edits ...string) *exec.Cmd {
	edits = append(edits, "client.Options{", fmt.Sprintf("client.Options{HostPort: %q, Namespace: %q, ", server.Address, server.Namespace))
	for i := 0; i < len(edits); i += 2 {
		require.Contains(t, strings.Join(files, ""), edits[i])
	}
	dir := t.TempDir()
	binary := filepath.Join(dir, "program.exe")
	compile := exec.CommandContext(t.Context(), "go", "build", "-o", binary)
	compile.Dir = root
	for i, source := range files {
		path := filepath.Join(dir, fmt.Sprintf("file%d.go", i))
		require.NoError(t, os.WriteFile(path, []byte(strings.NewReplacer(edits...).Replace(source)), 0o600))
		compile.Args = append(compile.Args, path)
	}
	out, err := compile.CombinedOutput()
	require.NoError(t, err, "%s", out)

	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	program := exec.CommandContext(ctx, binary)
	program.Dir, program.Stderr = dir, t.Output()
	return program
}

func freeAddress(t *testing.T) string {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, listener.Close())
	return listener.Addr().String()
}
