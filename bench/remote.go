package main

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"

	"github.com/streambed/streambed/remote"
)

// storeServer is the system of the process that serves a trial's store.
const storeServer = ours + "-server"

func init() {
	twiceRedis := target{against: "redis", bound: 2}
	remoteCatchup := catchup("remote-catchup", eventBodies, 5_000_000, 100, twiceRedis)
	remoteCatchup.entrants = entrants(ours, "redis")
	for _, w := range []workload{
		{name: "remote-append-64x1", entrants: entrants(ours, "redis", redisAuto), run: appends(eventBodies, 64, 1), targets: []target{{against: "redis", bound: 1}}},
		{name: "remote-send-64", entrants: entrants(ours, "redis"), run: sends(64), targets: []target{twiceRedis}},
		remoteCatchup,
		{name: "remote-tail-latency", entrants: entrants(ours, signals), temporal: true, run: tailLatency, targets: []target{{against: signals, bound: 1.0 / 20}}},
	} {
		w.run = overLoopback(w.run)
		workloads = append(workloads, w)
	}
}

// overLoopback has a trial reach Streambed as it does Redis: in another process.
func overLoopback(run func(*trial) error) func(*trial) error {
	return func(t *trial) error {
		if t.System == storeServer {
			return serveStore(t)
		}
		// This process runs no other trial.
		systems[ours] = openRemote
		return run(t)
	}
}

func openRemote(t *trial) (system, error) {
	spec := t.trialSpec
	spec.System = storeServer
	self, selfErr := os.Executable()
	data, jsonErr := json.Marshal(spec)
	server := exec.Command(self)
	server.Env, server.Stderr = append(os.Environ(), trialVar+"="+string(data)), os.Stderr
	stdin, inErr := server.StdinPipe()
	stdout, outErr := server.StdoutPipe()
	if err := errors.Join(selfErr, jsonErr, inErr, outErr, server.Start()); err != nil {
		return nil, err
	}
	t.later(func() error { return errors.Join(stdin.Close(), server.Wait()) })
	var address string
	if _, err := fmt.Fscanln(bufio.NewReader(stdout), &address); err != nil {
		return nil, err
	}
	store, err := remote.Dial(t.ctx, address, remote.Options{})
	if err != nil {
		return nil, err
	}
	t.later(store.Close)
	return &streambedSystem{ctx: t.ctx, store: store}, nil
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
