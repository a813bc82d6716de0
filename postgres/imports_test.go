package postgres_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOnlyThisPackageLinksPgx(t *testing.T) {
	const module = "github.com/streambed/streambed/"
	out, err := exec.CommandContext(t.Context(), "go", "list", "-f", "{{.ImportPath}} {{.Deps}}", module+"...").CombinedOutput()
	require.NoError(t, err, "%s", out)
	var linking []string
	for line := range strings.Lines(string(out)) {
		name, deps, _ := strings.Cut(strings.TrimPrefix(line, module), " ")
		if strings.Contains(deps, "github.com/jackc/") && name != "internal/pgserver" {
			linking = append(linking, name)
		}
		if name == "postgres" {
			require.NotContains(t, deps, "pebble")
			require.NotContains(t, deps, "go.temporal.io")
		}
	}
	require.Equal(t, []string{"cmd/streambed", "postgres"}, linking)
}
