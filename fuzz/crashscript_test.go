package fuzz

import (
	"fmt"
	"log/slog"
	"math/rand/v2"

	"github.com/cespare/xxhash/v2"
	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/engine"
	"github.com/streambed/streambed/protocol"
)

// What each writer writes at each step is fixed, so a store can be checked, and
// its writers resumed, from nothing but counts. Only the interleaving varies.
const (
	crashDir       = "data/streams"
	crashStreams   = 2
	crashProducers = 2
	// A producer's step is crashBatch records, and it starts a new attempt every crashAttemptSteps.
	crashBatch, crashAttemptSteps = 2, 7
	// A task is crashTaskRecords records. Every crashDropEvery-th is dropped.
	crashTaskRecords, crashDropEvery = 3, 4
	// One passing stream in crashEraseEvery is erased, which replaces the store's logs and manifest.
	crashEraseEvery = 8
)

// crashOptions make a store small enough to flush and compact every few writes.
func crashOptions(disk vfs.FS) engine.Options {
	return engine.Options{FS: disk, MemoryBytes: 128 << 10, Logger: slog.New(slog.DiscardHandler)}
}

var crashNoise = func() []byte {
	noise := make([]byte, 128<<10)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	return noise
}()

// crashEntry is mostly a token, but can be larger than a block of the disk, half a memtable or a block of the log.
func crashEntry(stream int, producer string, attempt, sequence int64) streambed.Entry {
	hash := xxhash.Sum64String(crashLabel(fmt.Sprint(stream, producer), attempt, sequence))
	size := 8 + hash>>40%100
	switch pick := hash % 128; {
	case pick == 0:
		size += 33 << 10
	case pick < 12:
		size *= 50
	}
	return streambed.Entry{Topic: []string{"a", "b"}[hash>>8%2], Body: crashNoise[hash>>16%(64<<10):][:size]}
}

func crashLabel(producer string, attempt, sequence int64) string {
	return fmt.Sprint(producer, "/", attempt, "/", sequence)
}

func crashName(stream int) streambed.Name { return streambed.Name{ID: fmt.Sprint("stream-", stream)} }

// crashPassing names the nth of a series of streams, each deleted once the next is made.
func crashPassing(n int64) streambed.Name { return streambed.Name{ID: fmt.Sprintf("passing-%06d", n)} }

func crashProducer(p int) string { return fmt.Sprint("p", p) }

func crashAppend(stream int, id streambed.StreamID, p int, step int64) streambed.AppendRequest {
	req := streambed.AppendRequest{
		Stream: id, Producer: crashProducer(p), Attempt: step/crashAttemptSteps + 1, Sequence: step % crashAttemptSteps * crashBatch,
	}
	for i := range int64(crashBatch) {
		req.Entries = append(req.Entries, crashEntry(stream, req.Producer, req.Attempt, req.Sequence+i))
	}
	return req
}

func crashDropped(n int64) bool { return n%crashDropEvery == crashDropEvery-1 }

// crashPromoted counts the promoted among the first n tasks, and crashNth is the number of the task promoted after that many.
func crashPromoted(n int64) int64   { return n - n/crashDropEvery }
func crashNth(promoted int64) int64 { return promoted + promoted/(crashDropEvery-1) }

// crashTask also truncates, so that a task has an effect besides its records.
func crashTask(stream int, n int64) (streambed.Task, protocol.Effects) {
	effects := protocol.Effects{Truncate: n}
	for i := range int64(crashTaskRecords) {
		entry := crashEntry(stream, "", 1, crashPromoted(n)*crashTaskRecords+i)
		if crashDropped(n) {
			entry.Topic = "dropped"
		}
		effects.Entries = append(effects.Entries, entry)
	}
	return streambed.Task{ID: fmt.Sprint(n), Run: "run", Started: n}, effects
}
