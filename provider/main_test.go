package provider_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/worker"

	"github.com/streambed/streambed/internal/devserver"
)

// A test runs part of itself in a child process by starting this binary again with these set.
const (
	serverVar  = "STREAMBED_TEST_SERVER"
	roleVar    = "STREAMBED_TEST_ROLE"
	noCacheVar = "STREAMBED_TEST_NO_CACHE"
)

var fullSize = flag.Bool("full", false, "run the tests of load at the sizes that the docs report")

// scaled returns the size of a test of load.
func scaled(quick, full int) int {
	if *fullSize {
		return full
	}
	return quick
}

var temporalServer *devserver.Server

var serverSettings = []string{
	"system.enableActivityEagerExecution=true", "activity.enableStandalone=true", "history.enableChasm=true",
	"history.enableWorkflowTaskCompletionPagination=true", "system.transactionSizeLimit=16777216",
	"matching.numTaskqueueReadPartitions=1", "matching.numTaskqueueWritePartitions=1",
	// Tests reuse workflow ids, continue as new and outlive Histories faster than a server lets them by default.
	`history.workflowIdReuseMinimalInterval="0s"`, `system.namespaceMinRetentionLocal="1s"`, `history.retentionTimerJitterDuration="1ms"`,
	`history.archivalProcessorArchiveDelay="1ms"`, "history.transferProcessorEnsureCloseBeforeDelete=false",
}

func TestMain(m *testing.M) {
	// The tests mostly wait for the server, so more run at once than there are cores, unless a flag says otherwise.
	_ = flag.Set("test.parallel", "6")
	if address, namespace, ok := strings.Cut(os.Getenv(serverVar), " "); ok {
		temporalServer = &devserver.Server{Address: address, Namespace: namespace}
		if os.Getenv(noCacheVar) != "" {
			worker.SetStickyWorkflowCacheSize(0)
		}
		os.Exit(m.Run())
	}
	var err error
	temporalServer, err = devserver.Start(context.Background(), os.Stderr, serverSettings...)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	code := m.Run()
	_ = temporalServer.Stop()
	os.Exit(code)
}

// role returns what the parent asked this process to do, or nothing in the parent.
func role() []string {
	return strings.FieldsFunc(os.Getenv(roleVar), func(r rune) bool { return r == '\n' })
}

// child returns a command that runs one test again, in a role.
func child(t *testing.T, test string, role ...string) *exec.Cmd {
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+strings.ReplaceAll(test, "/", "$/^")+"$", "-test.timeout=3m", fmt.Sprint("-full=", *fullSize))
	cmd.Env = append(os.Environ(), serverVar+"="+temporalServer.Address+" "+temporalServer.Namespace, roleVar+"="+strings.Join(role, "\n"))
	return cmd
}

func withoutCache(cmd *exec.Cmd) *exec.Cmd {
	cmd.Env = append(cmd.Env, noCacheVar+"=1")
	return cmd
}

func mustPass(t *testing.T, cmd *exec.Cmd) {
	t.Helper()
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	require.NotContains(t, string(out), "no tests to run")
}

// uncached reports whether the workflow cache, which is the whole process's, is
// off. If not, it runs the test in a process where it is, and the caller returns.
func uncached(t *testing.T) bool {
	if os.Getenv(noCacheVar) != "" {
		return true
	}
	mustPass(t, withoutCache(child(t, t.Name())))
	return false
}
