package main

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// chatsWorkloads find the most streams, each with a producer at a model's pace and a subscriber, that keep within chatsBound.
var chatsWorkloads = []workload{
	chats("chats", "redis", 3, 1500, embeddedChats).with(bareLog),
	chats("remote-chats", "redis", 1.5, 1500, remoteChats).with(bareGRPC),
	chats("postgres-chats", postgresRows, 2, 500, postgresChats),
}

const (
	// chatsBound is for the 99th percentile of the time from when a token was due to when its subscriber has it, decoded.
	chatsBound  = 50 * time.Millisecond
	tokenPeriod = time.Second / tokensPerSecond
	// chatGroup is how many chats are opened together.
	chatGroup = 100
	// chatsDrainLimit is how long tokens may take to arrive before they count as lost.
	chatsDrainLimit = time.Minute
)

// A chat is the two ends of one stream.
type chat struct {
	// send does not wait for the token to be durable.
	send   func(event) error
	tokens iter.Seq2[event, error]
}

// A chatOpener opens the next few chats, which are numbered from first.
type chatOpener func(first int) ([]chat, error)

// A chatSystem starts a system. Its subscribers and loops end with ctx, and report a failure to fail.
type chatSystem func(ctx context.Context, t *trial, fail context.CancelCauseFunc) (chatOpener, error)

var otherChats = map[string]chatSystem{"redis": redisChats, postgresRows: rowsChats, bareLog: bareChats, bareGRPC: bareChats}

// chats returns a workload whose search begins at so many streams.
func chats(name, peer string, bound float64, begin int, own chatSystem) workload {
	return workload{
		name: name, entrants: entrants(ours, peer), once: true, targets: []target{{against: peer, bound: bound}},
		run: func(t *trial) error {
			start := otherChats[t.System]
			if t.System == ours {
				start = own
			}
			room, err := newChatRoom(t, start)
			if err != nil {
				return err
			}
			// A probe is a third longer than a trial: its 99th percentile must outweigh one stall of the disk.
			probe := func(streams int) (chatsOutcome, error) { return room.probe(streams, t.Settings.Duration*4/3) }
			var best chatsOutcome
			_, err = t.timed(func() (err error) {
				if t.Settings.Streams > 0 {
					room.patient = true
					best, err = probe(t.Settings.Streams)
				} else if best, err = searchStreams(begin, t.Settings.probes(), probe); err == nil {
					t.report("", float64(best.streams), streamCount)
				}
				return err
			})
			t.reportTime("/p99", best.p99)
			t.report("/cpu", best.cpuPerToken.Seconds()*1e6, microsPerRecord)
			if best.serverCPUPerToken > 0 {
				t.report("/server-cpu", best.serverCPUPerToken.Seconds()*1e6, microsPerRecord)
			}
			return err
		},
	}
}

// A chatsOutcome is what one probe measured.
type chatsOutcome struct {
	streams int
	p99     time.Duration
	// cpuPerToken is of this process and its servers together, and serverCPUPerToken of the servers.
	cpuPerToken, serverCPUPerToken time.Duration
}

func (o chatsOutcome) passed() bool { return o.p99 < chatsBound }

// searchStreams goes up after a probe that passes and down after one that fails, by a step that shrinks at each turn.
// Unlike a bisection, it recovers from a probe that one stall of the disk has failed. It returns the largest that passed.
func searchStreams(begin, probes int, probe func(streams int) (chatsOutcome, error)) (best chatsOutcome, _ error) {
	const widest, finest = 2, 1.04
	streams, step := float64(begin), float64(widest)
	var up bool
	var sameWay int
	for i := 0; i < probes || (best.streams == 0 && streams >= 1); i++ {
		outcome, err := probe(max(int(streams), 1))
		if err != nil {
			return best, err
		}
		if outcome.passed() && outcome.streams > best.streams {
			best = outcome
		}
		sameWay++
		switch {
		case i > 0 && outcome.passed() != up:
			step, sameWay = max(math.Sqrt(step), finest), 0
		case sameWay >= 2:
			step = min(step*step, widest)
		}
		up = outcome.passed()
		if up {
			streams *= step
		} else {
			streams /= step
		}
	}
	if best.streams == 0 {
		return best, fmt.Errorf("not even one stream keeps within %s", chatsBound)
	}
	return best, nil
}

// A chatRoom has the chats that a trial has opened. They stay open between probes, so the store's background work is felt.
type chatRoom struct {
	ctx    context.Context
	fail   context.CancelCauseFunc
	open   chatOpener
	events []event
	chats  []*openChat
	// patient keeps a probe going though it has already failed.
	patient     bool
	subscribers sync.WaitGroup

	// epoch is the zero of the tokens' times, which are so on the monotonic clock.
	epoch time.Time
	// warmUntil is the time before which a token's latency is not counted.
	warmUntil atomic.Int64
	// late counts the probe's tokens that missed the bound.
	late atomic.Int64
}

type openChat struct {
	chat
	// first is the place of its first token among the events.
	first, sent int
	// latencies are the subscriber's until it has counted their tokens in arrived.
	latencies []time.Duration
	arrived   atomic.Int64
}

