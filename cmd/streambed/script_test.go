package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
)

// A reach is a way to the store in a directory.
type reach func(t *testing.T, dir string) shell

// bothWays runs a test on a directory, and again through a server.
func bothWays(t *testing.T, test func(*testing.T, reach)) {
	t.Parallel()
	for name, via := range map[string]reach{"dir": inDir, "server": viaServer} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, via)
		})
	}
}

// The scripts in testdata/store each find the store that seed makes.
func TestScriptsOnAStore(t *testing.T) {
	bothWays(t, func(t *testing.T, via reach) {
		runScripts(t, "testdata/store", func() []string { return via(t, newStore(t, seed)).env })
	})
}

func TestScriptsWithNoStore(t *testing.T) {
	t.Parallel()
	runScripts(t, "testdata/none", func() []string { return nil })
}

func runScripts(t *testing.T, dir string, variables func() []string) {
	testscript.Run(t, testscript.Params{
		Dir: dir,
		Setup: func(env *testscript.Env) error {
			env.Setenv("PATH", filepath.Dir(binary)+string(os.PathListSeparator)+env.Getenv("PATH"))
			env.Vars = append(env.Vars, variables()...)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			// streambed ARGS... must succeed, and exits CODE ARGS... must end with that code.
			"streambed": func(ts *testscript.TestScript, _ bool, args []string) { ts.Check(ts.Exec("streambed", args...)) },
			"exits": func(ts *testscript.TestScript, _ bool, args []string) {
				err := ts.Exec("streambed", args[1:]...)
				if exit, ok := errors.AsType[*exec.ExitError](err); !ok || strconv.Itoa(exit.ExitCode()) != args[0] {
					ts.Fatalf("want exit status %s, got %v", args[0], err)
				}
			},
			// capture NAME PATTERN sets a variable to the pattern's group in the last output.
			"capture": func(ts *testscript.TestScript, _ bool, args []string) {
				match := regexp.MustCompile(args[1]).FindStringSubmatch(ts.ReadFile("stdout"))
				if match == nil {
					ts.Fatalf("no match for %s", args[1])
				}
				ts.Setenv(args[0], match[1])
			},
		},
	})
}
