package provider_test

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/recordjson"
	"github.com/streambed/streambed/provider"
	"github.com/streambed/streambed/web"
)

// A site is the provider's handler on a real server.
type site struct {
	*rig
	*httptest.Server
	// asked is the stream of the last request.
	asked atomic.Pointer[streambed.Name]
}

func (r *rig) site() *site {
	s := &site{rig: r}
	handler, err := r.streams.Handler(func(_ *http.Request, stream streambed.Name, _ web.Action) error {
		s.asked.Store(&stream)
		return nil
	}, web.Options{LongPollTimeout: patience})
	require.NoError(r.t, err)
	s.Server = httptest.NewServer(handler)
	r.t.Cleanup(s.Close)
	r.t.Cleanup(handler.Close)
	return s
}

// open returns once the response has begun. Its function reads the rest.
func (s *site) open(status int, method, path, body string, headers ...string) (_ http.Header, rest func() string) {
	s.t.Helper()
	req, err := http.NewRequestWithContext(s.ctx, method, s.URL+path, strings.NewReader(body))
	require.NoError(s.t, err)
	req.Header.Set("Content-Type", "application/json")
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		req.Header.Set(name, value)
	}
	resp, err := s.Client().Do(req) //nolint:bodyclose // The function does.
	require.NoError(s.t, err)
	require.Equal(s.t, status, resp.StatusCode, path)
	return resp.Header, func() string {
		text, err := io.ReadAll(resp.Body)
		require.NoError(s.t, errors.Join(err, resp.Body.Close()))
		return string(text)
	}
}

func (s *site) get(status int, path string) string {
	s.t.Helper()
	_, rest := s.open(status, "GET", path, "")
	return rest()
}

// valuesIn returns the value of each record in some SSE, or else its kind.
func valuesIn(t *testing.T, events string) (values []string) {
	for line := range strings.Lines(events) {
		if !strings.HasPrefix(line, "data:[") {
			continue
		}
		var records []struct{ Kind, Value json.RawMessage }
		require.NoError(t, json.Unmarshal([]byte(line[len("data:"):]), &records))
		for _, r := range records {
			values = append(values, cmp.Or(string(r.Value), string(r.Kind)))
		}
	}
	return values
}

// shouted is a payload converter with an encoding of its own.
type shouted string

func (shouted) Encoding() string                  { return "text/shouted" }
func (shouted) ToString(*commonpb.Payload) string { return "" }

func (s shouted) ToPayload(value any) (*commonpb.Payload, error) {
	if text, ok := value.(shouted); ok {
		return &commonpb.Payload{Metadata: map[string][]byte{"encoding": []byte(s.Encoding())}, Data: []byte(strings.ToUpper(string(text)))}, nil
	}
	return nil, nil
}

func (shouted) FromPayload(payload *commonpb.Payload, into any) error {
	*into.(*any) = strings.ToLower(string(payload.GetData()))
	return nil
}

func TestHTTPDecodesWithTheConverterAndCodec(t *testing.T) {
	r := newRig(t, withClient(func(o *client.Options) {
		inner := converter.NewCompositeDataConverter(shouted(""), converter.NewNilPayloadConverter(), converter.NewProtoJSONPayloadConverter(), converter.NewJSONPayloadConverter())
		o.DataConverter = converter.NewCodecDataConverter(inner, sealing{})
	})).serve(func(ctx workflow.Context) error {
		for _, value := range []any{int64(1<<62 + 1), &commonpb.WorkflowType{Name: "proto"}, shouted("custom"), nil} {
			must(provider.NewTopic[any]("values").Publish(ctx, value))
		}
		must(decisions.Publish(ctx, "left out"))
		return act(ctx).Get(ctx, nil)
	}, func(ctx context.Context) error {
		p, err := tokens.Producer(ctx)
		if err == nil {
			_, err = p.Append(ctx, "token")
		}
		if err == nil && activity.GetInfo(ctx).Attempt == 1 {
			err = errors.New("again")
		}
		return err
	})
	s := r.site()
	r.start()
	events := s.get(200, "/v1/workflow/"+r.queue+"?offset=-1&live=sse&topic=values&topic=tokens")
	require.Equal(t, []string{`4611686018427387905`, `{"name":"proto"}`, `"custom"`, `null`, `"token"`, `"superseded"`, `"token"`}, valuesIn(t, events))
	require.Contains(t, events, `"streamClosed":true,"outcome":"completed"`)
	require.Equal(t, temporalServer.Namespace, s.asked.Load().Namespace)

	require.NoError(t, r.streams.Standalone("s").Create(r.ctx, streambed.Policy{}))
	info, err := r.streams.Standalone("s").Describe(r.ctx)
	require.NoError(t, err)
	sealed := streambed.NewMetadata(map[string][]byte{"encoding": []byte("binary/encrypted")})
	_, err = r.store.Write(r.ctx, streambed.WriteRequest{Stream: info.ID, Entries: []streambed.Entry{{Metadata: sealed, Body: []byte("under another key")}}})
	require.NoError(t, err)
	require.Contains(t, s.get(503, "/v1/stream/s"), `"error":"codec"`)
}

