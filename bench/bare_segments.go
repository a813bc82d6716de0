package main

import (
	"encoding/binary"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/segment"
)

// A segment in a bare log comes after its stream's number and its size, of four bytes each.
const frameHeaderBytes = 8

// A segmentLog is what Streambed's format and the disk cost with no store: it makes a segment of each batch, in a bare log.
type segmentLog struct {
	// log makes a new file, so a trial that only reads never calls it.
	log    func() (*groupCommit, error)
	mapped func() ([]byte, error)
	keep   bool
}

func openSegmentLog(t *trial) (system, error) {
	mapped := func() ([]byte, error) { return t.mapFile(bareLogFile) }
	return &segmentLog{log: sync.OnceValues(t.openGroupCommit), mapped: sync.OnceValues(mapped), keep: t.System == bareKeep}, nil
}

func (s *segmentLog) writer(stream int) (writer, error) {
	log, err := s.log()
	var records []streambed.Record
	var frame []byte
	var sum segment.Sum
	var end int64
	return func(bodies [][]byte) error {
		if len(records) != len(bodies) {
			records = make([]streambed.Record, len(bodies))
		}
		now := time.Now()
		for i, body := range bodies {
			r := &records[i]
			r.Body, r.Offset, r.Sequence, r.Time = body, end, end, now
			end++
		}
		frame = append(frame[:0], make([]byte, frameHeaderBytes)...)
		frame = segment.Append(frame, streambed.StreamID{}, sum, records, segment.Fast)
		binary.LittleEndian.PutUint32(frame, uint32(stream))
		binary.LittleEndian.PutUint32(frame[4:], uint32(len(frame)-frameHeaderBytes))
		sum = sum.Add(records)
		return log.append(frame)
	}, err
}

func (s *segmentLog) read(stream int, visit func([]byte)) error {
	return s.readShare(stream, 0, 1, visit)
}

// readShare visits the records of one in every so many of a stream's segments.
func (s *segmentLog) readShare(stream, share, shares int, visit func([]byte)) error {
	data, err := s.mapped()
	if err != nil {
		return err
	}
	var records []streambed.Record
	var payload []byte
	for seen := 0; len(data) >= frameHeaderBytes; {
		owner, size := int(binary.LittleEndian.Uint32(data)), int(binary.LittleEndian.Uint32(data[4:]))
		if size == 0 {
			break
		}
		stored := data[frameHeaderBytes:][:size]
		data = data[frameHeaderBytes+size:]
		if owner != stream {
			continue
		}
		if seen++; seen%shares != share {
			continue
		}
		seg, err := segment.Open(streambed.StreamID{}, stored)
		if err != nil {
			return err
		}
		if s.keep {
			records, payload = unwritten(records, int(seg.End-seg.First)), unwritten(payload, seg.PayloadBytes+segment.Slack)
		}
		if records, payload, err = seg.DecodeInto(records[:0], payload[:0]); err != nil {
			return err
		}
		for i := range records {
			visit(records[i].Body)
		}
	}
	return nil
}

// unwritten returns room for a segment's items after those in block. A new block is for several segments, which costs less than one for each.
func unwritten[T any](block []T, items int) []T {
	const segmentsInBlock = 10
	if cap(block)-len(block) < items {
		return make([]T, 0, segmentsInBlock*items)
	}
	return block[len(block):]
}

// touchAll decodes stream 0 on several cores, in no order, and sums [touch] over its records. It maps the file before it is timed.
func (s *segmentLog) touchAll(t *trial) (touched int, took time.Duration, err error) {
	if _, err := s.mapped(); err != nil {
		return 0, 0, err
	}
	var total atomic.Int64
	cores := runtime.GOMAXPROCS(0)
	if s.keep {
		// It is faster with a core left to the garbage collector.
		cores = max(cores-1, 1)
	}
	took, err = t.timed(func() error {
		return each(cores, cores, func(core int) error {
			sum := 0
			defer func() { total.Add(int64(sum)) }()
			return s.readShare(0, core, cores, func(body []byte) { sum += touch(body) })
		})
	})
	return int(total.Load()), took, err
}

func (s *segmentLog) settle() error { return nil }
