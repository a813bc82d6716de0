package doctest

import (
	"errors"
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const root = "../.."

// names are what a block can use without declaring it.
type names map[string]types.Object

type checker struct {
	files    *token.FileSet
	importer types.Importer
	// siblings are what the whole files of the page have declared so far.
	siblings names
}

func goList(args ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.Command("go", append([]string{"list"}, args...)...)
	cmd.Dir, cmd.Stderr = root, &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%w: %s", err, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}

// newChecker returns the names of the module's packages and of the prelude.
func newChecker(t *testing.T) (*checker, names) {
	c, known := &checker{files: token.NewFileSet()}, names{}
	c.importer = importer.ForCompiler(c.files, "gc", func(path string) (io.ReadCloser, error) {
		export, err := goList("-export", "-f", "{{.Export}}", path)
		if err != nil {
			return nil, err
		}
		return os.Open(export)
	})
	listed, err := goList("-f", `{{if and .GoFiles (ne .Name "main")}}{{.ImportPath}} {{.Dir}}{{end}}`, "./...")
	require.NoError(t, err)
	for line := range strings.Lines(listed) {
		if path, dir, _ := strings.Cut(strings.TrimSpace(line), " "); !strings.Contains(path, "/internal/") {
			pkg, err := c.importer.Import(path)
			require.NoError(t, err)
			known[pkg.Name()] = types.NewPkgName(token.NoPos, nil, pkg.Name(), pkg)
			// go test runs a test again only if something that the test itself looked at has changed.
			_, _ = os.ReadDir(dir)
		}
	}
	return c, c.prelude(t, "testdata/prelude.go", known)
}

func (c *checker) prelude(t *testing.T, path string, known names) names {
	file, err := parser.ParseFile(c.files, path, nil, 0)
	require.NoError(t, err)
	known, problems := c.check(file, known)
	require.Empty(t, slices.DeleteFunc(problems, excused))
	return known
}

// excused is for what a fragment may do and a program may not.
func excused(problem types.Error) bool {
	return problem.Soft && (strings.Contains(problem.Msg, "and not used") || strings.Contains(problem.Msg, "no new variables"))
}

// block checks the code that starts at a line of a page, and returns the names for the next block.
func (c *checker) block(page string, line int, code string, known names) (names, error) {
	parse := func(before, after string) (*ast.File, error) {
		return parser.ParseFile(c.files, "", fmt.Sprintf("%s\n//line %s:%d:1\n%s\n%s", before, page, line, code, after), 0)
	}
	if program, err := parse("", ""); err == nil {
		declared, problems := c.check(program, c.siblings)
		maps.DeleteFunc(declared, func(_ string, object types.Object) bool {
			_, imported := object.(*types.PkgName)
			return imported
		})
		c.siblings = declared
		return known, join(problems)
	}
	file, asDeclarations := parse("package block", "")
	if asDeclarations != nil {
		var err error
		if file, err = parse("package block; func _() error {", "panic(0) }"); err != nil {
			return known, fmt.Errorf("neither statements (%w) nor declarations (%w)", err, asDeclarations)
		}
	}
	known = maps.Clone(known)
	known["ctx"] = known["workflowCtx"]
	_, inWorkflow := c.check(file, known)
	known["ctx"] = known["plainCtx"]
	known, problems := c.check(file, known)
	return known, join(slices.DeleteFunc(problems, func(problem types.Error) bool {
		return excused(problem) || !slices.ContainsFunc(inWorkflow, func(other types.Error) bool {
			return !excused(other) && c.files.Position(other.Pos).Line == c.files.Position(problem.Pos).Line
		})
	}))
}

func join(problems []types.Error) (err error) {
	for _, problem := range problems {
		err = errors.Join(err, problem)
	}
	return err
}

// check returns the known names along with those that the file imports and declares.
func (c *checker) check(file *ast.File, known names) (after names, problems []types.Error) {
	// A first pass finds the file's own names, which hide the known ones.
	own := c.declare(file, nil, func(error) {})
	after = names{}
	maps.Copy(after, known)
	maps.DeleteFunc(after, func(name string, _ types.Object) bool {
		object := own[name]
		return object != nil && !isLocal(object)
	})
	maps.Copy(after, c.declare(file, after, func(err error) {
		if problem, ok := errors.AsType[types.Error](err); ok {
			problems = append(problems, problem)
		}
	}))
	return after, problems
}

func isLocal(object types.Object) bool {
	_, imported := object.(*types.PkgName)
	return !imported && object.Parent() != object.Pkg().Scope()
}

// declare type-checks a file, and returns the names at its top and at the top of its function "_".
func (c *checker) declare(file *ast.File, known names, report func(error)) names {
	pkg := types.NewPackage("block", file.Name.Name)
	for name, object := range known {
		if imported, ok := object.(*types.PkgName); ok {
			pkg.Scope().Insert(types.NewPkgName(token.NoPos, pkg, name, imported.Imported()))
		} else if object.Name() != name {
			pkg.Scope().Insert(types.NewVar(token.NoPos, nil, name, object.Type()))
		} else {
			pkg.Scope().Insert(object)
		}
	}
	info := &types.Info{Scopes: map[ast.Node]*types.Scope{}}
	_ = types.NewChecker(&types.Config{Importer: c.importer, Error: report}, c.files, pkg, info).Files([]*ast.File{file})
	scopes := []*types.Scope{pkg.Scope(), info.Scopes[file]}
	for _, decl := range file.Decls {
		if function, ok := decl.(*ast.FuncDecl); ok && function.Name.Name == "_" {
			scopes = append(scopes, info.Scopes[function.Type])
		}
	}
	declared := names{}
	for _, scope := range scopes {
		for _, name := range scope.Names() {
			declared[name] = scope.Lookup(name)
		}
	}
	return declared
}
