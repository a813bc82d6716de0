package doctest

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var goBlock = regexp.MustCompile("(?ms)^[ \t]*```go\r?\n(.*?)^[ \t]*```")

func (c *checker) page(name, text string, known names) (blocks int, problems error) {
	c.siblings = nil
	for _, at := range goBlock.FindAllStringSubmatchIndex(text, -1) {
		var err error
		known, err = c.block(name, strings.Count(text[:at[2]], "\n")+1, text[at[2]:at[3]], known)
		blocks, problems = blocks+1, errors.Join(problems, err)
	}
	return blocks, problems
}

func TestCodeInTheDocsCompiles(t *testing.T) {
	c, prelude := newChecker(t)
	pages, err := fs.Glob(os.DirFS(root), "docs/*.md")
	require.NoError(t, err)
	require.NotEmpty(t, pages)
	for _, page := range append(pages, "README.md") {
		text, err := os.ReadFile(path.Join(root, page))
		require.NoError(t, err)
		known, own := prelude, "testdata/"+strings.TrimSuffix(path.Base(page), ".md")+".go"
		if _, err := os.Stat(own); err == nil {
			known = c.prelude(t, own, prelude)
		}
		blocks, err := c.page(page, string(text), known)
		assert.Equal(t, strings.Count(string(text), "```go"), blocks, "a Go block of %s was missed", page)
		if err != nil {
			t.Errorf("%v\n(go doc ./internal/doctest says what a block may take for granted)", err)
		}
	}

	for code, why := range map[string]string{
		`Tokens.Publsh(ctx, "a")`:                        "page.md:3:8: Tokens.Publsh undefined",
		`Tokens.Publish(ctx, 7)`:                         "page.md:3:",
		`Tokens.Publish("a")`:                            "not enough arguments",
		"p, err := Tokens.Producer(ctx)\np.Sned(ctx)":    "page.md:4:3: p.Sned undefined",
		`var Bad = provider.NewTopic[int](7)`:            "cannot use 7",
		`func Bad() { engine.Open("a", web.Options{}) }`: "cannot use web.Options{}",
		"package main\nfunc main() { fmt.Println() }":    "undefined: fmt",
		`for {`: "neither statements",
	} {
		_, err := c.page("page.md", "text\n```go\n"+code+"\n```\n", prelude)
		assert.ErrorContains(t, err, why, "the check passes bad code: %s", code)
	}
}