func (s *site) send(status int, method, path, body string, headers ...string) {
	s.t.Helper()
	_, rest := s.open(status, method, path, body, headers...)
	rest()
}

func TestHTTPBodiesPassThroughTheCodec(t *testing.T) {
	var outages atomic.Int32
	r := newRig(t, withCodec(sealing{outages: &outages}))
	s := r.site()
	s.send(201, "PUT", "/v1/stream/json?topic=tokens", `["secret <1>"]`)
	for _, status := range []int{200, 204} {
		s.send(status, "POST", "/v1/stream/json?topic=tokens", `"secret 2"`, "Producer-Id: p", "Producer-Epoch: 0", "Producer-Seq: 0")
	}
	outages.Store(2)
	s.send(503, "POST", "/v1/stream/json?topic=tokens", `["secret lost", "flaky"]`)
	s.send(204, "POST", "/v1/stream/json?topic=tokens", `"flaky"`, "Stream-Closed: true")
	require.Equal(t, `["secret <1>","secret 2","flaky"]`, s.get(200, "/v1/stream/json"))
	require.Equal(t, []string{"secret <1>", "secret 2", "flaky"}, shown(collect(t, tokens.Subscribe(r.ctx, r.streams.Standalone("json")))))
	outages.Store(1 << 20)
	header, rest := s.open(200, "GET", "/v1/stream/json", "")
	require.Equal(t, `["secret <1>","secret 2"]`, rest())
	s.get(503, "/v1/stream/json?offset="+header.Get("Stream-Next-Offset"))
	outages.Store(0)
	require.Equal(t, `["flaky"]`, s.get(200, "/v1/stream/json?offset="+header.Get("Stream-Next-Offset")))

	// With the codec's overhead, this is more than one record holds.
	long := strings.Repeat("secret: ", streambed.MaxRecordBytes/8)
	s.send(201, "PUT", "/v1/stream/text", long, "Content-Type: text/plain")
	header, rest = s.open(200, "GET", "/v1/stream/text", "")
	require.True(t, long == rest()+s.get(200, "/v1/stream/text?offset="+header.Get("Stream-Next-Offset")))

	for _, id := range []string{"json", "text"} {
		info, err := r.store.Lookup(r.ctx, streambed.Name{ID: id})
		require.NoError(t, err)
		page, err := r.store.Read(r.ctx, streambed.ReadRequest{Stream: info.ID})
		require.NoError(t, err)
		require.NotEmpty(t, page.Records)
		for _, record := range page.Records {
			require.False(t, bytes.Contains(record.Body, []byte("secret")))
		}
	}

	// The first release stored what was posted without the codec.
	_, err := r.store.Create(r.ctx, streambed.Name{ID: "old"}, streambed.CreateOptions{
		ContentType: "application/json", Entries: []streambed.Entry{{Metadata: recordjson.JSONMetadata, Body: []byte(`"plain"`)}},
	})
	require.NoError(t, err)
	s.send(204, "POST", "/v1/stream/old", `"sealed"`)
	require.Equal(t, `["plain","sealed"]`, s.get(200, "/v1/stream/old"))
}

func TestHTTPFindsAndEndsStreamsAsTheProviderDoes(t *testing.T) {
	r := newRig(t).serve(func(ctx workflow.Context, word string) error {
		must(tokens.Publish(ctx, word))
		return idle(ctx)
	})
	s, path := r.site(), "/v1/workflow/"+r.queue
	s.get(404, path)
	s.get(400, path+"?namespace=elsewhere")
	streams, err := r.store.List(r.ctx, streambed.ListRequest{})
	require.NoError(t, err)
	require.Empty(t, streams)

	old := r.start("old")
	_, rest := s.open(200, "GET", path+"?offset=-1&live=sse", "")
	r.eventually(func() bool { return r.describe().End == 1 }, "the first task commits")
	header, _ := s.open(200, "HEAD", path, "")
	require.NoError(t, r.client.TerminateWorkflow(r.ctx, r.queue, "", ""))
	events := rest()
	require.Equal(t, []string{`"old"`}, valuesIn(t, events))
	require.Contains(t, events, `"outcome":"terminated"`)

	r.start("new")
	require.Contains(t, s.get(200, path+"?offset=-1&live=long-poll"), `"value":"new"`)
	require.Contains(t, s.get(410, path+"?offset="+header.Get("Stream-Next-Offset")), "foreign-offset")
	require.Contains(t, s.get(200, path+"?run="+old.GetRunID()), `"value":"old"`)
}

func TestHTTPPostsCanBeSubscribedTo(t *testing.T) {
	r := newRig(t)
	s := r.site()
	_, rest := s.open(201, "PUT", "/v1/stream/s?topic=tokens", `["a", "b"]`)
	rest()
	require.NoError(t, r.streams.Standalone("s").Close(r.ctx))
	require.Equal(t, []string{"a", "b"}, shown(collect(t, tokens.Subscribe(r.ctx, r.streams.Standalone("s")))))
}