func newChatRoom(t *trial, start chatSystem) (_ *chatRoom, err error) {
	r := &chatRoom{events: t.events(), epoch: time.Now()}
	r.ctx, r.fail = context.WithCancelCause(t.ctx)
	r.open, err = start(r.ctx, t, r.fail)
	t.later(func() error {
		r.fail(nil)
		r.subscribers.Wait()
		return nil
	})
	return r, err
}

// grow opens chats until there are so many.
func (r *chatRoom) grow(streams int) error {
	for len(r.chats) < streams {
		group, err := r.open(len(r.chats))
		if err != nil {
			return err
		}
		for _, c := range group {
			opened := &openChat{chat: c, first: len(r.chats) * 7919}
			r.chats = append(r.chats, opened)
			r.subscribers.Go(func() { r.fail(r.subscribe(opened)) })
		}
	}
	return nil
}

// subscribe checks that each token comes once and in order.
func (r *chatRoom) subscribe(c *openChat) error {
	got := 0
	for e, err := range c.tokens {
		if err != nil {
			return err
		}
		due := e.Sent
		e.Sent = 0
		if want := r.events[(c.first+got)%len(r.events)]; e != want {
			return fmt.Errorf("token %d of a stream is %+v, and not %+v", got, e, want)
		}
		if due >= r.warmUntil.Load() {
			latency := time.Since(r.epoch) - time.Duration(due)
			c.latencies = append(c.latencies, latency)
			if latency >= chatsBound {
				r.late.Add(1)
			}
		}
		got++
		c.arrived.Store(int64(got))
	}
	return errors.New("a subscription ended")
}

// probe runs so many chats for a warm-up and then for length, and waits for all their tokens.
func (r *chatRoom) probe(streams int, length time.Duration) (chatsOutcome, error) {
	if err := r.grow(streams); err != nil {
		return chatsOutcome{}, err
	}
	chats := r.chats[:streams]
	// One token each shows that the subscribers are in place.
	r.warmUntil.Store(math.MaxInt64)
	if _, err := r.run(chats, time.Since(r.epoch), 1, math.MaxInt); err != nil {
		return chatsOutcome{}, err
	}
	counted := max(int(length/tokenPeriod), 1)
	warm, allowedLate := counted/8, streams*counted/100
	if r.patient {
		allowedLate = math.MaxInt
	}
	for _, c := range chats {
		c.latencies = make([]time.Duration, 0, counted)
	}
	before, err := treeCPU()
	if err != nil {
		return chatsOutcome{}, err
	}
	start := time.Since(r.epoch)
	r.warmUntil.Store(int64(start + time.Duration(warm)*tokenPeriod))
	r.late.Store(0)
	sent, err := r.run(chats, start, warm+counted, allowedLate)
	after, cpuErr := treeCPU()
	if err := errors.Join(err, cpuErr); err != nil {
		return chatsOutcome{}, err
	}
	latencies := make([]time.Duration, 0, streams*counted)
	for _, c := range chats {
		latencies = append(latencies, c.latencies...)
	}
	outcome := chatsOutcome{streams: streams, p99: percentile(latencies, 99)}
	outcome.cpuPerToken, outcome.serverCPUPerToken = (after.all-before.all)/time.Duration(sent), (after.servers-before.servers)/time.Duration(sent)
	logf("    %d streams: p99 %s, %s of CPU a token", streams, outcome.p99.Round(10*time.Microsecond), outcome.cpuPerToken)
	return outcome, nil
}

// run has each chat send so many tokens from start, but stops once too many have been late. It returns how many were sent, once all have arrived.
func (r *chatRoom) run(chats []*openChat, start time.Duration, tokens, allowedLate int) (int, error) {
	// A goroutine and a timer for each producer would cost as much as some of the systems do.
	pacers := runtime.GOMAXPROCS(0)
	var sent atomic.Int64
	err := each(pacers, pacers, func(pacer int) error {
		for turn := 0; turn < tokens && r.late.Load() <= int64(allowedLate) && r.ctx.Err() == nil; turn++ {
			count := 0
			for slot := pacer; slot < len(chats); slot += pacers {
				due := start + time.Duration(turn)*tokenPeriod + time.Duration(slot)*tokenPeriod/time.Duration(len(chats))
				if early := due - time.Since(r.epoch); early > 0 {
					time.Sleep(max(early, time.Millisecond))
				}
				// Chats that were opened together do not speak together. The factor is a prime above any count.
				c := chats[slot*1_000_003%len(chats)]
				e := r.events[(c.first+c.sent)%len(r.events)]
				e.Sent = int64(due)
				if err := c.send(e); err != nil {
					return err
				}
				c.sent++
				count++
			}
			sent.Add(int64(count))
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	return int(sent.Load()), r.drain(chats)
}

func (r *chatRoom) drain(chats []*openChat) error {
	deadline := time.Now().Add(chatsDrainLimit)
	for i, c := range chats {
		for c.arrived.Load() != int64(c.sent) && r.ctx.Err() == nil {
			if time.Now().After(deadline) {
				return fmt.Errorf("stream %d delivered %d of %d tokens", i, c.arrived.Load(), c.sent)
			}
			time.Sleep(time.Millisecond)
		}
	}
	return context.Cause(r.ctx)
}
