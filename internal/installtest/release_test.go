package installtest

import (
	"bytes"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	modules "golang.org/x/mod/module"
	"golang.org/x/mod/zip"
)

const version = "v0.1.0"

// fileURL returns the URL of an absolute path.
func fileURL(path string) string {
	return "file:///" + strings.TrimPrefix(filepath.ToSlash(path), "/")
}

// release tags the working tree in a new git repository, and zips it for a proxy in a
// directory. It returns an environment in which the go command gets this module from each.
func release(t *testing.T) (fromGit, fromZip []string) {
	root, err := filepath.Abs("../..")
	require.NoError(t, err)
	repo := filepath.Join(t.TempDir(), "streambed")
	hermetic := []string{"GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1", "GIT_ALLOW_PROTOCOL=file"}
	shell{env: hermetic}.run(t, "git", "init", "--bare", repo)
	tree := shell{root, append(hermetic, "GIT_DIR="+repo, "GIT_WORK_TREE="+root, "GIT_INDEX_FILE="+filepath.Join(repo, "index"))}
	tree.run(t, "git", "add", "--all")
	tree.run(t, "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--message=Release")
	tree.run(t, "git", "tag", version)
	// Reading every file also tells go test to run this again when one changes.
	var files []zip.File
	for name := range strings.Lines(tree.run(t, "git", "ls-files")) {
		files = append(files, treeFile{root, strings.TrimSpace(name)})
	}
	zipped := proxyOf(t, root, files)

	// A module cache of its own keeps the made-up version out of the developer's,
	// which serves as a proxy. With -trimpath the build cache still hits.
	cache, proxy, _ := strings.Cut(tree.run(t, "go", "env", "GOMODCACHE", "GOPROXY"), "\n")
	asProxy := func(cache string) string { return fileURL(filepath.Join(cache, "cache", "download")) }
	gitCache := t.TempDir()
	common := slices.Concat(hermetic, []string{"GOSUMDB=off", "GOFLAGS=-modcacherw -trimpath -buildvcs=false", "GOWORK=off", "CGO_ENABLED=0"})
	fromGit = slices.Concat(common, []string{
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url." + fileURL(repo) + ".insteadOf", "GIT_CONFIG_VALUE_0=https://" + module,
		"GOMODCACHE=" + gitCache, "GOPROXY=" + asProxy(cache) + "," + proxy, "GONOPROXY=" + owner,
	})
	// No real proxy is asked about the made-up version: other modules come from what the install from git fetched.
	fromZip = slices.Concat(common, []string{
		"GOMODCACHE=" + t.TempDir(), "GOPROXY=" + fileURL(zipped) + "," + asProxy(gitCache) + "," + asProxy(cache), "GONOPROXY=none",
	})
	return fromGit, fromZip
}

// proxyOf returns a directory that serves files as this module's one version. The zip is refused
// for what a real proxy would refuse: its size, or a file name that some system cannot hold.
func proxyOf(t *testing.T, root string, files []zip.File) string {
	var archive bytes.Buffer
	require.NoError(t, zip.Create(&archive, modules.Version{Path: module, Version: version}, files))
	mod, err := os.ReadFile(filepath.Join(root, "go.mod"))
	require.NoError(t, err)
	proxy := t.TempDir()
	dir := filepath.Join(proxy, module, "@v")
	require.NoError(t, os.MkdirAll(dir, 0o700))
	for name, data := range map[string][]byte{
		"list": []byte(version), version + ".info": []byte(`{"Version": "` + version + `"}`), version + ".mod": mod, version + ".zip": archive.Bytes(),
	} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
	}
	return proxy
}

type treeFile struct{ root, name string }

func (f treeFile) Path() string                 { return f.name }
func (f treeFile) Lstat() (fs.FileInfo, error)  { return os.Lstat(filepath.Join(f.root, f.name)) }
func (f treeFile) Open() (io.ReadCloser, error) { return os.Open(filepath.Join(f.root, f.name)) }
