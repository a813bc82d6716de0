package main

import (
	"bytes"
	"fmt"
)

// A system keeps numbered streams in a trial's directory, and syncs before it acknowledges. The trial closes it.
type system interface {
	// writer returns the only writer of a new stream.
	writer(stream int) (writer, error)
	// read visits a stream's bodies in order. They are valid only during the visit.
	read(stream int, visit func(body []byte)) error
	// settle does what the system offers to bring its files to rest.
	settle() error
}

// A writer returns once the bodies are durable.
type writer func(bodies [][]byte) error

// A pipeliner takes a record per call, and batches by itself.
type pipeliner interface {
	sender(stream int) (send func(body []byte) error, flush func() error, err error)
}

// diskLimit is a bare system: one write and one sync.
const diskLimit = "fdatasync"

var (
	peers   = []string{ours, "pebble", "tidwall", "redis", "jetstream"}
	systems = map[string]func(*trial) (system, error){
		ours: openStreambed, keeping: openStreambed, diskLimit: openDiskLimit, "pebble": openPebble, "tidwall": openTidwall,
		"redis": openRedis, redisAuto: openRedis, "jetstream": openJetStream, otherWorker: openPostgres, postgresRows: openRows,
		durableStreams: openDurableStreams, unused: openStreambed,
		bareLog: openSegmentLog, bareKeep: openSegmentLog, bareGRPC: openSegmentLog, bareFiles: openBareFiles,
	}
)

func (t *trial) open() (system, error) {
	if t.System == ours && t.openOurs != nil {
		return t.openOurs(t)
	}
	return systems[t.System](t)
}

// check compares each stream with what was written to it, of which kept gives the range.
func check(s system, data bodies, streams int, kept func(stream int) (from, to int)) error {
	return each(streams, 2, func(stream int) error {
		from, to := kept(stream)
		want, read, wrong := data.feed(stream), 0, 0
		want.at = (want.at + from) % len(data)
		err := s.read(stream, func(body []byte) {
			if read++; !bytes.Equal(body, want.next()) {
				wrong++
			}
		})
		if err == nil && (read != to-from || wrong > 0) {
			err = fmt.Errorf("stream %d has %d records, %d of them wrong; %d were written", stream, read, wrong, to-from)
		}
		return err
	})
}

// load writes count records to each of some new streams, in batches.
func load(s system, data bodies, streams, count, batch int) error {
	return each(streams, streams, func(stream int) error {
		write, err := s.writer(stream)
		from, bodies := data.feed(stream), make([][]byte, batch)
		for left := count; left > 0 && err == nil; left -= batch {
			err = write(from.fill(bodies[:min(left, batch)]))
		}
		return err
	})
}
