//go:build node

package nodetest

import (
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/web"
)

func TestConsole(t *testing.T) {
	store, url := serve(t, "/below", func(r *http.Request, _ streambed.Name, _ web.Action) error {
		if r.Header.Get("Authorization") != "Bearer open-sesame" {
			return web.ErrUnauthorized
		}
		return nil
	}, web.Options{Console: true})

	// Only Go can write a workflow's stream. The rest is written by the test, over HTTP.
	chat, err := store.Create(t.Context(), streambed.Name{Owner: streambed.OwnerWorkflow, Namespace: "default", ID: "chat-<i>42</i>", Run: "first"}, streambed.CreateOptions{})
	require.NoError(t, err)
	for attempt, words := range [][]string{{"A river ", "keeps <b>no</b> "}, {"The bed ", "has it all."}} {
		req := streambed.AppendRequest{Stream: chat.ID, Producer: "<img src=x>/1", Attempt: int64(attempt + 1)}
		for _, word := range words {
			body, err := json.Marshal(word)
			require.NoError(t, err)
			req.Entries = append(req.Entries, streambed.Entry{Topic: "tokens", Body: body})
		}
		if attempt == 1 {
			req.Entries = append(req.Entries, streambed.Entry{Topic: "tokens", Kind: streambed.Finish}, streambed.Entry{Topic: "<s>audio</s>", Body: []byte{0xff, 0xfb, 0x90}})
		}
		_, err = store.Append(t.Context(), req)
		require.NoError(t, err)
	}
	require.NoError(t, store.(protocol.Store).Resolve(t.Context(), chat.ID, []protocol.Verdict{{Producer: "<img src=x>/1", Outcome: streambed.TimedOut}}))
	require.NoError(t, store.CloseStream(t.Context(), chat.ID, streambed.Completed))
	require.Equal(t, 3, vitest(t, "console.test.js", "", "STREAMBED_URL="+url))
}

func TestBrowsersAndClients(t *testing.T) {
	_, url := serve(t, "", anyone, web.Options{Console: true})
	require.Equal(t, 8, vitest(t, "clients.test.js", "", "STREAMBED_URL="+url))
}

func TestClientsThatComeBeforeTheirWorkflow(t *testing.T) {
	var store streambed.Store
	// A request for the stream start/ID stands for running the workflow ID.
	store, url := serve(t, "", func(r *http.Request, name streambed.Name, _ web.Action) error {
		id, starts := strings.CutPrefix(name.ID, "start/")
		if !starts {
			return nil
		}
		name = streambed.Name{Owner: streambed.OwnerWorkflow, Namespace: "default", ID: id, Run: "first"}
		info, err := store.Create(r.Context(), name, streambed.CreateOptions{})
		if err == nil {
			_, err = streambed.NewProducer(store, info.ID, streambed.ProducerOptions{}).Append(r.Context(), streambed.Entry{Body: []byte(`"hello"`)})
		}
		return errors.Join(err, store.CloseStream(r.Context(), info.ID, streambed.Completed))
	}, web.Options{Console: true, LongPollTimeout: 100 * time.Millisecond})
	require.Equal(t, 3, vitest(t, "early.test.js", "", "STREAMBED_URL="+url))
}
