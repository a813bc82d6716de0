package main

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/streambed/streambed"
)

// growthWorkloads run the store at one size and at ten times it.
var growthWorkloads = []workload{
	{
		name: "streams", entrants: tenfold(100_000), prepare: createStreams, run: reopenStreams,
		targets: []target{{figure: "/reopen@1000000", bound: 1000}, {figure: "/memory@1000000", bound: 256}, {figure: "/create-memory@1000000", bound: 256}},
	},
	{name: "seek", entrants: tenfold(1_000_000), prepare: writeLongStream, run: seek},
	{name: "truncation", entrants: tenfold(10_000_000), run: truncation, once: true},
}

// streamBody needs no table of bodies, which would count as the store's memory.
func streamBody(stream int) []byte { return fmt.Appendf(nil, "%0110d", stream) }

func createStreams(t *trial) error {
	s, err := t.open()
	if err != nil {
		return err
	}
	took, err := t.timed(func() error {
		return each(t.Size, 256, func(i int) error {
			write, err := s.writer(i)
			if err != nil {
				return err
			}
			return write([][]byte{streamBody(i)})
		})
	})
	t.reportRate("/create", t.Size, took)
	return errors.Join(err, t.reportMemory("/create-memory"))
}

// visitedStreams is more than the store keeps in memory.
const visitedStreams = 100_000

// reopenStreams times an open and the first read, and then reads streams at random.
func reopenStreams(t *trial) error {
	start := time.Now()
	s, err := t.open()
	if err != nil {
		return err
	}
	visit := func(int) error {
		stream, right := rand.N(t.Size), false
		err := s.read(stream, func(body []byte) { right = bytes.Equal(body, streamBody(stream)) })
		if err == nil && !right {
			err = fmt.Errorf("stream %d has lost its record", stream)
		}
		return err
	}
	if err := visit(0); err != nil {
		return err
	}
	t.reportTime("/reopen", time.Since(start))
	took, err := t.timed(func() error { return each(visitedStreams, 2, visit) })
	t.reportRate("/read", visitedStreams, took)
	return errors.Join(err, t.reportMemory("/memory"))
}

const (
	rareTopic = "rare"
	rareEvery = 10_000
)

func writeLongStream(t *trial) error {
	store, err := t.openStore()
	if err != nil {
		return err
	}
	data := eventBodies(t)
	p, err := (&streambedSystem{ctx: t.ctx, store: store}).producer(0)
	for i := 0; i < t.Size && err == nil; i++ {
		entry := streambed.Entry{Body: data[i%len(data)]}
		if i%rareEvery == 0 {
			entry.Topic = rareTopic
		}
		err = p.Send(t.ctx, entry)
	}
	return errors.Join(err, p.Flush(t.ctx), store.Tidy(t.ctx))
}

func seek(t *trial) error {
	store, err := t.openStore()
	if err != nil {
		return err
	}
	info, err := store.Lookup(t.ctx, streamName(0))
	data, size := eventBodies(t), int64(t.Size)
	// read wants count records that are step apart.
	read := func(req streambed.ReadRequest, first, step, count int64) error {
		req.Stream = info.ID
		for page, err := range store.Follow(t.ctx, req) {
			for _, r := range page.Records {
				if r.Offset != first || !bytes.Equal(r.Body, data[int(first)%len(data)]) {
					return fmt.Errorf("offset %d came in place of %d", r.Offset, first)
				}
				first, count = first+step, count-1
			}
			if err != nil || count == 0 {
				return err
			} else if !page.More {
				break
			}
		}
		return fmt.Errorf("%d records are missing", count)
	}
	median := func(figure string, times int, f func() error) {
		took := make([]time.Duration, times)
		for i := 0; i < times && err == nil; i++ {
			took[i], err = t.timed(f)
		}
		t.reportTime(figure, percentile(took, 50))
	}
	rare := []string{rareTopic}
	median("/rare-topic", 1, func() error { return read(streambed.ReadRequest{Topics: rare}, 0, rareEvery, size/rareEvery) })
	median("", 500, func() error {
		at := rand.N(size)
		return read(streambed.ReadRequest{Start: streambed.At(at), Limit: 1}, at, 1, 1)
	})
	median("/last-100", 100, func() error { return read(streambed.ReadRequest{Start: streambed.Last(100)}, size-100, 1, 100) })
	median("/last-10-rare", 100, func() error {
		return read(streambed.ReadRequest{Start: streambed.Last(10), Topics: rare}, size-10*rareEvery, rareEvery, 10)
	})
	return errors.Join(err, t.reportMemory("/memory"))
}

const truncatedStreams, keptRecords = 16, 10_000

// truncation appends batches of 100 to streams that keep only their newest records, and watches the directory.
func truncation(t *trial) error {
	store, err := t.openStore()
	if err != nil {
		return err
	}
	s := &streambedSystem{ctx: t.ctx, store: store, policy: streambed.Policy{MaxRecords: keptRecords}}
	data, count := eventBodies(t), t.Size/truncatedStreams
	var peak int64
	took, err := t.timed(func() error {
		loaded := make(chan error, 1)
		go func() { loaded <- load(s, data, truncatedStreams, count, 100) }()
		for {
			size, err := t.diskBytes()
			if peak = max(peak, size); err != nil {
				return err
			}
			select {
			case err := <-loaded:
				return err
			case <-time.After(100 * time.Millisecond):
			}
		}
	})
	t.reportRate("", t.Size, took)
	t.report("/disk", float64(peak)/(1<<20), mebibytes)
	return errors.Join(err, t.reportMemory("/memory"), check(s, data, truncatedStreams, func(int) (int, int) { return count - keptRecords, count }))
}
