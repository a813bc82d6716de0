package installtest

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed/internal/devserver"
)

func TestInstallOutside(t *testing.T) {
	fromGit, fromZip := release(t)
	sdk := shell{}.run(t, "go", "list", "-m", "-f", "{{.Path}}@{{.Version}}", "go.temporal.io/sdk")

	server, err := devserver.Start(t.Context(), t.Output())
	require.NoError(t, err)
	defer func() { require.NoError(t, server.Stop()) }()
	for _, source := range []struct {
		name string
		env  []string
	}{{"git", fromGit}, {"a module zip", fromZip}} {
		t.Run("from "+source.name, func(t *testing.T) {
			user := newModule(t, source.env)
			user.write(t, "worker")
			user.run(t, "go", "get", module)
			user.run(t, "go", "mod", "tidy")
			app, store := filepath.Join(user.dir, "app.exe"), t.TempDir()
			user.run(t, "go", "build", "-o", app)
			require.NotContains(t, user.run(t, "go", "list", "-deps"), "opentelemetry", "only a program that traces needs it")
			require.Equal(t, "0 hello\n1 world", user.run(t, app, server.Address, server.Namespace, store))

			bin := t.TempDir()
			anywhere := shell{t.TempDir(), slices.Concat(source.env, []string{"GOBIN=" + bin})}
			anywhere.run(t, "go", "install", module+"/cmd/streambed@latest")
			command := filepath.Join(bin, "streambed")
			require.Contains(t, anywhere.run(t, command, "--version"), version)
			require.Regexp(t, `(?s)hello.*world`, anywhere.run(t, command, "tail", "--dir", store, "--namespace", server.Namespace, "--workflow-id", "greeting"))
		})
	}

	// Whether gRPC's imports turn out ambiguous, as genproto.go tells, depends on the order of the steps.
	for _, c := range []struct {
		name string
		// A step is a go command, or the name of the program that the user now writes.
		steps []string
	}{
		{"tidy alone", []string{"worker", "go mod tidy"}},
		{"get the package", []string{"worker", "go get " + module + "/provider"}},
		{"SDK first", []string{"go get " + sdk, "worker", "go get " + module, "go mod tidy"}},
		{"engine by tidy", []string{"engine", "go mod tidy"}},
		{"engine by get", []string{"engine", "go get " + module + "/engine"}},
		{"engine with gRPC", []string{"grpc", "go mod tidy"}},
		{"engine then gRPC", []string{"engine", "go mod tidy", "grpc", "go mod tidy"}},
		{"engine then SDK", []string{"engine", "go mod tidy", "worker", "go mod tidy"}},
	} {
		t.Run(c.name, func(t *testing.T) {
			user := newModule(t, fromGit)
			for _, step := range c.steps {
				if args, ok := strings.CutPrefix(step, "go "); ok {
					user.run(t, "go", strings.Fields(args)...)
				} else {
					user.write(t, step)
				}
			}
			// Listing resolves every import, as a build would, without the cost of compiling.
			packages := user.run(t, "go", "list", "-deps")
			require.Contains(t, packages, module+"/engine")
			require.Equal(t, slices.Contains(c.steps, "worker"), strings.Contains(packages, "go.temporal.io/"), "only the provider may bring in Temporal")
		})
	}
}
