package main

import (
	"sync/atomic"
	"time"
)

var noPeerAhead = target{against: bestPeer, bound: 1}

var appendWorkloads = []workload{
	{
		name: "append-1x1", entrants: peersAnd(diskLimit), run: appends(eventBodies, 1, 1),
		targets: []target{{against: diskLimit, bound: 0.75}, noPeerAhead},
	},
	{
		name: "append-64x1", entrants: peersAnd(redisAuto, bareLog), run: appends(eventBodies, 64, 1),
		targets: []target{{against: "redis", bound: 2.5}, {against: bestPeer, bound: 1.5}},
	},
	{name: "append-16x100", entrants: peersAnd(bareLog), run: appends(eventBodies, 16, 100), targets: []target{{against: bestPeer, bound: 4}}},
	{name: "send-64", entrants: entrants(peers...), run: sends(64), targets: []target{{against: bestPeer, bound: 3}}},
	{name: "append-tokens", entrants: entrants(peers...), run: appends(tokenBodies, 16, 100), targets: []target{{against: bestPeer, bound: 2}}},
	{name: "append-documents", entrants: peersAnd(bareLog), run: appends(documentBodies, 16, 10), targets: []target{{against: bestPeer, bound: 2}}},
	{name: "append-blobs", entrants: peersAnd(bareFiles), run: appends(blobBodies, 4, 1), targets: []target{noPeerAhead}},
}

func peersAnd(others ...string) []entrant { return append(entrants(peers...), entrants(others...)...) }

// A loop writes to one stream until stop is set, and returns how many records are durable.
type loop func(from *feed, stop *atomic.Bool) (int, error)

// appends has writers, each with a stream of its own, that wait for each batch.
func appends(data dataset, writers, batch int) func(*trial) error {
	return func(t *trial) error {
		return writeFlatOut(t, data(t), writers, func(s system, stream int) (loop, error) { return batchLoop(s, stream, batch) })
	}
}

func batchLoop(s system, stream, batch int) (loop, error) {
	write, err := s.writer(stream)
	bodies := make([][]byte, batch)
	return func(from *feed, stop *atomic.Bool) (count int, err error) {
		for ; err == nil && !stop.Load(); count += batch {
			err = write(from.fill(bodies))
		}
		return count, err
	}, err
}

// window bounds the records that a pipelined producer has unacknowledged, in every system.
// It is the most that JetStream takes in one atomic batch by default.
const window = 1000

// windowed returns a send that waits for all that is unacknowledged, rather than let that pass the bound.
func windowed[T any](bound int, send func(T) error, flush func() error) func(T) error {
	unacknowledged := 0
	return func(record T) error {
		if unacknowledged == bound {
			if err := flush(); err != nil {
				return err
			}
			unacknowledged = 0
		}
		unacknowledged++
		return send(record)
	}
}

// sends has producers that wait only when their window is full. A system with no pipeline is given each window as a batch.
func sends(producers int) func(*trial) error {
	return func(t *trial) error {
		return writeFlatOut(t, eventBodies(t), producers, sendLoop)
	}
}

func sendLoop(s system, stream int) (loop, error) {
	p, pipelined := s.(pipeliner)
	if !pipelined {
		return batchLoop(s, stream, window)
	}
	send, flush, err := p.sender(stream)
	send = windowed(window, send, flush)
	return func(from *feed, stop *atomic.Bool) (count int, _ error) {
		for ; !stop.Load(); count++ {
			if err := send(from.next()); err != nil {
				return 0, err
			}
		}
		return count, flush()
	}, err
}

func writeFlatOut(t *trial, data bodies, streams int, newLoop func(s system, stream int) (loop, error)) error {
	s, err := t.open()
	loops, counts := make([]loop, streams), make([]int, streams)
	for i := 0; i < streams && err == nil; i++ {
		loops[i], err = newLoop(s, i)
	}
	if err != nil {
		return err
	}
	var stop atomic.Bool
	var total atomic.Int64
	took, err := t.timed(func() error {
		time.AfterFunc(t.Settings.Duration, func() { stop.Store(true) })
		return each(streams, streams, func(i int) (err error) {
			counts[i], err = loops[i](data.feed(i), &stop)
			total.Add(int64(counts[i]))
			return err
		})
	})
	if err != nil {
		return err
	}
	t.reportRate("", int(total.Load()), took)
	return check(s, data, streams, func(i int) (int, int) { return 0, counts[i] })
}
