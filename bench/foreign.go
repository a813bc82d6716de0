package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strconv"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/web"
)

// goActivity is an activity that calls Producer.Append.
const goActivity = "go-activity"

// foreignAppend has one activity append so many records at a time, and wait for each append. Streambed's
// does that over HTTP, as one in another language would. The handler shares its process, and so its cores.
var foreignAppend = workload{
	name: "foreign-append", entrants: atSizes([]string{ours, goActivity}, 1, 100), temporal: true, run: timeActivityAppends,
}

// An eventAppender returns once the events are durable.
type eventAppender func([]event) error

func timeActivityAppends(t *trial) error {
	store, err := t.openStore()
	if err != nil {
		return err
	}
	h, err := t.host(store)
	if err != nil {
		return err
	}
	open := openGoAppender
	if t.System == ours {
		if open, err = h.serveActivities(); err != nil {
			return err
		}
	}
	events := t.events()
	err = h.serve(func(ctx workflow.Context) (count int, _ error) {
		err := startActivity(ctx).Get(ctx, &count)
		return count, err
	}, func(ctx context.Context) (int, error) { return t.appendFlatOut(ctx, open, events) })
	if err != nil {
		return err
	}
	run, err := h.start(workflowID)
	if err != nil {
		return err
	}
	var count int
	if err := run.Get(t.ctx, &count); err != nil {
		return err
	}
	return checkAppended(streambedRelay{h}, events, count)
}

// appendFlatOut runs in the activity, and returns how many events it appended. The first append, with the opening of the attempt, is timed apart.
func (t *trial) appendFlatOut(ctx context.Context, open func(context.Context) (eventAppender, error), events []event) (count int, _ error) {
	began, batch := time.Now(), make([]event, t.Size)
	write, err := open(ctx)
	if err != nil {
		return 0, err
	}
	next := func() error {
		for i := range batch {
			batch[i] = events[(count+i)%len(events)]
		}
		count += len(batch)
		return write(batch)
	}
	if err := next(); err != nil {
		return 0, err
	}
	first := time.Since(began)
	var latencies []time.Duration
	took, err := t.timed(func() (err error) {
		for start := time.Now(); err == nil && time.Since(start) < t.Settings.Duration; {
			sent := time.Now()
			err = next()
			latencies = append(latencies, time.Since(sent))
		}
		return err
	})
	if err == nil {
		t.reportRate("", count-len(batch), took)
		t.reportTime("/latency", percentile(latencies, 50))
		t.reportTime("/first", first)
	}
	return count, err
}

func openGoAppender(ctx context.Context) (eventAppender, error) {
	p, err := eventTopic.Producer(ctx)
	return func(events []event) error {
		_, err := p.Append(ctx, events...)
		return err
	}, err
}

// serveActivities starts a handler, and returns what opens an activity's appender on it.
func (h *host) serveActivities() (func(context.Context) (eventAppender, error), error) {
	handler, err := h.streams.Handler(func(*http.Request, streambed.Name, web.Action) error { return nil }, web.Options{Activities: true})
	if err != nil {
		return nil, err
	}
	server := httptest.NewServer(handler)
	h.later(func() error {
		handler.Close()
		server.Close()
		return nil
	})
	return func(ctx context.Context) (eventAppender, error) {
		info, sequence := activity.GetInfo(ctx), 0
		query := url.Values{
			"run": {info.WorkflowExecution.RunID}, "as": {info.ActivityID}, "topic": {eventTopic.Name()},
			"attempt": {fmt.Sprint(info.Attempt)}, "scheduled": {fmt.Sprint(info.StartedTime.UnixMilli())},
		}
		prefix := server.URL + "/v1/workflow/" + workflowID + "?" + query.Encode() + "&sequence="
		return func(events []event) error {
			target := prefix + strconv.Itoa(sequence)
			sequence += len(events)
			return postEvents(server.Client(), target, events)
		}, nil
	}, nil
}

func postEvents(client *http.Client, target string, events []event) error {
	body, err := json.Marshal(events)
	if err != nil {
		return err
	}
	resp, err := client.Post(target, "application/json", bytes.NewReader(body))
	if err != nil {
		return err
	}
	text, err := io.ReadAll(resp.Body)
	if resp.StatusCode != http.StatusNoContent {
		err = fmt.Errorf("POST: %s: %s", resp.Status, text)
	}
	return errors.Join(err, resp.Body.Close())
}

// checkAppended reads the stream to its end.
func checkAppended(r relay, events []event, count int) error {
	read := 0
	for e, err := range r.subscribe() {
		if err != nil {
			return err
		}
		if e != events[read%len(events)] {
			return fmt.Errorf("event %d is %+v", read, e)
		}
		read++
	}
	if read != count {
		return fmt.Errorf("the stream has %d of %d events", read, count)
	}
	return nil
}
