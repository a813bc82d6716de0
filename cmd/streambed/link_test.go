package main

import (
	"crypto/rand"
	"encoding/json"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

func newLinkKey() string { return rand.Text() + rand.Text() }

// link returns the path and query of what the command prints.
func (sh shell) link(args ...string) string {
	sh.t.Helper()
	printed := strings.TrimSpace(sh.ok(append([]string{"link", "--base-url", "https://streams.example.com/"}, args...)...))
	path, ok := strings.CutPrefix(printed, "https://streams.example.com")
	require.True(sh.t, ok, printed)
	return path
}

func TestServeTakesTheLinksThatTheCommandMakes(t *testing.T) {
	t.Parallel()
	old, next := newLinkKey(), newLinkKey()
	// As Windows PowerShell saves it.
	saved, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(next + " \r\n\r\n" + old + "\r\n")
	require.NoError(t, err)
	keyFile := fileOf(t, saved)
	s := shell{t, []string{"STREAMBED_WRITE_TOKEN=writer"}}.prepareServer(newStore(t, seed), append(anyPorts, "--link-key-file", keyFile)...).ready()
	signer := shell{t, []string{"STREAMBED_LINK_KEY=" + old}}

	url := signer.link("-w", "chat", "-r", "a2", "-t", "status")
	read := s.get(url).body
	require.Contains(t, read, `"value":"new"`)
	require.NotContains(t, read, "draft")
	require.Contains(t, s.get(signer.link("-w", "invoice", "--namespace", "billing", "--any-run")).body, `"value":"paid"`)
	require.Contains(t, s.get(signer.link("-w", "chat", "-a", "fetch", "-r", "a2")).body, "of the workflow's activity")
	require.Equal(t, http.StatusOK, s.get(shell{t: t}.link("mixed", "--link-key-file", keyFile)).status)
	require.Equal(t, http.StatusUnauthorized, s.get(shell{t, []string{"STREAMBED_LINK_KEY=" + newLinkKey()}}.link("mixed")).status)

	_, token, _ := strings.Cut(signer.link("mixed"), "link=")
	require.Equal(t, http.StatusForbidden, s.get("/v1/workflow/chat?link="+token).status)
	require.Equal(t, http.StatusForbidden, s.do(http.MethodDelete, "/v1/stream/mixed?link="+token, "").status)
	for _, path := range []string{"/v1/streams?link=" + token, "/metrics?link=" + token, "/v1/stream/mixed"} {
		require.Equal(t, http.StatusUnauthorized, s.get(path, "Authorization: Bearer "+token).status, path)
	}
	s.shell().with("STREAMBED_TOKEN="+token).fails(exitDenied, "tail", "mixed")

	var brief struct {
		URL     string
		Expires time.Time
	}
	require.NoError(t, json.Unmarshal([]byte(signer.ok("link", "mixed", "--expires-in", "5s", "--json", "--base-url", "http://"+s.http)), &brief))
	require.Contains(t, s.get(strings.TrimPrefix(brief.URL, "http://")+"&offset=now&live=sse").body, "link-expired")
	require.False(t, time.Now().Before(brief.Expires))

	shown := s.get("/metrics", "Authorization: Bearer writer").body + s.signal(syscall.SIGTERM).exits(exitDone).stderr.String()
	require.NotRegexp(t, "eyJ|"+old+"|"+next, shown)
}

func TestLinksThatAreSetUpWronglyAreRefused(t *testing.T) {
	t.Parallel()
	key := newLinkKey()
	sh := shell{t, []string{"STREAMBED_LINK_KEY=" + key}}
	for why, args := range map[string][]string{
		"give either -r RUN, or --any-run": {"link", "-w", "chat"},
		"name a stream":                    {"link"},
		"--base-url is not a URL":          {"link", "s", "--base-url", "example.com"},
		"a second or more from now":        {"link", "s", "--expires-in", "0s"},
		"topic is empty":                   {"link", "s", "-t", ""},
		"link key 1 is shorter":            {"link", "s", "--link-key-file", fileOf(t, "hush\n")},
		"the link key file is empty":       {"link", "s", "--link-key-file", fileOf(t, "\n")},
		"reading the link key file":        {"link", "s", "--link-key-file", key},
		"links would protect nothing":      {"serve", "--dir", t.TempDir(), "--http", ":0"},
	} {
		complaint := sh.fails(exitUsage, args...)
		require.Contains(t, complaint, why)
		require.NotRegexp(t, "hush|"+key, complaint)
	}
	require.Contains(t, shell{t: t}.fails(exitUsage, "link", "s"), "give the server's key")
}
