package web

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/engine"
	"github.com/streambed/streambed/internal/recordjson"
	"github.com/streambed/streambed/protocol"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const patience = time.Minute

// A rig is a handler on a real store, behind a real server. Its helpers end the test on an error.
type rig struct {
	t       *testing.T
	ctx     context.Context
	dir     string
	store   *countingStore
	handler *Handler
	server  *httptest.Server
	options Options
	log     lockedBuffer
	// authorize, if set, is the handler's Authorizer.
	authorize atomic.Pointer[Authorizer]
	tune      []func(*Handler)
	// serving counts the requests that are in the handler.
	serving atomic.Int32
}

type countingStore struct {
	protocol.Store
	reads, follows, lists atomic.Int32
}

func (s *countingStore) Read(ctx context.Context, req streambed.ReadRequest) (streambed.Page, error) {
	s.reads.Add(1)
	return s.Store.Read(ctx, req)
}

func (s *countingStore) Follow(ctx context.Context, req streambed.ReadRequest) iter.Seq2[streambed.Page, error] {
	s.follows.Add(1)
	return s.Store.Follow(ctx, req)
}

func (s *countingStore) List(ctx context.Context, req streambed.ListRequest) ([]streambed.Info, error) {
	s.lists.Add(1)
	return s.Store.List(ctx, req)
}

type lockedBuffer struct {
	sync.Mutex
	text bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	return b.text.Write(p)
}

func (b *lockedBuffer) String() string {
	b.Lock()
	defer b.Unlock()
	return b.text.String()
}

func newRig(t *testing.T, options Options, tune ...func(*Handler)) *rig {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	r := &rig{t: t, ctx: ctx, dir: t.TempDir(), options: options, tune: tune}
	r.options.Logger = slog.New(slog.NewTextHandler(&r.log, nil))
	r.start()
	t.Cleanup(func() {
		cancel()
		r.stop()
	})
	return r
}

func (r *rig) start() {
	store, err := engine.Open(r.dir, engine.Options{})
	r.ok(err)
	r.store = &countingStore{Store: store}
	r.handler, err = New(r.store, func(req *http.Request, name streambed.Name, action Action) error {
		if authorize := r.authorize.Load(); authorize != nil {
			return (*authorize)(req, name, action)
		}
		return nil
	}, r.options)
	r.ok(err)
	for _, tune := range r.tune {
		tune(r.handler)
	}
	r.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		r.serving.Add(1)
		defer r.serving.Add(-1)
		r.handler.ServeHTTP(w, req)
	}))
}

func (r *rig) stop() {
	r.handler.Close()
	r.server.Close()
	r.ok(r.store.Close())
}

func (r *rig) ok(err error) {
	r.t.Helper()
	require.NoError(r.t, err)
}

func (r *rig) eventually(what string, done func() bool) {
	r.t.Helper()
	require.Eventually(r.t, done, patience, 2*time.Millisecond, what)
}

// awaitReaders returns once so many readers are waiting on feeds.
func (r *rig) awaitReaders(want int) {
	r.t.Helper()
	r.eventually("the readers are live", func() bool {
		all, n := &r.handler.feeds, 0
		all.mu.Lock()
		defer all.mu.Unlock()
		for _, f := range all.byKey {
			n += f.size()
		}
		return n == want
	})
}

type reply struct {
	status int
	http.Header
	body string
}

func (p reply) next() string { return p.Get(headerNextOffset) }

// send starts a request such as "GET /path". Each header is "Name: value".
func (r *rig) send(request, body string, headers ...string) *http.Response {
	r.t.Helper()
	method, path, _ := strings.Cut(request, " ")
	req, err := http.NewRequestWithContext(r.ctx, method, r.server.URL+path, strings.NewReader(body))
	r.ok(err)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		req.Header.Set(name, value)
	}
	resp, err := r.server.Client().Do(req)
	r.ok(err)
	r.t.Cleanup(func() { _ = resp.Body.Close() })
	return resp
}

