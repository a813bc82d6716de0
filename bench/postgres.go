package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/streambed/streambed/internal/pgserver"
	"github.com/streambed/streambed/postgres"
)

const (
	postgresRows = "postgres-rows"
	// otherWorker is the system of the process that publishes what a trial's subscriber reads.
	otherWorker = ours + "-worker"
	// postgresVar holds the URL of the trial's server, for that process.
	postgresVar = "STREAMBED_BENCH_POSTGRES"
)

// postgresSettings are the same for both systems. The rest are PostgreSQL's defaults, which sync each commit.
var postgresSettings = []string{"shared_buffers = 1GB", "max_wal_size = 4GB"}

var thriceRows = target{against: postgresRows, bound: 3}

var postgresWorkloads = through(openPostgres,
	workload{name: "postgres-append-64x1", entrants: entrants(ours, postgresRows), run: appends(eventBodies, 64, 1)},
	workload{name: "postgres-send-64", entrants: entrants(ours, postgresRows), run: sends(64), targets: []target{thriceRows}},
	catchup("postgres-catchup", eventBodies, 5_000_000, 100, thriceRows).between(ours, postgresRows),
	workload{name: "postgres-tail-latency", entrants: entrants(ours, signals, postgresRows), temporal: true, run: tailBetweenProcesses, targets: []target{{against: signals, bound: 1.0 / 5}}},
)

// postgresURL starts the trial's server, unless the process that started this one has.
func (t *trial) postgresURL() (string, error) {
	if url := os.Getenv(postgresVar); url != "" {
		return url, nil
	}
	// Under root, the server runs as another user.
	if err := os.Chmod(filepath.Dir(t.Dir), 0o711); err != nil {
		return "", err
	}
	server, err := pgserver.StartIn(t.ctx, t.Dir, postgresSettings...)
	if err != nil {
		return "", err
	}
	t.later(func() error {
		server.Stop()
		return nil
	})
	return pgserver.URL(server), os.Setenv(postgresVar, pgserver.URL(server))
}

// A postgresSystem has a schema, where the embedded one has files.
type postgresSystem struct{ *streambedSystem }

func (t *trial) openPostgresStore() (*postgres.Store, error) {
	url, err := t.postgresURL()
	if err != nil {
		return nil, err
	}
	store, err := postgres.Open(t.ctx, url, postgres.Options{})
	if err == nil {
		t.later(store.Close)
	}
	return store, err
}

func openPostgres(t *trial) (system, error) {
	store, err := t.openPostgresStore()
	if err != nil {
		return nil, err
	}
	if t.Prepare {
		return postgresSystem{&streambedSystem{ctx: t.ctx, store: store}}, nil
	}
	return &streambedSystem{ctx: t.ctx, store: store}, nil
}

func (s postgresSystem) settle() error {
	return errors.Join(s.store.(*postgres.Store).Tidy(s.ctx), vacuum(s.ctx, os.Getenv(postgresVar)))
}

// tailBetweenProcesses is tailLatency with the worker in another process, whose own subscriber checks the events.
func tailBetweenProcesses(t *trial) error {
	if t.System != ours {
		return tailLatency(t)
	}
	h, err := t.hostSystem()
	if err != nil {
		return err
	}
	spec := t.trialSpec
	spec.System = otherWorker
	worker, ctx := errgroup.WithContext(t.ctx)
	worker.Go(func() error {
		_, err := spawn(t.ctx, spec, false)
		return err
	})
	count, _ := t.paced()
	events, latencies := t.events(), []time.Duration(nil)
	for record, err := range eventTopic.Subscribe(ctx, h.streams.Workflow(workflowID)) {
		e, i := record.Value, len(latencies)
		latencies = append(latencies, time.Since(time.Unix(0, e.Sent)))
		if e.Sent = 0; err == nil && e != events[i%len(events)] {
			err = fmt.Errorf("event %d is %+v", i, e)
		}
		if err != nil {
			return errors.Join(err, worker.Wait())
		} else if len(latencies) == count {
			break
		}
	}
	t.reportLatencies(latencies)
	return worker.Wait()
}
