package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/streambed/streambed"
)

// rareTopicWorkload reads topics that have as many records at one size of stream as at ten times it.
var rareTopicWorkload = workload{name: "rare-topic", entrants: tenfold(1_000_000), prepare: writeTurns, run: readRareTopics}

// The stream has a topic for each turn, and rareRecords on one other, evenly spread.
const turnRecords, rareRecords = 100, 100

func turnTopic(turn int) string { return fmt.Sprint("turn-", turn) }

func writeTurns(t *trial) error {
	store, err := t.openStore()
	if err != nil {
		return err
	}
	data := eventBodies(t)
	p, err := (&streambedSystem{ctx: t.ctx, store: store}).producer(0)
	var topic string
	for i := 0; i < t.Size && err == nil; i++ {
		if i%turnRecords == 0 {
			topic = turnTopic(i / turnRecords)
		}
		entry := streambed.Entry{Topic: topic, Body: data[i%len(data)]}
		if i%(t.Size/rareRecords) == 0 {
			entry.Topic = rareTopic
		}
		err = p.Send(t.ctx, entry)
	}
	return errors.Join(err, p.Flush(t.ctx), store.Compact(t.ctx))
}

func readRareTopics(t *trial) error {
	store, err := t.openStore()
	if err != nil {
		return err
	}
	info, err := store.Lookup(t.ctx, streamName(0))
	// read goes on to the end of the stream, as a subscriber that is catching up does.
	read := func(start streambed.Start, topic string, want int) error {
		got := 0
		for more := true; more; {
			page, err := store.Read(t.ctx, streambed.ReadRequest{Stream: info.ID, Start: start, Topics: []string{topic}})
			if err != nil {
				return err
			}
			got, start, more = got+len(page.Records), start.After(page.Next), page.More
		}
		if got != want {
			return fmt.Errorf("topic %s has %d records, not %d", topic, got, want)
		}
		return nil
	}
	median := func(figure string, start streambed.Start, topic string, want int) {
		took := make([]time.Duration, 21)
		for i := 0; i < len(took) && err == nil; i++ {
			took[i], err = t.timed(func() error { return read(start, topic, want) })
		}
		t.reportTime(figure, percentile(took, 50))
	}
	median("", streambed.Beginning(), rareTopic, rareRecords)
	median("/turn", streambed.Beginning(), turnTopic(t.Size/turnRecords/2+1), turnRecords)
	median("/last-10", streambed.Last(10), rareTopic, 10)
	median("/no-record", streambed.Beginning(), "none", 0)
	return err
}
