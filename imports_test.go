package streambed_test

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheStoreImportsNothingOfTemporal(t *testing.T) {
	imports, err := exec.CommandContext(t.Context(), "go", "list", "-deps", ".", "./protocol", "./segment", "./index", "./engine", "./storetest", "./access", "./remote", "./web", "./channel").CombinedOutput()
	require.NoError(t, err, "%s", imports)
	require.Contains(t, string(imports), "github.com/cockroachdb/pebble")
	require.NotContains(t, string(imports), "go.temporal.io")
}
