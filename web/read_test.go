package web

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

func encoded(encoding, body string) streambed.Entry {
	return streambed.Entry{Topic: "t", Metadata: streambed.NewMetadata(map[string][]byte{"encoding": []byte(encoding)}), Body: []byte(body)}
}

func TestRecordsShowWhatTheyAre(t *testing.T) {
	r := newRig(t, Options{})
	id := r.create(workflow("w", "r"))
	r.putEntries(id, 1, encoded("json/plain", "{\n\"a\": 1}"), streambed.Entry{Topic: "other"})
	r.putEntries(id, 2, encoded("binary/null", ""), encoded("binary/plain", "12"), encoded("binary/encrypted", "\xff"),
		encoded("json/plain", "{oops"), streambed.Entry{Topic: "t", Kind: streambed.Finish})
	r.ok(r.store.Resolve(r.ctx, id, []protocol.Verdict{{Producer: "p", Outcome: streambed.Canceled}}))
	r.ok(r.store.CloseStream(r.ctx, id, streambed.Terminated))

	got := r.do(200, "GET /v1/workflow/w?topic=t", "")
	require.Equal(t, "terminated", got.Get(headerOutcome))
	require.JSONEq(t, `[
		{"offset": 0, "topic": "t", "kind": "data", "producer": "p", "attempt": 1, "sequence": 0, "value": {"a": 1}},
		{"offset": 2, "topic": "", "kind": "superseded", "producer": "p", "attempt": 2, "from": 0},
		{"offset": 2, "topic": "t", "kind": "data", "producer": "p", "attempt": 2, "sequence": 0, "value": null},
		{"offset": 3, "topic": "t", "kind": "data", "producer": "p", "attempt": 2, "sequence": 1, "text": "12", "encoding": "binary/plain"},
		{"offset": 4, "topic": "t", "kind": "data", "producer": "p", "attempt": 2, "sequence": 2, "base64": "/w==", "encoding": "binary/encrypted"},
		{"offset": 5, "topic": "t", "kind": "data", "producer": "p", "attempt": 2, "sequence": 3, "text": "{oops", "encoding": "json/plain"},
		{"offset": 6, "topic": "t", "kind": "finish", "producer": "p", "attempt": 2, "sequence": 4},
		{"offset": 7, "topic": "", "kind": "aborted", "producer": "p", "attempt": 2, "outcome": "canceled"}
	]`, regexp.MustCompile(`,"time":"[\d-]{10}T[\d:.]{12}Z"|,"cursor":"[\w-]+"`).ReplaceAllString(got.body, ""))
}

func TestAReadResumesAfterAnyRecordsCursor(t *testing.T) {
	r := newRig(t, Options{})
	id := r.create(workflow("w", "r"))
	r.put(id, 1, "t:a t:b")
	r.put(id, 2, "t:c")
	all := r.do(200, "GET /v1/workflow/w", "").body
	var records []struct{ Cursor streambed.Cursor }
	r.ok(json.Unmarshal([]byte(all), &records))
	require.Len(t, records, 4)
	for i, record := range records[:3] {
		require.Equal(t, r.values(all)[i+1:], r.values(r.do(200, "GET /v1/workflow/w?offset="+record.Cursor.String(), "").body))
	}
	r.do(400, "GET /v1/workflow/w?offset=", "")
}

func TestLastCountsBackUnlessTheReadResumes(t *testing.T) {
	r := newRig(t, Options{})
	id := r.create(workflow("w", "r"))
	start := r.do(200, "HEAD /v1/workflow/w", "").next()
	r.put(id, 1, "t:a t:b")
	for query, want := range map[string][]string{"": {"b"}, "offset=-1": {"b"}, "offset=now": {"b"}, "offset=" + start: {"a", "b"}} {
		require.Equal(t, want, r.values(r.do(200, "GET /v1/workflow/w?last=1&"+query, "").body), query)
	}
}

func TestAJSONStreamStaysJSONWhoeverWritesIt(t *testing.T) {
	r := newRig(t, Options{})
	r.do(201, "PUT /v1/stream/s", `"a"`, asJSON)
	r.putEntries(r.create(streambed.Name{ID: "s"}), 1, encoded("", "1],[2"), streambed.Entry{Kind: streambed.Finish}, encoded("", "[\n3]"))
	require.Regexp(t, `^\["a",\{"offset":1,.*"text":"1\],\[2"\},\[3\]\]$`, r.do(200, "GET /v1/stream/s", "").body)
	require.Contains(t, r.do(200, "GET /v1/stream/s?view=records&offset=now&last=2", "").body, `[{"offset":2,"topic":"output","kind":"finish"`)
}

