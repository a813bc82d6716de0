package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"
)

// httpWorkloads give 'streambed serve' and the Durable Streams project's server the same requests. The last has no such peer.
var httpWorkloads = append(through(openServedHTTP,
	overHTTP(workload{name: "http-append", run: func(t *trial) error { return appends(httpBodies, t.Size, 1)(t) }}, 1, 64),
	overHTTP(workload{name: "http-batch", run: func(t *trial) error { return appends(httpBodies, 4, t.Size)(t) }}, 10, 1000),
	overHTTP(workload{name: "http-catchup", prepare: loadOverHTTP, run: catchUpOverHTTP}, 1000, 200_000),
	overHTTP(workload{name: "sse-chats", run: sseChats}, 10, 100),
), foreignAppend)

func overHTTP(w workload, small, large int) workload {
	w.entrants = atSizes([]string{ours, durableStreams}, small, large)
	w.targets = []target{noPeerAhead.at(large), noPeerAhead.at(small)}
	return w
}

// httpBodies are events as JavaScript writes them, since the Node server parses each and writes it again.
func httpBodies(t *trial) (all bodies) {
	for _, e := range t.events() {
		var body bytes.Buffer
		encoder := json.NewEncoder(&body)
		encoder.SetEscapeHTML(false)
		_ = encoder.Encode(e) // It has no field that can fail.
		all = append(all, bytes.TrimSpace(body.Bytes()))
	}
	return all
}

func loadOverHTTP(t *trial) error {
	s, err := t.open()
	if err != nil {
		return err
	}
	return load(s, httpBodies(t), 1, t.Size, 1000)
}

// catchUpOverHTTP reads a stream from its start, again and again if it is short.
func catchUpOverHTTP(t *trial) error {
	s, err := t.open()
	if err != nil {
		return err
	}
	read := 0
	took, err := t.timed(func() (err error) {
		for start := time.Now(); err == nil && time.Since(start) < t.Settings.Duration/2; {
			err = s.read(0, func([]byte) { read++ })
		}
		return err
	})
	t.reportRate("", read, took)
	return errors.Join(err, check(s, httpBodies(t), 1, func(int) (int, int) { return 0, t.Size }))
}

// sseChats is chats with a fixed number of streams, each with a writer that posts and a reader of server-sent events.
func sseChats(t *trial) error {
	room, err := newChatRoom(t, func(ctx context.Context, t *trial, fail context.CancelCauseFunc) (chatOpener, error) {
		s, err := t.open()
		return func(first int) ([]chat, error) {
			c, err := s.(*httpSystem).chat(ctx, first, fail)
			return []chat{c}, err
		}, err
	})
	if err != nil {
		return err
	}
	room.patient = true
	outcome, err := room.probe(t.Size, t.Settings.Duration)
	t.reportTime("", outcome.p99)
	return err
}

// chat posts, in each request, whatever has queued up during the last.
func (s *httpSystem) chat(ctx context.Context, stream int, fail context.CancelCauseFunc) (chat, error) {
	write, err := s.writer(stream)
	queue := make(chan []byte, window)
	go drainInBatches(ctx, fail, queue, write)
	send := func(e event) error {
		body, err := json.Marshal(e)
		select {
		case queue <- body:
		case <-ctx.Done():
		}
		return err
	}
	return chat{send, func(yield func(event, error) bool) {
		if err := s.subscribe(ctx, stream, func(e event) bool { return yield(e, nil) }); err != nil {
			yield(event{}, err)
		}
	}}, err
}

func (s *httpSystem) subscribe(ctx context.Context, stream int, visit func(event) bool) error {
	resp, err := s.request(ctx, http.MethodGet, stream, "?offset=-1&live=sse", nil)
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }() // It was only read.
	lines := bufio.NewScanner(resp.Body)
	lines.Buffer(nil, 4<<20)
	for lines.Scan() {
		if !bytes.HasPrefix(lines.Bytes(), []byte("data:[")) {
			continue
		}
		var events []event
		if err := json.Unmarshal(lines.Bytes()[len("data:"):], &events); err != nil {
			return err
		}
		for _, e := range events {
			if !visit(e) {
				return nil
			}
		}
	}
	return lines.Err()
}
