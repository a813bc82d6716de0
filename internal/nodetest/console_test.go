//go:build node

package nodetest

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/recordjson"
	"github.com/streambed/streambed/internal/subagent"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/web"
)

func TestConsole(t *testing.T) {
	for _, browser := range []string{"chromium", "firefox"} {
		t.Run(browser, func(t *testing.T) {
			t.Parallel()
			// A request for the stream retry/ID stands for a retry of the activity that writes to the stream ID.
			var store streambed.Store
			store, url := serve(t, "/below/a/prefix", func(r *http.Request, name streambed.Name, action web.Action) error {
				if id, retries := strings.CutPrefix(name.ID, "retry/"); retries {
					return retry(r.Context(), store, id)
				}
				switch token := r.Header.Get("Authorization"); {
				case token == "Bearer reader" && action != web.Read:
					return fmt.Errorf("%w: the token may only read", web.ErrForbidden)
				case token != "Bearer open-sesame" && token != "Bearer reader":
					return web.ErrUnauthorized
				}
				return nil
			}, web.Options{Console: true, Provider: lockbox{}, LongPollTimeout: time.Second, Logger: slog.New(slog.DiscardHandler)})
			seedConsole(&seeder{t: t, Store: store.(protocol.Store)})
			_, empty := serve(t, "", anyone, web.Options{Console: true})
			require.Equal(t, 14, vitest(t, "console.test.js", "", "BROWSER="+browser, "STREAMBED_URL="+url, "EMPTY_URL="+empty))
		})
	}
}

func retry(ctx context.Context, store streambed.Store, id string) error {
	info, err := store.Lookup(ctx, streambed.Name{ID: id})
	if err == nil {
		_, err = store.Append(ctx, streambed.AppendRequest{Stream: info.ID, Producer: "p", Attempt: 2})
	}
	return err
}

// A lockbox is a provider whose codec opens one encoding, fails on another, and leaves the rest.
type lockbox struct{ web.Provider }

func (lockbox) Encoder(streambed.Name) (web.Encoder, error) { return nil, nil }

func (lockbox) Watch(streambed.StreamID) (context.Context, func()) {
	return context.WithCancel(context.Background())
}

func (lockbox) Decoder(streambed.Name) (web.Decoder, error) {
	return func(entries []streambed.Entry) (int, error) {
		for i := range entries {
			switch entries[i].Metadata {
			case encoding("binary/locked"):
				entries[i] = streambed.Entry{Metadata: recordjson.JSONMetadata, Body: []byte(`"unlocked"`)}
			case encoding("binary/lost-key"):
				return i, errors.New("no such key")
			}
		}
		return len(entries), nil
	}, nil
}

func encoding(name string) streambed.Metadata {
	return streambed.NewMetadata(map[string][]byte{"encoding": []byte(name)})
}

// A seeder writes what HTTP cannot, to the stream that it made last.
type seeder struct {
	protocol.Store
	t  *testing.T
	id streambed.StreamID
}

func (s *seeder) create(name streambed.Name) {
	info, err := s.Create(s.t.Context(), name, streambed.CreateOptions{})
	require.NoError(s.t, err)
	s.id = info.ID
}

func (s *seeder) put(producer string, attempt int64, entries ...streambed.Entry) {
	p, err := s.DescribeProducer(s.t.Context(), s.id, producer)
	require.NoError(s.t, err)
	req := streambed.AppendRequest{Stream: s.id, Producer: producer, Attempt: attempt, Entries: entries}
	if p.Attempt == attempt {
		req.Sequence = p.Next
	}
	_, err = s.Append(s.t.Context(), req)
	require.NoError(s.t, err)
}

func (s *seeder) stage(run string, started int64, effects protocol.Effects) streambed.Task {
	task := streambed.Task{ID: fmt.Sprint("task-", started), Run: run, Started: started, Token: []byte("task-token")}
	require.NoError(s.t, s.Stage(s.t.Context(), s.id, task, effects))
	return task
}

