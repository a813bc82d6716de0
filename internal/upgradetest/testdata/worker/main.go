// A user's worker, which compiles against the first release and this one. Its arguments are
// Temporal's address, a namespace, a task queue, a kind of store and that store's location.
//
// It replies once when it has started, and then once to each line of its input. It stops gracefully when that ends.
package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"os"
	"strings"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"
	"google.golang.org/grpc"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/engine"
	"github.com/streambed/streambed/postgres"
	"github.com/streambed/streambed/provider"
	"github.com/streambed/streambed/remote"
)

func main() {
	if err := run(os.Args[1], os.Args[2], os.Args[3], os.Args[4], os.Args[5]); err != nil {
		reply(nil, err)
		os.Exit(1)
	}
}

func run(address, namespace, queue, kind, location string) (err error) {
	store, err := openStore(kind, location)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close()) }()
	a := &app{namespace: namespace, streams: provider.New(store, hooks), faults: newFaults()}
	defer func() { err = errors.Join(err, a.streams.Close()) }()

	a.client, err = client.Dial(client.Options{
		HostPort: address, Namespace: namespace, Plugins: []client.Plugin{a.streams}, Logger: log.NewStructuredLogger(slog.Default()),
		ConnectionOptions: client.ConnectionOptions{DialOptions: []grpc.DialOption{grpc.WithChainUnaryInterceptor(a.faults.intercept)}},
	})
	if err != nil {
		return err
	}
	defer a.client.Close()

	w := worker.New(a.client, queue, worker.Options{
		Interceptors:                 []interceptor.WorkerInterceptor{&observer{observe: a.faults.observe}},
		StickyScheduleToStartTimeout: time.Second,
		MaxHeartbeatThrottleInterval: time.Second,
		DeadlockDetectionTimeout:     time.Minute,
	})
	registerWorkflows(w)
	w.RegisterActivity(Produce)
	if err := w.Start(); err != nil {
		return err
	}
	defer w.Stop()

	reply(nil, nil)
	lines := bufio.NewScanner(os.Stdin)
	for lines.Scan() {
		reply(a.do(strings.Fields(lines.Text())))
	}
	return lines.Err()
}

type closingStore interface {
	streambed.Store
	Close() error
}

func openStore(kind, location string) (closingStore, error) {
	switch kind {
	case "server":
		return remote.Dial(context.Background(), location, remote.Options{})
	case "postgres":
		return postgres.Open(context.Background(), location, postgres.Options{})
	}
	return engine.Open(location, engine.Options{})
}

func reply(value any, err error) {
	message := map[string]any{"value": value}
	if err != nil {
		message["error"] = err.Error()
	}
	_ = json.NewEncoder(os.Stdout).Encode(message) // Only a test that has ended does not read it.
}
