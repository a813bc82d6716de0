package main

import (
	"errors"
	"slices"
	"time"
)

var aheadByDefault = target{of: keeping, against: bestPeer, bound: 1.5}

// restWorkloads measure data at rest.
var restWorkloads = []workload{
	catchup("catchup", eventBodies, 5_000_000, 100, target{against: "redis", bound: 10}, target{against: "pebble", bound: 3}, aheadByDefault).with(bareKeep),
	catchup("catchup-tokens", tokenBodies, 1_000_000, 100, aheadByDefault).with(bareKeep),
	catchup("catchup-documents", documentBodies, 100_000, 10, target{against: bestPeer, bound: 1.5}).with(bareLog),
	catchup("catchup-blobs", blobBodies, 2_000, 1, target{against: bestPeer, bound: 1.2}),
	{name: "disk", entrants: entrants(peers...), run: disk, once: true, targets: []target{{against: bestPeer, bound: 0.5}}},
}

// catchup has one reader go through one stream after a reopen. The files are in the kernel's cache.
func catchup(name string, data dataset, records, batch int, targets ...target) workload {
	prepare := func(t *trial) error {
		s, err := t.open()
		if err == nil {
			err = load(s, data(t), 1, t.catchupRecords(records), batch)
		}
		if err != nil {
			return err
		}
		return s.settle()
	}
	run := func(t *trial) error {
		s, err := t.open()
		if err != nil {
			return err
		}
		records := t.catchupRecords(records)
		touched, took, err := touchAll(t, s)
		t.reportRate("", records, took)
		bodies := data(t)
		for from, i := bodies.feed(0), 0; i < records; i++ {
			touched -= touch(from.next())
		}
		if err == nil && touched != 0 {
			err = errors.New("the timed read saw other bytes than were written")
		}
		return errors.Join(err, check(s, bodies, 1, func(int) (int, int) { return 0, records }))
	}
	return workload{name: name, entrants: slices.Insert(entrants(peers...), 1, entrant{System: keeping}), prepare: prepare, run: run, targets: targets}
}

// with returns the workload with one more system.
func (w workload) with(system string) workload {
	w.entrants = append(w.entrants, entrant{System: system})
	return w
}

// touchAll times a read of stream 0, and sums [touch] over its records.
func touchAll(t *trial, s system) (touched int, took time.Duration, err error) {
	if bare, ok := s.(*segmentLog); ok {
		return bare.touchAll(t)
	}
	took, err = t.timed(func() error { return s.read(0, func(body []byte) { touched += touch(body) }) })
	return touched, took, err
}

// catchupRecords gives a fifth of the records to the peers that are read through a socket, which would otherwise take minutes.
func (t *trial) catchupRecords(records int) int {
	if t.System == "redis" || t.System == "jetstream" || t.System == postgresRows {
		records /= 5
	}
	return t.Settings.scaled(records)
}

// touch reads one byte in each cache line of a body.
func touch(body []byte) int {
	sum := len(body)
	for i := 0; i < len(body); i += 64 {
		sum += int(body[i])
	}
	return sum
}

const (
	// A stream this long fills several of JetStream's blocks, and it compresses only full ones.
	diskStreams, diskRecords = 4, 200_000
	// settleFor outlasts the time after which Streambed takes a stream for cold.
	settleFor = 12 * time.Second
)

// disk counts every file, after a rest and a reopen.
func disk(t *trial) error {
	data, diskRecords := eventBodies(t), t.Settings.scaled(diskRecords)
	s, err := t.open()
	if err != nil {
		return err
	}
	batch, rest := 100, time.Duration(0)
	switch t.System {
	case ours:
		batch, rest = 1, settleFor
	case "jetstream":
		// An atomic batch would add headers to each record.
		batch = 1
	}
	if err := errors.Join(load(s, data, diskStreams, diskRecords, batch), t.sleep(rest), s.settle(), t.close()); err != nil {
		return err
	}
	if s, err = t.open(); err != nil {
		return err
	}
	if err := errors.Join(check(s, data, diskStreams, func(int) (int, int) { return 0, diskRecords }), t.close()); err != nil {
		return err
	}
	size, err := t.diskBytes()
	t.report("", float64(size)/float64(diskStreams*diskRecords), bytesPerRecord)
	return err
}
