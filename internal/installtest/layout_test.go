package installtest

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// layers has the library's packages as docs/design.md orders them, lowest first.
var layers = [][]string{
	{""},
	{"/segment", "/protocol"},
	{"/index"},
	{"/engine", "/postgres"},
	{"/channel", "/access"},
	{"/remote", "/web"},
	{"/web/chat"},
	{"/web/aisdk", "/web/agui"},
	{"/provider"},
	{"/provider/providertest", "/provider/workflowstreams"},
}

// heavy names the one tree that may bring each large dependency into a program.
var heavy = map[string]string{
	"go.temporal.io/":       "/provider",
	"github.com/jackc/pgx/": "/postgres",
}

func TestTheModuleDoesNotNeedOpenTelemetry(t *testing.T) {
	require.NotContains(t, shell{}.run(t, "go", "list", "-deps", "-test", module+"/..."), "opentelemetry")
	require.NotContains(t, shell{"../..", nil}.run(t, "go", "mod", "edit", "-print"), "opentelemetry")
}

func TestImportsFollowTheLayout(t *testing.T) {
	for level, layer := range layers {
		for _, name := range layer {
			for dep := range strings.FieldsSeq(shell{}.run(t, "go", "list", "-f", `{{join .Deps " "}}`, module+name)) {
				ours, ok := strings.CutPrefix(dep, module)
				if ok && !strings.Contains(ours, "/internal/") {
					require.True(t, slices.Contains(slices.Concat(layers[:level]...), ours), "%s imports %s", module+name, dep)
				}
				for prefix, tree := range heavy {
					require.True(t, !strings.HasPrefix(dep, prefix) || strings.HasPrefix(name, tree), "%s imports %s", module+name, dep)
				}
			}
		}
	}
}
