//go:build node

package workflowstreams_test

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
)

// TestWorkflowStreamsClient runs the library's own client, and for the import its own workflow side.
func TestWorkflowStreamsClient(t *testing.T) {
	require.DirExists(t, "testdata/client/node_modules", "run: npm ci --prefix provider/workflowstreams/testdata/client")
	r := newRig(t, host)
	// The client leaves its flush timer running.
	cmd := exec.CommandContext(r.ctx, "node", "--test-force-exit", "--test-reporter=tap", "client.test.js")
	cmd.Dir = "testdata/client"
	cmd.Env = append(cmd.Environ(), "ADDRESS="+temporalServer.Address, "NAMESPACE="+temporalServer.Namespace, "QUEUE="+r.id, "KEY="+sealingKey)
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
	require.Contains(t, string(out), "\n# pass 9\n")

	require.Equal(t, []string{"2=t:c", "3=t:d", "4=t:e", "5=t:f", "6=t:g"}, r.stored(r.id+"-import"), "Streambed's readers see the client's offsets")
}
