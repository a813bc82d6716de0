package web

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

func getJSON[T any](r *rig, path string) (answer T) {
	r.t.Helper()
	r.ok(json.Unmarshal([]byte(r.do(200, "GET "+path, "").body), &answer))
	return answer
}

func TestTheConsolePagesBothWaysThroughEveryRecord(t *testing.T) {
	r, random := newRig(t, Options{Console: true}), rand.New(rand.NewPCG(1, 2))
	id := r.create(streambed.Name{ID: "s"})
	// Each attempt supersedes the one before. Rare topics and large records make the span of a read grow and shrink.
	const attempts, each, base = 4, 700, 90
	for attempt := range int64(attempts) {
		entries := make([]streambed.Entry, each)
		for i := range entries {
			entries[i] = streambed.Entry{Topic: "common", Body: []byte("1")}
			if n := random.IntN(300); n == 0 {
				entries[i].Body = []byte(strings.Repeat("x", 600<<10))
			} else if n < 4 {
				entries[i].Topic = "rare"
			}
		}
		r.putEntries(id, attempt+1, entries...)
	}
	r.ok(r.store.Truncate(r.ctx, id, base))

	for _, topic := range []string{"", "rare", "none"} {
		var want, forward, backward []string
		for start := streambed.Beginning(); ; {
			page, err := r.store.Read(r.ctx, streambed.ReadRequest{Stream: id, Start: start})
			r.ok(err)
			for _, record := range page.Records {
				if isNotice := record.Kind.IsNotice(); isNotice || topic == "" || topic == record.Topic {
					want = append(want, fmt.Sprint(record.Offset, record.Kind, !isNotice && record.Attempt < attempts))
				}
			}
			if start = streambed.After(page.Next); !page.More {
				break
			}
		}
		read := func(place string) (page pageJSON, labels []string) {
			r.store.reads.Store(0)
			page = getJSON[pageJSON](r, "/v1/console/records?id=s&limit=50&topic="+topic+place)
			require.LessOrEqual(t, len(page.Records), 51)
			require.Less(t, int(r.store.reads.Load()), forwardReads*backwardSteps)
			for _, record := range page.Records {
				labels = append(labels, fmt.Sprint(record.Offset, " ", record.Kind, " ", record.Superseded))
			}
			return page, labels
		}
		for place := fmt.Sprint("&from=", base); place != ""; {
			page, labels := read(place)
			forward, place = append(forward, labels...), ""
			if page.More {
				place = "&after=" + page.Next.String()
			}
		}
		for before := int64(attempts * each); before > base; {
			page, labels := read(fmt.Sprint("&before=", before))
			require.Less(t, page.From, before)
			backward, before = append(labels, backward...), page.From
		}
		require.Equal(t, want, forward, topic)
		require.Equal(t, want, backward, topic)
	}
	for _, bad := range []string{"from=-1", "before=x", "after=x", "limit=1001", "topic=%0A", "stream=x", "%"} {
		r.do(400, "GET /v1/console/records?id=s&"+bad, "")
	}
}

func TestTheConsoleWaitsForAChangeUntilShutdown(t *testing.T) {
	r := newRig(t, Options{Console: true})
	id := r.create(streambed.Name{ID: "s"})
	poll := func(status int) func() reply {
		follows, latest := r.store.follows.Load(), getJSON[listedJSON](r, "/v1/console/stream?id=s").Latest
		wait := r.later(status, "GET /v1/console/records?id=s&live=long-poll&after="+latest.String())
		r.eventually("it waits", func() bool { return r.store.follows.Load() > follows })
		return wait
	}
	wait := poll(200)
	r.put(id, 1, "t:news")
	require.Contains(t, wait().body, "news")
	wait = poll(503)
	r.handler.Close()
	wait()
}

func TestTheConsoleOpensAStreamByIdOnlyUnderItsOwnName(t *testing.T) {
	keys, err := NewLinkKeys("0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ")
	require.NoError(t, err)
	r := newRig(t, Options{Console: true, LinkKeys: keys})
	mine, theirs, other := r.create(workflow("w", "mine")), r.create(workflow("w", "theirs")), r.create(workflow("other", "mine"))
	r.authorize.Store(new(Authorizer(func(req *http.Request, name streambed.Name, action Action) error {
		if name.Run == "theirs" || req.URL.Query().Has("link") || (action == Read && name.ID != "w") {
			return ErrForbidden
		}
		return nil
	})))
	link, err := keys.Sign(Link{Stream: workflow("w", "mine"), Expires: time.Now().Add(time.Hour)})
	r.ok(err)
	r.ok(r.store.Stage(r.ctx, mine, streambed.Task{ID: "t", Run: "mine", Started: 3, Token: []byte("secret")}, protocol.Effects{Close: streambed.Completed}))

	for _, route := range []string{"stream", "records", "topics", "details"} {
		request := "GET /v1/console/" + route + "?owner=workflow&id=w&run=mine&stream="
		require.NotRegexp(t, "(?i)token|c2VjcmV0", r.do(200, request+mine.String(), "").body)
		r.do(403, request+theirs.String(), "")
		r.do(404, request+other.String(), "")
		r.do(403, request+mine.String()+"&link="+link, "")
	}
	newRig(t, Options{}).do(404, "GET /v1/console/stream?id=s", "")

	// The authorizer is asked before the store is.
	r.ok(r.store.Close())
	for _, route := range []string{"stream", "records", "topics", "details"} {
		r.do(403, "GET /v1/console/"+route+"?id=..&stream="+mine.String(), "")
	}
}

func TestASearchCoversAllNamespacesInBoundedSteps(t *testing.T) {
	r := newRig(t, Options{Console: true})
	var want []streambed.Name
	for i := range listSteps + 5 {
		name := streambed.Name{Owner: streambed.OwnerWorkflow, Namespace: fmt.Sprintf("n%02d", i), ID: "a", Run: "r"}
		r.create(name)
		if i%9 == 0 {
			name.ID = "Order-7"
			r.create(name)
			want = append(want, name)
		}
	}
	find := func(query string) (found []streambed.Name) {
		for after := ""; ; {
			r.store.lists.Store(0)
			page := getJSON[listJSON](r, "/v1/streams?"+query+"&after="+after)
			require.LessOrEqual(t, int(r.store.lists.Load()), 2*listSteps)
			for _, stream := range page.Streams {
				found = append(found, stream.Name)
			}
			if after = page.Next; after == "" {
				return found
			}
		}
	}
	require.Equal(t, want, find("prefix=Order-7"))
	require.Equal(t, want, find("kind=workflow&contains=DER-"))
	require.Equal(t, want[1:2], find("prefix=O&namespace=n09"))
	require.Empty(t, find("kind=activity"))
}
