package web

import (
	"encoding/json"
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
)

const followChat = "/v1/workflow/chat?reuse=follow"

// chain makes the next stream of the workflow "chat", with these tokens. It closes unless outcome is empty.
func (r *rig) chain(run, words string, outcome streambed.Outcome) streambed.StreamID {
	r.t.Helper()
	id := r.create(workflow("chat", run))
	r.put(id, 1, words)
	if outcome != "" {
		r.ok(r.store.CloseStream(r.ctx, id, outcome))
	}
	return id
}

// A told record is a value, or else what a notice says.
type told struct{ text, cursor string }

func (r *rig) told(body string) (all []told) {
	r.t.Helper()
	var records []struct {
		Kind, Value, Outcome, Cursor string
		Offset                       int64
		Lost                         bool
	}
	r.ok(json.Unmarshal([]byte(body), &records))
	for _, record := range records {
		if record.Kind == "reused" {
			record.Value = fmt.Sprintf("<%s, lost %t, at %d>", record.Outcome, record.Lost, record.Offset)
		}
		all = append(all, told{record.Value, record.Cursor})
	}
	return all
}

func textsOf(all []told) (texts []string) {
	for _, record := range all {
		texts = append(texts, record.text)
	}
	return texts
}

// catchUp reads until it is up to date, and returns the offset to go on from.
func (r *rig) catchUp(path, offset string) (all []told, next string) {
	r.t.Helper()
	for {
		page := r.do(200, "GET "+path+"&offset="+offset, "")
		require.Empty(r.t, page.Get(headerClosed))
		all, offset = append(all, r.told(page.body)...), page.next()
		if page.Get(headerUpToDate) != "" {
			return all, offset
		}
	}
}

const afterCompleted, afterFailed, afterLoss = "<completed, lost false, at 0>", "<failed, lost false, at 0>", "<, lost true, at 0>"

func TestCatchingUpAcrossReuse(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{})
	nothing, early := r.catchUp(followChat, "-1")
	require.Empty(t, nothing)
	// The runs' ids sort against their age.
	r.chain("z", "tokens:a tokens:b other:x", streambed.Completed)
	r.chain("y", "other:x", streambed.Failed)
	r.chain("x", "tokens:c tokens:d", streambed.Completed)
	stranger := r.create(workflow("chat2", "w"))
	r.put(stranger, 1, "tokens:no")

	const path = followChat + "&topic=tokens"
	want := []string{"a", "b", afterCompleted, afterFailed, "c", "d"}
	all, end := r.catchUp(path, early)
	require.Equal(t, want, textsOf(all))
	for i, record := range all {
		rest, next := r.catchUp(path, record.cursor)
		require.Equal(t, fmt.Sprint(want[i+1:]), fmt.Sprint(textsOf(rest)), "after %s", record.text)
		require.Equal(t, end, next)
	}
	for query, want := range map[string][]string{"&run=y": want[3:], "&last=1": {"d"}} {
		all, _ = r.catchUp(path+query, "-1")
		require.Equal(t, want, textsOf(all), query)
	}
	nothing, now := r.catchUp(path, "now")
	require.Empty(t, nothing)
	require.Equal(t, end, now)

	r.create(workflow("chat", ""))
	nothing, _ = r.catchUp(path, end)
	require.Empty(t, nothing, "a stream that only awaits a workflow is no change")
	r.chain("v", "tokens:e", "")
	all, _ = r.catchUp(path, end)
	require.Equal(t, []string{afterCompleted, "e"}, textsOf(all))

	require.Contains(t, r.do(410, "GET /v1/workflow/chat?offset="+end, "").body, "foreign-offset", "the default never drifts")
	require.Contains(t, r.do(410, "GET "+path+"&offset="+formatOffset(streambed.Cursor{Stream: stranger}), "").body, "foreign-offset")
	lost, _, err := parsePosition(end)
	r.ok(err)
	lost.Cursor.Epoch++
	require.Contains(t, r.do(410, "GET "+path+"&offset="+formatOffset(lost.Cursor), "").body, "rolled-back")
	r.do(404, "GET "+path+"&run=unknown", "")
	r.do(400, "GET /v1/workflow/chat?reuse=yes", "")
	r.do(400, "GET /v1/stream/chat?reuse=follow", "")
}

func TestAFollowerIsToldOfStreamsThatAreGone(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		// deleted are the places of the streams, among four, that go before the last is made.
		deleted []int
		want    []string
	}{
		"its own":          {[]int{0}, []string{afterLoss, "1", afterCompleted, "2", afterCompleted, "3"}},
		"one in between":   {[]int{1}, []string{afterLoss, "2", afterCompleted, "3"}},
		"the newest":       {[]int{2}, []string{afterCompleted, "1", afterLoss, "3"}},
		"two, oldest last": {[]int{2, 1}, []string{afterLoss, "3"}},
		"all":              {[]int{0, 1, 2}, []string{afterLoss, "3"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, Options{})
			ids := []streambed.StreamID{r.chain("r0", "tokens:0", streambed.Completed)}
			_, offset := r.catchUp(followChat, "-1")
			ids = append(ids, r.chain("r1", "tokens:1", streambed.Completed), r.chain("r2", "tokens:2", streambed.Completed))
			for _, i := range c.deleted {
				r.ok(r.store.Delete(r.ctx, ids[i]))
			}
			r.stop()
			r.start()
			r.chain("r3", "tokens:3", "")
			all, _ := r.catchUp(followChat, offset)
			require.Equal(t, c.want, textsOf(all))
		})
	}

	r := newRig(t, Options{})
	r.chain("r0", "tokens:a", streambed.Completed)
	r.ok(r.store.Truncate(r.ctx, r.chain("r1", "tokens:b tokens:c tokens:d", ""), 2))
	all, _ := r.catchUp(followChat, "-1")
	require.Equal(t, []string{"a", "<completed, lost true, at 2>", "d"}, textsOf(all))
}

