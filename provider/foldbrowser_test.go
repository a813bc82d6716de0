//go:build node

package provider_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/web"
)

func init() { browserFolds = foldInChromium }

// foldPage runs two scripts, each to the end of its stream, and posts the text that each has shown.
const foldPage = `<!doctype html><script type="module">
const ended = (source, reply) => new Promise((done) => source.addEventListener("error", () => {
  if (source.readyState === EventSource.CLOSED) done(reply.textContent);
}));
const first = (reply) => { %s; return ended(source, reply); };
const second = (reply) => { %s; return ended(source, reply); };
const texts = await Promise.all([first, second].map((script) => script(document.createElement("p"))));
fetch("/texts", { method: "POST", body: JSON.stringify(texts) });
</script>`

// foldInChromium runs the script of docs/http.md as it is written, and again with every notice to apply.
func foldInChromium(r *rig) []string {
	doc, err := os.ReadFile("../docs/http.md")
	require.NoError(r.t, err)
	_, script, _ := strings.Cut(string(doc), "```js\n")
	script, _, _ = strings.Cut(script, "```")
	require.Contains(r.t, script, "chat-42")
	script = strings.Replace(script, "chat-42", r.queue, 1)

	handler, err := r.streams.Handler(func(*http.Request, streambed.Name, web.Action) error { return nil }, web.Options{})
	require.NoError(r.t, err)
	posted := make(chan []string, 1)
	mux := http.NewServeMux()
	mux.Handle("/streams/", http.StripPrefix("/streams", handler))
	mux.HandleFunc("/{$}", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, foldPage, script, strings.Replace(script, "&superseded=skip", "", 1))
	})
	mux.HandleFunc("/texts", func(_ http.ResponseWriter, req *http.Request) {
		var texts []string
		_ = json.NewDecoder(req.Body).Decode(&texts) // The caller compares them.
		posted <- texts
	})
	server := httptest.NewServer(mux)
	defer server.Close()
	defer handler.Close()

	// Chromium's sandbox cannot start as root. It stays open only while it has a debugger's port.
	browser := exec.CommandContext(r.ctx, cmp.Or(os.Getenv("CHROMIUM"), "chromium"), "--headless", "--no-sandbox", "--remote-debugging-port=0",
		"--disable-gpu", "--disable-background-networking", "--disable-component-update", "--user-data-dir="+r.t.TempDir(), server.URL)
	browser.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	require.NoError(r.t, browser.Start())
	defer func() {
		_ = syscall.Kill(-browser.Process.Pid, syscall.SIGKILL)
		_ = browser.Wait()
	}()
	select {
	case texts := <-posted:
		return texts
	case <-r.ctx.Done():
		require.FailNow(r.t, "the page did not reach the end of its stream")
		return nil
	}
}
