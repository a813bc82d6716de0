package main

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

var fanout = workload{
	name: "fanout", entrants: []entrant{{ours, 0}, {ours, 1000}, {"redis", 1000}},
	targets: []target{{bound: 25}, {figure: "@1000", against: "redis", bound: 1}},
	run: func(t *trial) error {
		f, err := fanBodies(t)
		if err != nil {
			return err
		}
		return f.measure(t, cmp.Or(t.Size, 10_000))
	},
}

// A follower is a system whose readers can wait.
type follower interface {
	// follow calls ready once it is waiting on an empty stream, and visit until that returns false.
	follow(stream int, ready func(), visit func(body []byte) bool) error
}

// A fan is one stream with many subscribers.
type fan struct {
	publish func(i int) error
	// subscribe calls ready, and then arrived with whether record i is the right one, until that returns false.
	subscribe func(ready func(), arrived func(right func(i int) bool) bool) error
}

func fanBodies(t *trial) (fan, error) {
	s, err := t.open()
	if err != nil {
		return fan{}, err
	}
	data := eventBodies(t)
	write, err := s.writer(0)
	return fan{
		publish: func(i int) error { return write(data[i : i+1]) },
		subscribe: func(ready func(), arrived func(func(int) bool) bool) error {
			var body []byte
			right := func(i int) bool { return bytes.Equal(body, data[i]) }
			return s.(follower).follow(0, ready, func(next []byte) bool {
				body = next
				return arrived(right)
			})
		},
	}, err
}

func fanValues(t *trial) (fan, error) {
	events := t.events()
	stream, p, err := t.typedStream(nil)
	return fan{
		publish: func(i int) error { return p.Send(t.ctx, events[i]) },
		subscribe: func(ready func(), arrived func(func(int) bool) bool) error {
			var value event
			right := func(i int) bool { return value == events[i] }
			ready()
			for record, err := range eventTopic.Subscribe(t.ctx, stream) {
				if value = record.Value; err != nil || !arrived(right) {
					return err
				}
			}
			return nil
		},
	}, err
}

// measure reports the 99th percentile, over every delivery, of the time from just before the write.
func (f fan) measure(t *trial, subscribers int) error {
	count, wait := t.paced()
	start, sent := time.Now(), make([]atomic.Int64, count)
	latencies := make([]time.Duration, subscribers*count)
	// Touched now, so that page faults are not timed.
	for i := range latencies {
		latencies[i] = -1
	}
	var waiting sync.WaitGroup
	waiting.Add(subscribers)
	delivered := make(chan error, 1)
	go func() {
		delivered <- each(subscribers, subscribers, func(subscriber int) error {
			ready, got := sync.OnceFunc(waiting.Done), 0
			defer ready()
			err := f.subscribe(ready, func(right func(int) bool) bool {
				latencies[got*subscribers+subscriber] = time.Since(start) - time.Duration(sent[got].Load())
				if !right(got) {
					return false
				}
				got++
				return got < count
			})
			if got < count {
				err = errors.Join(err, fmt.Errorf("a subscriber got %d of %d records", got, count))
			}
			return err
		})
	}()
	waiting.Wait()
	// What setting up left is not the system's garbage.
	runtime.GC()
	err := t.sleep(time.Second)
	if err == nil {
		_, err = t.timed(func() error {
			for i := range count {
				wait()
				sent[i].Store(int64(time.Since(start)))
				if err := f.publish(i); err != nil {
					return err
				}
			}
			return <-delivered
		})
	}
	if err == nil {
		t.reportTime("", percentile(latencies, 99))
	}
	return err
}