// A follower gives what a live reader of "chat" is told, one at a time.
type follower func() string

func (r *rig) followBySSE() follower {
	source := r.listen(followChat + "&offset=-1")
	return r.oneAtATime(func() string { return source.until("data").data })
}

func (r *rig) followByLongPolls() follower {
	offset := "-1"
	return r.oneAtATime(func() string {
		page := r.do(200, "GET "+followChat+"&live=long-poll&offset="+offset, "")
		require.Empty(r.t, page.Get(headerClosed))
		offset = page.next()
		return page.body
	})
}

func (r *rig) oneAtATime(nextBody func() string) follower {
	var queue []told
	return func() string {
		for len(queue) == 0 {
			queue = r.told(nextBody())
		}
		first := queue[0]
		queue = queue[1:]
		return first.text
	}
}

func TestLiveReadersFollowReuse(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{LongPollTimeout: patience})
	// Each follower always has a request under way.
	var seen []chan string
	for _, next := range []follower{r.followBySSE(), r.followByLongPolls()} {
		texts := make(chan string, 16)
		seen = append(seen, texts)
		go func() {
			defer close(texts)
			for text := ""; text != "end"; texts <- text {
				text = next()
			}
		}()
	}
	expect := func(want ...string) {
		t.Helper()
		for _, texts := range seen {
			for _, text := range want {
				require.Equal(t, text, <-texts)
			}
		}
	}

	first := r.chain("r0", "tokens:a", "")
	expect("a")
	stays := r.listen("/v1/workflow/chat?offset=-1")
	r.awaitReaders(3)
	r.ok(r.store.CloseStream(r.ctx, first, streambed.Failed))
	_, last := stays.rest()
	require.Contains(t, last.data, `"streamClosed":true`, "a reader of the same feed that does not follow")

	// A reset opens the stream again.
	info, err := r.store.Describe(r.ctx, first)
	r.ok(err)
	r.ok(r.store.Reconcile(r.ctx, first, info.Generation, ""))
	r.put(first, 1, "tokens:b")
	expect("b")
	r.ok(r.store.CloseStream(r.ctx, first, streambed.Completed))

	second := r.chain("r1", "tokens:c", "")
	expect(afterCompleted, "c")
	r.awaitReaders(2)
	r.ok(r.store.Delete(r.ctx, second))
	r.chain("r2", "tokens:end", streambed.Completed)
	expect(afterLoss, "end")
}

func TestAFollowerWaitsAtTheEndOfTheLastStream(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{LongPollTimeout: 1})
	r.chain("r0", "tokens:a", streambed.Completed)
	_, end := r.catchUp(followChat, "-1")
	poll := r.do(204, "GET "+followChat+"&live=long-poll&offset="+end, "")
	require.Equal(t, end, poll.next())
	require.Empty(t, poll.Get(headerClosed))

	source := r.listen(followChat+"&offset=-1", "Last-Event-ID: "+end)
	waiting := source.until("control")
	require.Equal(t, end, waiting.id)
	require.Contains(t, waiting.data, `"upToDate":true`)
	r.handler.Close()
	require.Contains(t, source.until("error").data, "shutting down")
}

func TestEachStreamThatAFollowerComesToIsAuthorized(t *testing.T) {
	t.Parallel()
	r := newRig(t, Options{LinkKeys: keysOf(t, newKey())})
	r.authorize.Store(new(Authorizer(func(_ *http.Request, name streambed.Name, _ Action) error {
		if name.Run != "mine" {
			return ErrForbidden
		}
		return nil
	})))
	r.chain("mine", "tokens:a", streambed.Completed)
	theirs := r.chain("theirs", "tokens:b private:x", "")
	source := r.listen(followChat + "&run=mine&offset=-1")
	require.Equal(t, []string{"a"}, r.values(source.until("data").data))
	require.Contains(t, source.until("error").data, "forbidden")
	r.do(403, "GET "+followChat+"&run=mine&offset="+formatOffset(streambed.Cursor{Stream: theirs}), "")

	url, _ := r.sign(Link{Stream: workflow("chat", ""), AnyRun: true, Topics: []string{"tokens"}, Expires: inAnHour()})
	all, _ := r.catchUp(url+"&reuse=follow", "-1")
	require.Equal(t, []string{"a", afterCompleted, "b"}, textsOf(all))
}
