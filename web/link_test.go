package web

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
)

func newKey() string { return rand.Text() + rand.Text() }

func keysOf(t *testing.T, keys ...string) *LinkKeys {
	k, err := NewLinkKeys(keys...)
	require.NoError(t, err)
	return k
}

func inAnHour() time.Time { return time.Now().Add(time.Hour) }

// newLinkRig returns a rig that only links can read.
func newLinkRig(t *testing.T, keys ...string) *rig {
	r := newRig(t, Options{LinkKeys: keysOf(t, keys...), Console: true, LongPollTimeout: time.Hour}, func(h *Handler) { h.heartbeat = time.Hour })
	r.authorize.Store(new(Authorizer(onlyLinks)))
	return r
}

// sign returns a link's URL, and its parameter for use in another.
func (r *rig) sign(link Link) (url, parameter string) {
	r.t.Helper()
	url, err := r.options.LinkKeys.URL(link)
	r.ok(err)
	_, token, _ := strings.Cut(url, "link=")
	return url, "link=" + token
}

func TestALinkOpensNothingElse(t *testing.T) {
	t.Parallel()
	r := newLinkRig(t, newKey())
	own := workflow("chat/1?", "first")
	r.put(r.create(own), 1, "tokens:a private:x status:b private:y")
	r.put(r.create(workflow(own.ID, "later")), 1, "tokens:theirs")
	url, link := r.sign(Link{Stream: own, Topics: []string{"tokens", "status"}, Expires: inAnHour()})

	require.Equal(t, []string{"a", "b"}, r.values(r.do(200, "GET "+url, "").body), "the id has been reused since")
	require.Equal(t, []string{"a"}, r.values(r.do(200, "GET "+url+"&topic=tokens&view=records", "").body))
	require.Equal(t, []string{"b"}, r.values(r.do(200, "GET "+url+"&last=1", "").body))
	require.Equal(t, []string{"a", "b"}, r.values(r.listen(url+"&offset=-1").until("data").data))
	require.Equal(t, "no-referrer", r.do(200, "HEAD "+url, "").Get("Referrer-Policy"))

	const path = "/v1/workflow/chat%2F1%3F"
	for _, request := range []string{
		"GET " + path + "?run=first&topic=private&", "GET " + path + "?run=first&topic=tokens&topic=private&", "GET " + path + "?run=first&topic=&",
		"GET " + path + "?", "HEAD " + path + "?", "GET " + path + "?run=later&", "GET " + path + "?run=later&run=first&", "GET " + path + "?run=first&reuse=follow&",
		"GET " + path + "?run=first&activity=a&", "GET " + path + "?run=first&namespace=other&", "GET " + path + "x?run=first&",
		"GET /v1/activity/chat%2F1%3F?run=first&", "GET /v1/stream/chat%2F1%3F?",
	} {
		r.do(403, request+link, "")
	}
	r.do(401, "GET /v1/streams?"+link, "")
	r.do(401, "GET "+path+"?run=first", "")

	url, _ = r.sign(Link{Stream: workflow(own.ID, ""), AnyRun: true, Expires: inAnHour()})
	require.Equal(t, []string{"theirs"}, r.values(r.do(200, "GET "+url, "").body))
	require.Len(t, r.values(r.do(200, "GET "+url+"&run=first", "").body), 4)
	r.do(403, "GET "+url+"&activity=a", "")

	r.put(r.create(streambed.Name{ID: "a/b"}), 1, "output:c")
	url, _ = r.sign(Link{Stream: streambed.Name{ID: "a/b"}, Expires: inAnHour()})
	r.authorize.Store(nil)
	for _, method := range []string{"PUT ", "POST ", "DELETE "} {
		require.Contains(t, r.do(403, method+url, `"d"`, asJSON).body, "may only read")
	}
	require.Equal(t, []string{"c"}, r.values(r.do(200, "GET "+url, "").body))
}