func TestTheStoreAloneFindsOwnedStreams(t *testing.T) {
	r := newRig(t, Options{})
	add := func(name streambed.Name, value string) streambed.StreamID {
		time.Sleep(2 * time.Millisecond) // Times are in milliseconds.
		id := r.create(name)
		r.put(id, 1, "t:"+value)
		return id
	}
	old := add(workflow("w/1", "z"), "old")
	for _, task := range []streambed.Task{{ID: "1", Run: "z", Started: 3}, {ID: "2", Run: "second", Started: 3}} {
		r.ok(r.store.Stage(r.ctx, old, task, protocol.Effects{EndsRun: true}))
		_, err := r.store.Promote(r.ctx, old, task)
		r.ok(err)
	}
	add(workflow("w/1", "a"), "new")
	add(workflow("w/10", "a"), "longer")
	add(workflow("early", ""), "early")
	add(streambed.Name{Owner: streambed.OwnerWorkflow, Namespace: "other", ID: "w/1", Run: "a"}, "other")
	add(streambed.Name{Owner: streambed.OwnerWorkflowActivity, Namespace: "default", ID: "w/1", Activity: "x", Run: "a"}, "x")
	add(streambed.Name{Owner: streambed.OwnerWorkflowActivity, Namespace: "default", ID: "w/1", Activity: "y", Run: "a"}, "y")
	add(streambed.Name{Owner: streambed.OwnerActivity, Namespace: "default", ID: "w/1", Run: "a"}, "alone")
	for path, want := range map[string]string{
		"workflow/w/1": "new", "workflow/w%2F1?run=z": "old", "workflow/w/1?run=second": "old", "workflow/early": "early",
		"workflow/w/1?namespace=other": "other", "workflow/w/1?activity=x": "x", "activity/w/1": "alone",
	} {
		require.Equal(t, []string{want}, r.values(r.do(200, "GET /v1/"+path, "").body), path)
	}
	for _, path := range []string{"workflow/w", "workflow/w/1?run=none", "workflow/w/1?activity=z", "stream/w/1"} {
		r.do(404, "GET /v1/"+path, "")
	}
}

func TestALiveReadWaitsForAWorkflowAndLeavesNothing(t *testing.T) {
	r := newRig(t, Options{LongPollTimeout: patience})
	wait := r.later(200, "GET /v1/workflow/w?offset=now&live=long-poll")
	r.eventually("it has looked once", func() bool { return r.store.lists.Load() > 1 })
	r.put(r.create(workflow("w", "r")), 1, "t:first")
	require.Equal(t, []string{"first"}, r.values(wait().body))

	r = newRig(t, Options{LongPollTimeout: 50 * time.Millisecond})
	early := r.do(200, "GET /v1/workflow/w?offset=now", "")
	require.Equal(t, []string{"[]", "true"}, []string{early.body, early.Get(headerUpToDate)})
	require.Equal(t, early.next(), r.do(204, "GET /v1/workflow/w?live=long-poll&offset="+early.next(), "").next())
	for _, request := range []string{"GET /v1/workflow/w", "HEAD /v1/workflow/w", "GET /v1/workflow/w?offset=-1&run=r", "GET /v1/stream/s?offset=-1"} {
		r.do(404, request, "")
	}
	r.do(400, "GET /v1/workflow/w?offset=-1&live=sse&topic=%00", "")
	waiting := r.listen("/v1/workflow/w?offset=now")
	require.Equal(t, early.next(), waiting.until("control").id, "the response begins before the stream exists")
	streams, err := r.store.List(r.ctx, streambed.ListRequest{})
	r.ok(err)
	require.Empty(t, streams)

	r.put(r.create(workflow("w", "r")), 1, "t:a t:b")
	require.Equal(t, []string{"a", "b"}, r.values(waiting.until("data").data))
	late := r.do(200, "GET /v1/workflow/w?last=1&offset="+early.next(), "")
	require.Equal(t, []string{"a", "b"}, r.values(late.body))
	require.Less(t, early.next(), late.next())
	again := r.listen("/v1/workflow/w?offset=now&last=1", "Last-Event-ID: "+early.next())
	require.Equal(t, []string{"a", "b"}, r.values(again.until("data").data))
}

func TestATruncatedOffsetIsGoneAndNamesTheBase(t *testing.T) {
	r := newRig(t, Options{})
	id := r.create(workflow("w", "r"))
	start := r.do(200, "HEAD /v1/workflow/w", "").next()
	r.put(id, 1, "t:a t:b t:c")
	r.ok(r.store.Truncate(r.ctx, id, 2))
	for _, live := range []string{"", "long-poll", "sse"} {
		var p problem
		r.ok(json.Unmarshal([]byte(r.do(410, "GET /v1/workflow/w?offset="+start+"&live="+live, "").body), &p))
		require.Equal(t, "truncated", p.Code)
		require.EqualValues(t, 2, p.Base)
		require.Equal(t, []string{"c"}, r.values(r.do(200, "GET /v1/workflow/w?offset="+p.BaseOffset, "").body))
	}
	require.Equal(t, []string{"c"}, r.values(r.do(200, "GET /v1/workflow/w?offset=-1", "").body))
}

