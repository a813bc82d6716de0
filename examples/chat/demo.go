package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"go.temporal.io/sdk/client"

	"github.com/streambed/streambed/internal/devserver"
)

// demo streams text through a worker that it kills half way, and checks what arrives.
func demo(ctx context.Context, text string) error {
	server, err := devserver.Start(ctx, os.Stderr)
	if err != nil {
		return err
	}
	defer func() { _ = server.Stop() }()
	c, err := client.DialContext(ctx, server.ClientOptions())
	if err != nil {
		return err
	}
	defer c.Close()

	dir, err := os.MkdirTemp("", "streambed-chat-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	// The text goes by path, since Temporal limits an argument to 2 MB.
	prompt := filepath.Join(dir, "reply.txt")
	if err := os.WriteFile(prompt, []byte(text), 0o600); err != nil {
		return err
	}
	run, err := c.ExecuteWorkflow(ctx, client.StartWorkflowOptions{
		ID: workflowID, TaskQueue: taskQueue,
		// Short, as a task that dies with its worker waits this long; but a replay of the whole text must fit.
		WorkflowTaskTimeout: 2*time.Second + time.Duration(len(text))*4*time.Microsecond,
	}, Chat, prompt)
	if err != nil {
		return err
	}

	s := &screen{out: bufio.NewWriter(os.Stdout)}
	config := workerConfig{Address: server.Address, Namespace: server.Namespace, Dir: filepath.Join(dir, "streams")}
	follow := func(until func() bool) error {
		config.After = s.cursor
		for e, err := range spawnWorker(ctx, config) {
			if err != nil {
				return err
			}
			if err := s.show(e); err != nil || until() {
				return err
			}
		}
		return nil
	}
	s.note("Temporal is at %s. Starting a worker.\n", server.Address)
	if err := follow(func() bool { return 2*s.reply.Len() >= len(text) }); err != nil {
		return err
	}
	s.note("Killed the worker with SIGKILL. A new one resumes after cursor %s.", s.cursor)
	if err := follow(func() bool { return false }); err != nil {
		return err
	}
	var words int
	if err := run.Get(ctx, &words); err != nil {
		return err
	}
	if err := check(text, s.reply.String(), words); err != nil {
		return err
	}
	s.note("OK: the reader's %d bytes match the input.", len(text))
	return nil
}

// check compares the input with the reader's reply, and with the workflow's count of words.
func check(text, reply string, words int) error {
	if reply != text {
		return fmt.Errorf("the reader's %d bytes differ from the input's %d", len(reply), len(text))
	}
	want := 0
	for range splitWords(text) {
		want++
	}
	if words != want {
		return fmt.Errorf("the workflow read %d words, but the input has %d", words, want)
	}
	return nil
}