func jsonEntry(topic, body string) streambed.Entry {
	return streambed.Entry{Topic: topic, Metadata: recordjson.JSONMetadata, Body: []byte(body)}
}

func tokens(words ...string) (entries []streambed.Entry) {
	for _, word := range words {
		entries = append(entries, jsonEntry("tokens", string(recordjson.Quote(word))))
	}
	return entries
}

func seedConsole(s *seeder) {
	const run, childRun = "0194c3a2-7b1e-7c55-9d20-5e8f1a6b3c47", "0194c3a2-9f04-7a18-b6e3-2c7d90e4f851"
	workflow := func(namespace, id, run string) streambed.Name {
		return streambed.Name{Owner: streambed.OwnerWorkflow, Namespace: namespace, ID: id, Run: run}
	}
	s.create(workflow("support", "chat-42", run))
	asked := protocol.Effects{
		Entries: []streambed.Entry{jsonEntry("status", `{"state":"thinking","question":"What is a streambed?"}`)},
		Watch:   &protocol.Watch{Readers: []protocol.RunReader{{}}},
	}
	_, err := s.Promote(s.t.Context(), s.id, s.stage(run, 3, asked))
	require.NoError(s.t, err)
	answer, research := run+"/answer/h8k2", subagent.Label(childRun+"/search/h8k9", "research-7")
	s.put(answer, 1, tokens("A river ", "keeps no ")...)
	s.put(answer, 2, tokens("The bed ")...)
	s.put(research, 1, tokens("Found three ")...)
	s.put(answer, 2, tokens("has it all.")...)
	s.put(research, 1, tokens("sources.")...)
	s.put(answer, 2, streambed.Entry{Topic: "tokens", Kind: streambed.Finish})
	require.NoError(s.t, s.Resolve(s.t.Context(), s.id, []protocol.Verdict{{Producer: research, Outcome: streambed.TimedOut}}))
	s.stage(run, 21, protocol.Effects{Entries: tokens("unsettled")})

	for i, outcome := range []streambed.Outcome{streambed.Completed, streambed.Failed, ""} {
		s.create(workflow("billing", "invoice-2027", fmt.Sprintf("0194c3a1-52d%d-7e90-8a41-d3b6f27c09e%d", i, i)))
		s.put("p", 1, jsonEntry("", fmt.Sprint(i)))
		if outcome != "" {
			require.NoError(s.t, s.CloseStream(s.t.Context(), s.id, outcome))
		}
	}
	for _, name := range []streambed.Name{{ID: "."}, {ID: ".."}, {ID: "__ds/x"}, {ID: "a/../b?c#d%&=+"}, {ID: "in a namespace", Namespace: "odd"}} {
		s.create(name)
		s.put("<img src=x>", 1, streambed.Entry{Topic: "<img src=x>", Body: []byte(name.ID)})
	}

	s.create(streambed.Name{ID: "sealed"})
	for _, name := range []string{"binary/locked", "binary/lost-key", "binary/encrypted", "binary/plain", "binary/locked"} {
		s.put("p", 1, streambed.Entry{Metadata: encoding(name), Body: []byte{0xff, 0xfb, 0x90}})
	}

	// Every ten thousandth record has a rare topic.
	many := make([]streambed.Entry, 50_000)
	for i := range many {
		many[i] = jsonEntry("common", fmt.Sprint(i))
		if i%10_000 == 5 {
			many[i].Topic = "rare"
		}
	}
	s.create(streambed.Name{ID: "large"})
	s.put("p", 1, many...)
	s.create(streambed.Name{ID: "retried"})
	s.put("p", 1, many[:3]...)
	s.put("other", 1, many[3:3000]...)
	s.create(streambed.Name{ID: "trimmed"})
	s.put("p", 1, many[:20]...)
	require.NoError(s.t, s.Truncate(s.t.Context(), s.id, 15))
}
