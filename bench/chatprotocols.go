package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
	"github.com/streambed/streambed/web"
	"github.com/streambed/streambed/web/agui"
	"github.com/streambed/streambed/web/aisdk"
	webchat "github.com/streambed/streambed/web/chat"
)

// plainSSE is the handler's own events of records, which the chat protocols are measured against.
const plainSSE, viaAISDK, viaAGUI = "plain-sse", ours + "-aisdk", ours + "-agui"

// chatProtocolWorkloads time one reply of so many tokens, from an activity to an HTTP client that joins them.
var chatProtocolWorkloads = []workload{
	replyWorkload("reply-live", liveReply, 1000, 200_000),
	replyWorkload("reply-late", lateReply, 1000, 200_000),
}

// replyWorkload has no target for the small reply, whose time is that of a few syncs or of one call to Temporal.
func replyWorkload(name string, run func(*trial) error, small, large int) workload {
	return workload{
		name: name, run: run, temporal: true, entrants: atSizes([]string{viaAISDK, viaAGUI, plainSSE}, small, large),
		targets: []target{target{of: viaAISDK, against: plainSSE, bound: 1}.at(large), target{of: viaAGUI, against: plainSSE, bound: 1}.at(large)},
	}
}

// liveReply is timed from the first token's Send, with the client already connected. The activity does not pause.
func liveReply(t *trial) error {
	r, err := startReply(t)
	if err != nil {
		return err
	}
	resp, err := http.Get(r.url)
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }() // It was only read.
	took, err := t.timed(func() error {
		close(r.begin)
		return r.read(resp)
	})
	t.reportTime("", took)
	return err
}

// lateReply is the median time of a whole request, once all the tokens are in the store.
func lateReply(t *trial) error {
	r, err := startReply(t)
	if err != nil {
		return err
	}
	close(r.begin)
	get := func() error {
		resp, err := http.Get(r.url)
		if err != nil {
			return err
		}
		defer func() { _ = resp.Body.Close() }() // It was only read.
		return r.read(resp)
	}
	if err := get(); err != nil {
		return err
	}
	var times []time.Duration
	_, err = t.timed(func() error {
		// The pause keeps the requests within the provider's budget of calls to Temporal.
		for start := time.Now(); time.Since(start) < t.Settings.Duration; time.Sleep(50 * time.Millisecond) {
			began := time.Now()
			if err := get(); err != nil {
				return err
			}
			times = append(times, time.Since(began))
		}
		return nil
	})
	if err == nil {
		t.reportTime("", percentile(times, 50))
	}
	return err
}

// A timedReply has begun, and its activity waits for begin to be closed.
type timedReply struct {
	url, text string
	begin     chan struct{}
}

func startReply(t *trial) (*timedReply, error) {
	store, err := t.openStore()
	if err != nil {
		return nil, err
	}
	h, err := t.host(store)
	if err != nil {
		return nil, err
	}
	events, tokens := t.events(), make([]string, t.Size)
	for i := range tokens {
		tokens[i] = events[i%len(events)].Text
	}
	turn, opened := webchat.Turn{ID: "turn", ChatID: workflowID}, make(chan struct{})
	r := &timedReply{text: strings.Join(tokens, ""), begin: make(chan struct{})}
	err = h.serve(func(ctx workflow.Context) error {
		if err := provider.Reply(ctx, turn, func(provider.Topic[webchat.Part]) error { return startActivity(ctx).Get(ctx, nil) }); err != nil {
			return err
		}
		return forever(ctx)
	}, func(ctx context.Context) error {
		p, err := provider.NewTopic[string](turn.Topic()).Producer(ctx)
		close(opened)
		<-r.begin
		for i := 0; i < len(tokens) && err == nil; i++ {
			err = p.Send(ctx, tokens[i])
		}
		return err
	})
	if err == nil {
		_, err = h.start(workflowID)
	}
	if err != nil {
		return nil, err
	}
	select {
	case <-opened:
	case <-t.ctx.Done():
	}
	r.url, err = h.serveReply(turn)
	return r, err
}

// serveReply returns the URL of the turn's reply in the trial's protocol.
func (h *host) serveReply(turn webchat.Turn) (string, error) {
	plain, err := h.streams.Handler(func(*http.Request, streambed.Name, web.Action) error { return nil }, web.Options{})
	if err != nil {
		return "", err
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch h.System {
		case viaAISDK:
			aisdk.Serve(w, r, h.streams.Chat(workflowID), &aisdk.Request{Turn: turn})
		case viaAGUI:
			agui.Serve(w, r, h.streams.Chat(workflowID), &agui.Request{Turn: turn})
		default:
			plain.ServeHTTP(w, r)
		}
	}))
	h.later(func() error {
		plain.Close()
		server.Close()
		return nil
	})
	return server.URL + "/v1/workflow/" + workflowID + "?offset=-1&live=sse&superseded=skip&topic=" + url.QueryEscape(turn.Topic()), nil
}

// read joins the tokens of a response in any of the protocols, until it has as much text as was sent.
func (r *timedReply) read(resp *http.Response) error {
	var text strings.Builder
	lines := bufio.NewScanner(resp.Body)
	lines.Buffer(nil, 4<<20)
	for text.Len() < len(r.text) && lines.Scan() {
		var records []struct{ Value any }
		var event struct{ Delta string }
		var err error
		if data := bytes.TrimPrefix(lines.Bytes(), []byte("data:")); bytes.HasPrefix(data, []byte("[")) {
			err = json.Unmarshal(data, &records)
		} else if bytes.HasPrefix(data, []byte(" {")) {
			err = json.Unmarshal(data, &event)
		}
		if err != nil {
			return err
		}
		text.WriteString(event.Delta)
		for _, record := range records {
			token, _ := record.Value.(string)
			text.WriteString(token)
		}
	}
	if text.String() != r.text {
		return errors.Join(lines.Err(), fmt.Errorf("the client's %d bytes differ from the reply's %d", text.Len(), len(r.text)))
	}
	return nil
}
