//go:build node

package nodetest

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed/internal/devserver"
)

func TestChatPage(t *testing.T) {
	// The server may have to be built, which takes longer than a test in vitest is given.
	server, err := devserver.Start(t.Context(), t.Output())
	require.NoError(t, err)
	require.NoError(t, server.Stop())

	dir := t.TempDir()
	out, err := exec.CommandContext(t.Context(), "go", "build", "-o", filepath.Join(dir, "chat"), "../../examples/chat").CombinedOutput()
	require.NoError(t, err, "%s", out)
	require.Equal(t, 1, vitest(t, "chat.test.js", "", "CHAT_DIR="+dir))
}
