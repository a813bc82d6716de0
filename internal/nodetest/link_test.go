//go:build node

package nodetest

import (
	"crypto/rand"
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/web"
)

// The page and the streams are on two origins, as they are with streambed serve.
func TestLinksInABrowser(t *testing.T) {
	keys, err := web.NewLinkKeys(rand.Text() + rand.Text())
	require.NoError(t, err)
	mux := http.NewServeMux()
	site := httptest.NewServer(mux)
	defer site.Close()
	store, streams := serve(t, "/streams", nil, web.Options{LinkKeys: keys, Origins: []string{site.URL}})
	name := streambed.Name{Owner: streambed.OwnerWorkflow, Namespace: "default", ID: "chat-42", Run: "first"}
	chat, err := store.Create(t.Context(), name, streambed.CreateOptions{})
	require.NoError(t, err)

	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "<!doctype html>") })
	mux.HandleFunc("GET /link", func(w http.ResponseWriter, _ *http.Request) {
		url, err := keys.URL(web.Link{Stream: name, Topics: []string{"tokens"}, Expires: time.Now().Add(6 * time.Second)})
		assert.NoError(t, err)
		_, _ = io.WriteString(w, streams+url)
	})
	mux.HandleFunc("POST /say/{word}", func(_ http.ResponseWriter, r *http.Request) {
		_, err := streambed.NewProducer(store, chat.ID, streambed.ProducerOptions{}).Append(r.Context(),
			streambed.Entry{Topic: "private", Body: []byte(`"hidden"`)}, streambed.Entry{Topic: "tokens", Body: []byte(`"` + r.PathValue("word") + `"`)})
		assert.NoError(t, err)
	})
	require.Equal(t, 2, vitest(t, "link.test.js", "", "SITE_URL="+site.URL))
}
