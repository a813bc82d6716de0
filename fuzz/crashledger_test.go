package fuzz

import (
	"bytes"
	"fmt"
	"maps"
	"sync"

	"github.com/streambed/streambed"
)

// crashFacts are what a store had acknowledged or shown by some moment. It may hold more, never less.
type crashFacts struct {
	Store   streambed.StoreID
	Streams [crashStreams]crashStreamFacts
	// Created and Deleted count the passing streams.
	Created, Deleted int64
	// Writes counts those to crashWritten.
	Writes int64
}

type crashStreamFacts struct {
	ID        streambed.StreamID
	Base, End int64
	Steps     [crashProducers]int64
	// Staged and Settled count tasks.
	Staged, Settled int64
}

// A crashLedger is all that a store's users have learnt.
type crashLedger struct {
	mu    sync.Mutex
	Facts crashFacts
	// Records has the label of each offset that was acknowledged or read, and Times the time of each that was read.
	Records [crashStreams]map[int64]string
	Times   [crashStreams]map[int64]int64
	// Asked is the highest base that anyone has asked for.
	Asked [crashStreams]int64
}

func newCrashLedger() *crashLedger {
	l := new(crashLedger)
	for i := range crashStreams {
		l.Records[i], l.Times[i] = map[int64]string{}, map[int64]int64{}
	}
	return l
}

func (l *crashLedger) facts() crashFacts {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.Facts
}

// at returns the ledger for a disk that was cut off when facts held. What came
// later may be missing from that disk, but cannot be there in another order.
func (l *crashLedger) at(facts crashFacts) *crashLedger {
	l.mu.Lock()
	defer l.mu.Unlock()
	c := &crashLedger{Facts: facts, Asked: l.Asked}
	for i := range crashStreams {
		c.Records[i], c.Times[i] = maps.Clone(l.Records[i]), maps.Clone(l.Times[i])
	}
	return c
}

func (l *crashLedger) update(change func(*crashFacts)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change(&l.Facts)
}

func crashRaise(floor *int64, to int64) { *floor = max(*floor, to) }

func (l *crashLedger) ask(stream int, base int64) {
	l.update(func(*crashFacts) { crashRaise(&l.Asked[stream], base) })
}

// landed records where one writer's consecutive records went.
func (l *crashLedger) landed(stream int, from, to int64, producer string, attempt, sequence int64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	for offset := from; offset < to; offset++ {
		label := crashLabel(producer, attempt, sequence+offset-from)
		if known, ok := l.Records[stream][offset]; ok && known != label {
			return fmt.Errorf("stream %d: offset %d was %s and is now %s", stream, offset, known, label)
		}
		l.Records[stream][offset] = label
	}
	crashRaise(&l.Facts.Streams[stream].End, to)
	return nil
}

// saw checks a page and records it.
func (l *crashLedger) saw(stream int, page streambed.Page) (err error) {
	for _, r := range page.Records {
		if r.Kind.IsNotice() {
			continue
		}
		if want := crashEntry(stream, r.Producer, r.Attempt, r.Sequence); r.Topic != want.Topic || !bytes.Equal(r.Body, want.Body) {
			return fmt.Errorf("stream %d: offset %d, on topic %q, is not what its writer wrote", stream, r.Offset, r.Topic)
		}
		if err := l.landed(stream, r.Offset, r.Offset+1, r.Producer, r.Attempt, r.Sequence); err != nil {
			return err
		}
		l.update(func(*crashFacts) {
			if known, ok := l.Times[stream][r.Offset]; ok && known != r.Time.UnixMilli() {
				err = fmt.Errorf("stream %d: the time of offset %d has changed", stream, r.Offset)
			}
			l.Times[stream][r.Offset] = r.Time.UnixMilli()
		})
	}
	l.update(func(f *crashFacts) {
		crashRaise(&f.Streams[stream].Base, page.Base)
		crashRaise(&f.Streams[stream].End, page.End)
	})
	return err
}

// forgetLater drops what is known of offsets past the facts, before a recovered store writes its own there.
func (l *crashLedger) forgetLater() {
	for i, s := range l.Facts.Streams {
		maps.DeleteFunc(l.Records[i], func(offset int64, _ string) bool { return offset >= s.End })
		maps.DeleteFunc(l.Times[i], func(offset, _ int64) bool { return offset >= s.End })
		l.Asked[i] = s.Base
	}
}
