package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
)

// durableStreams is the Node server of the Durable Streams project.
const durableStreams = "durable-streams"

// An httpSystem is a server of the Durable Streams protocol, in another process. Its streams hold JSON.
type httpSystem struct {
	ctx     context.Context
	client  *http.Client
	address string
}

func openServedHTTP(t *trial) (system, error) {
	address, err := t.serveCLI(t.Dir, "--http")
	return t.httpSystem(address), err
}

func openDurableStreams(t *trial) (system, error) {
	root, err := checkout(t.ctx)
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(root, "bench", "durablestreams")
	if _, err := os.Stat(filepath.Join(dir, "node_modules")); err != nil {
		if out, err := program(t.ctx, "npm", "ci", "--prefix", dir, "--ignore-scripts", "--no-audit", "--no-fund").CombinedOutput(); err != nil {
			return nil, fmt.Errorf("installing the server with npm: %w\n%s", err, out)
		}
	}
	address, err := t.startServer(func(ctx context.Context, port string) *exec.Cmd {
		return program(ctx, "node", filepath.Join(dir, "server.js"), t.Dir, port)
	})
	return t.httpSystem(address), err
}

func (t *trial) httpSystem(address string) *httpSystem {
	// Compression would only cost time on loopback.
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 1000, DisableCompression: true}}
	t.later(func() error {
		client.CloseIdleConnections()
		return nil
	})
	return &httpSystem{t.ctx, client, address}
}

// request returns a response that is a success, whose body the caller closes.
func (s *httpSystem) request(ctx context.Context, method string, stream int, query string, body []byte) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, "http://"+s.address+"/v1/stream/"+strconv.Itoa(stream)+query, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := s.client.Do(req)
	if err == nil && resp.StatusCode >= http.StatusMultipleChoices {
		text, readErr := io.ReadAll(resp.Body)
		return nil, errors.Join(fmt.Errorf("%s: %s: %s", method, resp.Status, text), readErr, resp.Body.Close())
	}
	return resp, err
}

// exchange makes a request, and reads the response's body into a buffer.
func (s *httpSystem) exchange(method string, stream int, query string, body []byte, into *bytes.Buffer) (http.Header, error) {
	resp, err := s.request(s.ctx, method, stream, query, body)
	if err != nil {
		return nil, err
	}
	into.Reset()
	_, err = into.ReadFrom(resp.Body)
	return resp.Header, errors.Join(err, resp.Body.Close())
}

func (s *httpSystem) writer(stream int) (writer, error) {
	var answer bytes.Buffer
	_, err := s.exchange(http.MethodPut, stream, "", nil, &answer)
	return func(bodies [][]byte) error {
		array := append(append([]byte("["), bytes.Join(bodies, []byte(","))...), ']')
		_, err := s.exchange(http.MethodPost, stream, "", array, &answer)
		return err
	}, err
}

func (s *httpSystem) read(stream int, visit func([]byte)) error {
	var page bytes.Buffer
	for offset := "-1"; ; {
		header, err := s.exchange(http.MethodGet, stream, "?offset="+url.QueryEscape(offset), nil, &page)
		if err != nil {
			return err
		}
		eachEvent(page.Bytes(), visit)
		if header.Get("Stream-Up-To-Date") != "" {
			return nil
		}
		offset = header.Get("Stream-Next-Offset")
	}
}

// eachEvent visits the elements of an array of events. A parser would cost more than the servers do.
func eachEvent(array []byte, visit func([]byte)) {
	// An event has no object inside it, and a quote in its text is escaped.
	const between = `},{"type":`
	rest := bytes.TrimSuffix(bytes.TrimPrefix(array, []byte("[")), []byte("]"))
	for len(rest) > 0 {
		end := bytes.Index(rest, []byte(between)) + 1
		if end == 0 {
			end = len(rest)
		}
		visit(rest[:end])
		rest = rest[min(end+1, len(rest)):]
	}
}

func (*httpSystem) settle() error { return nil }
