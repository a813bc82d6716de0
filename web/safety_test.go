package web

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

func TestNewRefusesAWrongSetUp(t *testing.T) {
	store, anyone := newRig(t, Options{}).store, func(*http.Request, streambed.Name, Action) error { return nil }
	_, err := New(store, nil, Options{})
	require.ErrorIs(t, err, streambed.ErrInvalid)
	for _, options := range []Options{{LongPollTimeout: -1}, {MaxBodyBytes: 1 << 30}, {Origins: []string{"example.com"}}, {Origins: []string{"https://example.com/"}}} {
		_, err := New(store, anyone, options)
		require.ErrorIs(t, err, streambed.ErrInvalid, "%+v", options)
	}
}

func TestEveryRequestIsAuthorizedBeforeTheStoreIsAsked(t *testing.T) {
	r := newRig(t, Options{Console: true, Namespace: "prod"})
	r.ok(r.store.Close())
	asked := make(chan string, 1)
	for refusal, status := range map[error]int{ErrUnauthorized: 401, fmt.Errorf("%w: read-only", ErrForbidden): 403, errors.New("secret"): 403} {
		r.authorize.Store(new(Authorizer(func(_ *http.Request, name streambed.Name, action Action) error {
			asked <- fmt.Sprint(action, " ", action.Writes(), " ", name)
			return refusal
		})))
		for request, want := range map[string]string{
			"PUT /v1/stream/a%2Fb":                        `create true "a/b"`,
			"POST /v1/stream/a/b?namespace=x":             `append true "a/b"`,
			"DELETE /v1/stream/a":                         `delete true "a"`,
			"HEAD /v1/stream/a":                           `read false "a"`,
			"GET /v1/stream/a?offset=-1&live=sse":         `read false "a"`,
			"GET /v1/workflow/w":                          `read false workflow "w" in namespace "prod"`,
			"GET /v1/workflow/w?activity=x&namespace=dev": `read false activity "x" of workflow "w" in namespace "dev"`,
			"GET /v1/activity/x?run=r":                    `read false activity "x" (run "r") in namespace "prod"`,
			"GET /v1/streams":                             `list false ""`,
		} {
			got := r.do(status, request, "")
			require.Equal(t, want, <-asked)
			require.NotContains(t, got.body, "secret")
			require.Equal(t, status == 401, got.Get("WWW-Authenticate") != "")
		}
	}
	require.Contains(t, r.do(200, "GET /", "").body, "<title>Streambed")
	require.Empty(t, r.log.String())
}

func TestOtherOriginsAreKeptOutUnlessNamed(t *testing.T) {
	const app, other, crossSite, preflight = "https://app.example", "https://other.example", "Sec-Fetch-Site: cross-site", "Access-Control-Request-Method: PUT"
	for _, c := range []struct {
		origins               []string
		from, shared, cookies string
		post, options         int
	}{
		{nil, app, "", "", 403, 405},
		{[]string{app}, other, "", "", 403, 204},
		{[]string{app}, app, app, "true", 204, 204},
		{[]string{"*"}, other, "*", "", 204, 204},
	} {
		r, origin := newRig(t, Options{Origins: c.origins}), "Origin: "+c.from
		r.do(201, "PUT /v1/stream/s", "", asPlain, "Origin: "+r.server.URL)
		r.do(c.post, "POST /v1/stream/s", "x", asPlain, origin, crossSite)
		r.do(c.post, "POST /v1/stream/s", "x", asPlain, origin)
		for _, got := range []reply{r.do(200, "GET /v1/stream/s", "", origin, crossSite), r.do(c.options, "OPTIONS /v1/stream/s", "", origin, crossSite, preflight)} {
			require.Equal(t, c.shared, got.Get("Access-Control-Allow-Origin"))
			require.Equal(t, c.cookies, got.Get("Access-Control-Allow-Credentials"))
		}
	}
}

func TestContentIsNeitherRunNorCached(t *testing.T) {
	r := newRig(t, Options{})
	r.do(201, "PUT /v1/stream/s", "<script>1</script>", "Content-Type: text/html", closes)
	for _, got := range []reply{r.do(200, "GET /v1/stream/s", ""), r.do(200, "GET /v1/stream/s?offset=-1&live=sse", ""), r.do(404, "GET /v1/stream/<b>", "")} {
		require.Equal(t, "nosniff", got.Get("X-Content-Type-Options"))
		require.Regexp(t, "^sandbox; default-src 'none'", got.Get("Content-Security-Policy"))
		require.Contains(t, got.Get("Cache-Control"), "no-store")
	}
	r.do(403, "GET /v1/stream/s", "", "Sec-Fetch-Dest: script")
}

type sickStore struct{ protocol.Store }

func (sickStore) Write(context.Context, streambed.WriteRequest) (streambed.WriteResult, error) {
	return streambed.WriteResult{}, errors.New("the disk /private/disk has failed")
}

func TestAFailureIsLoggedWithNoBodyOrToken(t *testing.T) {
	r := newRig(t, Options{}, func(h *Handler) { h.store = sickStore{h.store} })
	r.do(201, "PUT /v1/stream/s", "", asPlain)
	require.NotContains(t, r.do(500, "POST /v1/stream/s?token=secret", "secret", asPlain, "Authorization: Bearer secret").body, "/private")
	require.Contains(t, r.log.String(), `path=/v1/stream/s error="the disk /private/disk has failed"`)
	require.NotContains(t, r.log.String(), "secret")
}
