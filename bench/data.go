package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// findText returns the file that records are made from.
func findText(ctx context.Context, path string) (string, error) {
	if path == "" {
		root, err := exec.CommandContext(ctx, "go", "env", "GOROOT").Output()
		if err != nil {
			return "", fmt.Errorf("finding Go's copy of Opticks; name a text with -text: %w", err)
		}
		path = filepath.Join(strings.TrimSpace(string(root)), "src", "testdata", "Isaac.Newton-Opticks.txt")
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return "", fmt.Errorf("%w; name a text with -text", err)
	}
	// A short one would repeat within a compressor's window.
	if words := len(bytes.Fields(text)); words < minWords {
		return "", fmt.Errorf("%s has %d words, and the records need %d", path, words, minWords)
	}
	return path, nil
}

const (
	minWords      = 50_000
	tokenBytes    = 20
	documentBytes = 4 << 10
	blobBytes     = 256 << 10
	// replyTokens is how many events share a message id.
	replyTokens = 500
)

// An event is one token of a model's reply: about 110 bytes of JSON.
type event struct {
	Type    string `json:"type"`
	Message string `json:"message_id"`
	Index   int    `json:"index"`
	Role    string `json:"role"`
	Text    string `json:"text"`
	// Sent is set where latency is measured.
	Sent int64 `json:"sent,omitempty"`
}

func (t *trial) text() []byte {
	text, _ := os.ReadFile(t.Settings.Text) // findText has read it.
	return text
}

func (t *trial) events() (events []event) {
	random := rand.New(rand.NewPCG(1, 2))
	var id string
	for i, word := range strings.Fields(string(t.text())) {
		if i%replyTokens == 0 {
			id = fmt.Sprintf("msg_%016x", random.Uint64())
		}
		events = append(events, event{Type: "content_delta", Message: id, Index: i % replyTokens, Role: "assistant", Text: " " + word})
	}
	return events
}

// bodies are made before the clock starts. Each stream goes round them from a place of its own.
type bodies [][]byte

// A dataset makes one kind of body.
type dataset func(*trial) bodies

func eventBodies(t *trial) (all bodies) {
	for _, e := range t.events() {
		body, _ := json.Marshal(e) // It has no field that can fail.
		all = append(all, body)
	}
	return all
}

func tokenBodies(t *trial) bodies    { return cut(t.text(), tokenBytes) }
func documentBodies(t *trial) bodies { return cut(t.text(), documentBytes) }

func blobBodies(*trial) bodies {
	random := make([]byte, 64*blobBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(random) // It cannot fail.
	return cut(random, blobBytes)
}

func cut(data []byte, size int) (all bodies) {
	for ; len(data) >= size; data = data[size:] {
		all = append(all, data[:size:size])
	}
	return all
}

// A feed gives one stream's bodies in order.
type feed struct {
	bodies bodies
	at     int
}

func (b bodies) feed(stream int) *feed { return &feed{b, stream * 7919 % len(b)} }

func (f *feed) next() []byte {
	if f.at++; f.at == len(f.bodies) {
		f.at = 0
	}
	return f.bodies[f.at]
}

func (f *feed) fill(batch [][]byte) [][]byte {
	for i := range batch {
		batch[i] = f.next()
	}
	return batch
}
