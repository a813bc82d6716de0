//go:build node

package doctest

import (
	"cmp"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func init() { visit = visitInChromium }

func visitInChromium(t *testing.T, site string, shown <-chan string) {
	// Chromium's sandbox cannot start as root. It stays open only while it has a debugger's port.
	browser := exec.CommandContext(t.Context(), cmp.Or(os.Getenv("CHROMIUM"), "chromium"), "--headless", "--no-sandbox", "--remote-debugging-port=0",
		"--disable-gpu", "--disable-background-networking", "--disable-component-update", "--user-data-dir="+t.TempDir(), site)
	browser.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	require.NoError(t, browser.Start())
	defer func() {
		_ = syscall.Kill(-browser.Process.Pid, syscall.SIGKILL)
		_ = browser.Wait()
	}()
	select {
	case text := <-shown:
		require.Equal(t, "Answer: Rivers run to the sea.", text)
	case <-time.After(90 * time.Second):
		require.FailNow(t, "the page did not reach the end of its stream")
	}
}