// do makes a request that must get this status.
func (r *rig) do(status int, request, body string, headers ...string) reply {
	r.t.Helper()
	resp := r.send(request, body, headers...)
	text, err := io.ReadAll(resp.Body)
	r.ok(errors.Join(err, resp.Body.Close()))
	require.Equal(r.t, status, resp.StatusCode, "%s: %.300s", request, text)
	return reply{resp.StatusCode, resp.Header, string(text)}
}

// later is do in the background.
func (r *rig) later(status int, request string) (wait func() reply) {
	done := make(chan reply, 1)
	go func() {
		defer close(done)
		done <- r.do(status, request, "")
	}()
	return func() reply { return <-done }
}

const asPlain, asJSON, closes = "Content-Type: text/plain", "Content-Type: application/json", "Stream-Closed: true"

func (r *rig) create(name streambed.Name) streambed.StreamID {
	r.t.Helper()
	info, err := r.store.Create(r.ctx, name, streambed.CreateOptions{})
	r.ok(err)
	return info.ID
}

func workflow(id, run string) streambed.Name {
	return streambed.Name{Owner: streambed.OwnerWorkflow, Namespace: "default", ID: id, Run: run}
}

// put appends, as producer "p", a JSON string for each word, which is "topic:value".
func (r *rig) put(id streambed.StreamID, attempt int64, words string) {
	r.t.Helper()
	var entries []streambed.Entry
	for word := range strings.FieldsSeq(words) {
		topic, value, _ := strings.Cut(word, ":")
		entries = append(entries, streambed.Entry{Topic: topic, Metadata: recordjson.JSONMetadata, Body: []byte(`"` + value + `"`)})
	}
	r.putEntries(id, attempt, entries...)
}

func (r *rig) putEntries(id streambed.StreamID, attempt int64, entries ...streambed.Entry) {
	r.t.Helper()
	p, err := r.store.DescribeProducer(r.ctx, id, "p")
	if r.ok(err); p.Attempt != attempt {
		p.Next = 0
	}
	_, err = r.store.Append(r.ctx, streambed.AppendRequest{Stream: id, Producer: "p", Attempt: attempt, Sequence: p.Next, Entries: entries})
	r.ok(err)
}

// values returns the strings in an array of records, with the kind in place of any other.
func (r *rig) values(body string) (values []string) {
	r.t.Helper()
	var records []struct{ Kind, Value string }
	r.ok(json.Unmarshal([]byte(body), &records))
	for _, record := range records {
		if record.Kind != "data" {
			record.Value = "<" + record.Kind + ">"
		}
		values = append(values, record.Value)
	}
	return values
}

type event struct{ id, name, data string }

// A source reads SSE as a browser does.
type source struct {
	*rig
	body  io.Closer
	lines *bufio.Reader
}

func (r *rig) listen(path string, headers ...string) *source {
	r.t.Helper()
	resp := r.send("GET "+path+"&live=sse", "", headers...) //nolint:bodyclose // send does, when the test ends.
	require.Equal(r.t, "text/event-stream", resp.Header.Get("Content-Type"), resp.Status)
	return &source{r, resp.Body, bufio.NewReader(resp.Body)}
}

// next returns the zero event at the end.
func (s *source) next() (e event) {
	s.t.Helper()
	var data []string
	for {
		line, err := s.lines.ReadString('\n')
		if errors.Is(err, io.EOF) {
			return event{}
		}
		s.ok(err)
		field, value, _ := strings.Cut(strings.TrimSuffix(line, "\n"), ":")
		switch value = strings.TrimPrefix(value, " "); field {
		case "id":
			e.id = value
		case "event":
			e.name = value
		case "data":
			data = append(data, value)
		case "":
			e.data = strings.Join(data, "\n")
			return e
		}
	}
}

// until returns the next event of this name.
func (s *source) until(name string) event {
	s.t.Helper()
	for {
		if e := s.next(); e.name == name {
			return e
		} else if e.name != "control" && e.name != "data" {
			s.t.Fatalf("got %+v while waiting for %s", e, name)
		}
	}
}

// rest returns the values up to the end of the response, and its last event.
func (s *source) rest() (values []string, last event) {
	s.t.Helper()
	for e := s.next(); e != (event{}); e = s.next() {
		if last = e; e.name == "data" {
			values = append(values, s.values(e.data)...)
		}
	}
	return values, last
}
