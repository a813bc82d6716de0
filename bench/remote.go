package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/streambed/streambed/remote"
)

// storeServer is the system of the process that serves a trial's store.
const storeServer = ours + "-server"

var twiceRedis = target{against: "redis", bound: 2}

// remoteWorkloads reach Streambed as they do Redis: in another process.
var remoteWorkloads = through(openRemote,
	workload{name: "remote-append-64x1", entrants: entrants(ours, "redis", redisAuto, bareGRPC), run: appends(eventBodies, 64, 1), targets: []target{{against: redisAuto, bound: 1.2}}},
	workload{name: "remote-send-64", entrants: entrants(ours, "redis"), run: sends(64), targets: []target{twiceRedis}},
	catchup("remote-catchup", eventBodies, 5_000_000, 100, twiceRedis).between(ours, "redis"),
	workload{name: "remote-tail-latency", entrants: entrants(ours, signals, bareGRPC), temporal: true, run: tailLatency, targets: []target{{against: signals, bound: 1.0 / 20}}},
)

func openRemote(t *trial) (system, error) {
	// The files are filled with no server.
	if t.Prepare {
		return openStreambed(t)
	}
	address, err := t.startOwnServer(storeServer)
	if err != nil {
		return nil, err
	}
	store, err := t.dial(address)
	return &streambedSystem{ctx: t.ctx, store: store}, err
}

// startOwnServer serves the trial's directory from another process of this program, and returns its address.
func (t *trial) startOwnServer(system string) (address string, err error) {
	spec := t.trialSpec
	spec.System = system
	server, specErr := spec.command(context.WithoutCancel(t.ctx))
	stdin, inErr := server.StdinPipe()
	stdout, outErr := server.StdoutPipe()
	if err := errors.Join(specErr, inErr, outErr, server.Start()); err != nil {
		return "", err
	}
	t.later(func() error { return errors.Join(stdin.Close(), server.Wait()) })
	_, err = fmt.Fscanln(bufio.NewReader(stdout), &address)
	return address, err
}

func (t *trial) dial(address string) (*remote.Client, error) {
	store, err := remote.Dial(t.ctx, address, remote.Options{})
	if err == nil {
		t.later(store.Close)
	}
	return store, err
}

// serveStore prints its address, and serves until its input ends.
func serveStore(t *trial) error {
	store, err := t.openStore()
	if err != nil {
		return err
	}
	server, err := remote.Serve(t.ctx, store, ":0", remote.ServerOptions{})
	if err != nil {
		return err
	}
	t.later(server.Close)
	fmt.Println(server.Addr())
	_, err = t.timed(func() error {
		_, err := io.Copy(io.Discard, os.Stdin)
		return err
	})
	return err
}