func TestAnExpiredLinkEndsTheReadsUnderWay(t *testing.T) {
	t.Parallel()
	r := newLinkRig(t, newKey())
	r.put(r.create(workflow("open", "run")), 1, "tokens:a")
	expires := time.Now().Add(5 * time.Second).Truncate(time.Second)
	var sources []*source
	var polls []func() reply
	for _, id := range []string{"open", "to-come"} {
		url, _ := r.sign(Link{Stream: workflow(id, ""), AnyRun: true, Expires: expires})
		sources = append(sources, r.listen(url+"&offset=-1"))
		polls = append(polls, r.later(401, "GET "+url+"&offset=now&live=long-poll"))
		defer r.do(401, "GET "+url+"&offset=-1&live=sse", "")
	}
	// The heartbeat and the long poll's timeout are an hour, so only the expiry can end these.
	for i, source := range sources {
		require.Contains(t, source.until("error").data, `"error":"link-expired"`)
		require.False(t, time.Now().Before(expires))
		require.Zero(t, source.next())
		require.Contains(t, polls[i]().body, `"error":"link-expired"`)
	}
	require.Empty(t, r.log.String())
}

func TestLinkKeysRotate(t *testing.T) {
	t.Parallel()
	old, next := newKey(), newKey()
	link := Link{Stream: streambed.Name{ID: "s"}, Expires: inAnHour()}
	before, err := keysOf(t, old, next).Sign(link)
	require.NoError(t, err)
	after, err := keysOf(t, next+"\n", old).Sign(link)
	require.NoError(t, err)
	for _, c := range []struct {
		keys          []string
		before, after error
	}{{[]string{old}, nil, ErrUnauthorized}, {[]string{old, next}, nil, nil}, {[]string{next, old}, nil, nil}, {[]string{next}, ErrUnauthorized, nil}} {
		_, err := keysOf(t, c.keys...).Check(before, link.Stream)
		require.ErrorIs(t, err, c.before)
		_, err = keysOf(t, c.keys...).Check(after, link.Stream)
		require.ErrorIs(t, err, c.after)
	}
}

func TestWeakKeysAndLooseLinksAreRefused(t *testing.T) {
	t.Parallel()
	key := newKey()
	for weak, why := range map[string]string{
		key[:31]: "shorter", strings.Repeat("secret", 8): "not random", `"` + key + `"`: "character", "KEY=" + key: "character", key + " # new": "character",
	} {
		_, err := NewLinkKeys(newKey(), weak)
		require.ErrorIs(t, err, streambed.ErrInvalid)
		require.ErrorContains(t, err, "link key 2")
		require.ErrorContains(t, err, why)
		require.NotContains(t, err.Error(), weak)
	}
	_, err := NewLinkKeys()
	require.ErrorIs(t, err, streambed.ErrInvalid)

	many := make([]string, maxTopics)
	for i := range many {
		many[i] = fmt.Sprintf("%032d", i)
	}
	for why, link := range map[string]Link{
		"either a Run or AnyRun":    {Stream: workflow("w", ""), Expires: inAnHour()},
		"needs either a Run":        {Stream: workflow("w", "run"), AnyRun: true, Expires: inAnHour()},
		"needs its Namespace":       {Stream: streambed.Name{Owner: streambed.OwnerWorkflow, ID: "w", Run: "run"}, Expires: inAnHour()},
		"list of topics is empty":   {Stream: workflow("w", "run"), Topics: []string{}, Expires: inAnHour()},
		"topic is empty":            {Stream: workflow("w", "run"), Topics: []string{""}, Expires: inAnHour()},
		"bytes in a link":           {Stream: workflow("w", "run"), Topics: many, Expires: inAnHour()},
		"needs a time to expire at": {Stream: workflow("w", "run")},
		"ID is empty":               {Expires: inAnHour()},
	} {
		_, err := keysOf(t, key).URL(link)
		require.ErrorContains(t, err, why)
	}
}