func TestAnOffsetIsOnlyGoodInItsOwnStream(t *testing.T) {
	r := newRig(t, Options{})
	old := r.do(201, "PUT /v1/stream/s", "a", asPlain).next()
	r.do(204, "DELETE /v1/stream/s", "")
	own := r.do(201, "PUT /v1/stream/s", "b", asPlain).next()
	for _, live := range []string{"", "long-poll", "sse"} {
		require.Contains(t, r.do(410, "GET /v1/stream/s?offset="+old+"&live="+live, "").body, "foreign-offset")
	}
	r.do(410, "GET /v1/stream/s?offset=-1&live=sse", "", "Last-Event-ID: "+old+endMark)
	for _, offset := range []string{"1", own[1:], own + "A", own[:len(own)-1], "-" + own[1:], formatOffset(streambed.Cursor{})} {
		r.do(400, "GET /v1/stream/s?offset="+url.QueryEscape(offset), "")
	}
}

func TestOffsetsSortAsTheirCursorsDo(t *testing.T) {
	id := streambed.StreamID{0xff, 0xff}
	var offsets []string
	for _, c := range []streambed.Cursor{{}, {Offset: 9}, {Offset: 9, Notices: 9}, {Offset: 9, Notices: 10}, {Offset: 10}, {Offset: 1 << 50}} {
		c.Stream = id
		start, err := parseOffset(formatOffset(c))
		require.NoError(t, err)
		require.Equal(t, c, start.Cursor)
		offsets = append(offsets, formatOffset(c))
	}
	require.True(t, slices.IsSorted(offsets))
}

func TestCommonMistakesAreNamed(t *testing.T) {
	r := newRig(t, Options{})
	cursor := streambed.Cursor{Stream: r.create(workflow("w", "r"))}
	require.Contains(t, r.do(400, "GET /v1/workflow/w?cursor="+cursor.String(), "").body, "as offset")
	require.Contains(t, r.do(404, "GET /streams/v1/workflow/w", "").body, "http.StripPrefix")

	answer := httptest.NewRecorder()
	http.StripPrefix("/streams/", r.handler).ServeHTTP(answer, httptest.NewRequest(http.MethodGet, "/streams/v1/workflow/w", nil))
	require.Contains(t, answer.Body.String(), "no slash")
}

// Clients keep offsets, so this text must stay.
func TestAnOffsetOfTheFirstReleaseIsRead(t *testing.T) {
	start, err := parseOffset("0000000000000007_0000000001_AQIDAAAAAAAAAAAAAAAAAA")
	require.NoError(t, err)
	require.Equal(t, streambed.After(streambed.Cursor{Stream: streambed.StreamID{1, 2, 3}, Offset: 7, Notices: 1, Epoch: streambed.FirstEpoch}), start)
}

func TestAnETagChangesWhenTheStreamCloses(t *testing.T) {
	r := newRig(t, Options{})
	r.do(201, "PUT /v1/stream/s", "a", asPlain)
	match := "If-None-Match: " + r.do(200, "GET /v1/stream/s", "").Get("ETag")
	r.do(304, "GET /v1/stream/s", "", match)
	r.do(200, "GET /v1/stream/s?view=records", "", match)
	r.do(204, "POST /v1/stream/s", "", closes)
	r.do(200, "GET /v1/stream/s", "", match)
}

func TestALongPollPassesOverOtherTopics(t *testing.T) {
	r := newRig(t, Options{LongPollTimeout: patience}, func(h *Handler) { h.linger = patience })
	id := r.create(workflow("w", "r"))
	wait := r.later(200, "GET /v1/workflow/w?topic=a&topic=b&offset=now&live=long-poll")
	r.awaitReaders(1)
	r.put(id, 1, "c:no")
	r.put(id, 1, "c:no b:yes")
	got := wait()
	require.Equal(t, []string{"yes"}, r.values(got.body))

	wait = r.later(404, "GET /v1/workflow/w?topic=a&topic=b&live=long-poll&offset="+got.next())
	r.awaitReaders(1)
	r.ok(r.store.Delete(r.ctx, id))
	wait()
	require.EqualValues(t, 1, r.store.follows.Load(), "the feed lasts from one poll to the next")
}

func TestTheListIsInPages(t *testing.T) {
	newRig(t, Options{}).do(404, "GET /v1/streams", "")
	r := newRig(t, Options{Console: true})
	names := []streambed.Name{workflow("a/../b?c#d%", "r&"), {Owner: streambed.OwnerWorkflowActivity, Namespace: "n", ID: "w", Activity: "x y"}}
	for i := range listedAtOnce {
		names = append(names, streambed.Name{ID: string(rune(0x4e00 + i))})
	}
	for _, name := range names {
		r.create(name)
	}
	list := func(query string) (page listJSON) {
		r.ok(json.Unmarshal([]byte(r.do(200, "GET /v1/streams?"+query, "").body), &page))
		return page
	}
	first := list("")
	second := list("after=" + first.Next)
	require.Empty(t, second.Next)
	var listed []streambed.Name
	for _, stream := range append(first.Streams, second.Streams...) {
		listed = append(listed, stream.Name)
		r.do(200, "HEAD /"+stream.URL, "")
	}
	require.ElementsMatch(t, names, listed)
	require.Equal(t, second.Streams[:1], list("kind=workflow&prefix=a/").Streams)
	require.Empty(t, list("kind=standalone").Next)
	r.do(400, "GET /v1/streams?after=x", "")
}