func TestOnlyATokenInTheDocumentedFormIsALink(t *testing.T) {
	t.Parallel()
	key := newKey()
	r := newLinkRig(t, key)
	r.put(r.create(workflow("w", "run")), 1, "tokens:a private:x")
	token := func(method jwt.SigningMethod, key any, changes string) string {
		claims := jwt.MapClaims{"exp": inAnHour().Unix()}
		r.ok(json.Unmarshal([]byte(`{"aud": "streambed:read", "topics": ["tokens"], "stream": {"owner": "workflow", "namespace": "default", "id": "w", "run": "run"}}`), &claims))
		r.ok(json.Unmarshal([]byte(changes), &claims))
		signed, err := jwt.NewWithClaims(method, claims).SignedString(key)
		r.ok(err)
		return signed
	}
	const get = "GET /v1/workflow/w?run=run&link="
	good := token(linkMethod, []byte(key), `{}`)
	require.Equal(t, []string{"a"}, r.values(r.do(200, get+good, "").body))

	wider := token(linkMethod, []byte(key), `{"topics": null}`)
	for _, bad := range []string{
		"", good[:len(good)-1], good + strings.Repeat("A", maxTokenBytes),
		wider[:strings.LastIndex(wider, ".")] + good[strings.LastIndex(good, "."):],
		token(jwt.SigningMethodNone, jwt.UnsafeAllowNoneSignatureType, `{}`),
		token(jwt.SigningMethodHS512, []byte(key), `{}`),
		token(linkMethod, []byte(newKey()), `{}`),
		token(linkMethod, []byte(key), `{"exp": null}`),
		token(linkMethod, []byte(key), `{"exp": 1}`),
		token(linkMethod, []byte(key), `{"aud": "sessions"}`),
		token(linkMethod, []byte(key), `{"topics": []}`),
		token(linkMethod, []byte(key), `{"stream": null}`),
	} {
		require.NotContains(t, r.do(401, get+bad, "").body, "eyJ", "an error shows part of a token")
	}
}

func TestALinkIsNotLogged(t *testing.T) {
	t.Parallel()
	r := newLinkRig(t, newKey())
	r.create(workflow("w", "run"))
	url, _ := r.sign(Link{Stream: workflow("w", "run"), Expires: inAnHour()})
	// This writer cannot flush, which is a failure of the server's.
	response := httptest.NewRecorder()
	r.handler.ServeHTTP(struct{ http.ResponseWriter }{response}, httptest.NewRequestWithContext(r.ctx, "GET", url+"&offset=-1&live=sse", nil))
	require.Contains(t, r.log.String(), "/v1/workflow/w")
	require.NotContains(t, r.log.String()+response.Body.String(), "eyJ")
}

func TestCheckIsForAHandlerOfOnesOwn(t *testing.T) {
	t.Parallel()
	keys := keysOf(t, newKey())
	link := Link{Stream: workflow("w", ""), AnyRun: true, Topics: []string{"a", "b"}, Expires: inAnHour().Truncate(time.Second)}
	token, err := keys.Sign(link)
	require.NoError(t, err)
	checked, err := keys.Check(token, workflow("w", "any"), "a")
	require.NoError(t, err)
	require.True(t, link.Expires.Equal(checked.Expires))
	for _, topics := range [][]string{nil, {"c"}, {"a", "c"}} {
		_, err = keys.Check(token, link.Stream, topics...)
		require.ErrorIs(t, err, ErrForbidden)
	}
	_, err = keys.Check(token, workflow("x", ""), "a")
	require.ErrorIs(t, err, ErrForbidden)

	handler, err := New(newRig(t, Options{}).store, nil, Options{LinkKeys: keys})
	require.NoError(t, err)
	defer handler.Close()
	for query, status := range map[string]int{"": 401, "&link=" + token: 200} {
		response := httptest.NewRecorder()
		handler.ServeHTTP(response, httptest.NewRequest("GET", "/v1/workflow/w?offset=-1"+query, nil))
		require.Equal(t, status, response.Code)
	}
}
