package main

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5"
	"github.com/redis/go-redis/v9"

	"github.com/streambed/streambed/internal/flow"
)

const (
	// peerWriters is how many batches a peer has under way, so that one is built while another waits for the disk.
	peerWriters = 2
	// maxPeerBatch keeps the streams of a batch within the 8,000 bytes of a notification.
	maxPeerBatch = 1000
	// peerInbox is how far a subscriber can fall behind before it holds up the reader that it shares.
	peerInbox = 64
)

// A token is an encoded event on its way to a peer.
type token struct {
	stream   int32
	position int64
	body     []byte
}

// A tokenQueues gathers the tokens of many streams into batches. A stream keeps to one queue, and so stays in order.
type tokenQueues [peerWriters]chan token

func newTokenQueues(ctx context.Context, fail context.CancelCauseFunc, write func([]token) error) (queues tokenQueues) {
	for i := range queues {
		queues[i] = make(chan token, 64*maxPeerBatch)
		go drainInBatches(ctx, fail, queues[i], write)
	}
	return queues
}

// drainInBatches writes, each time, whatever has queued up during the last write.
func drainInBatches[T any](ctx context.Context, fail context.CancelCauseFunc, queue <-chan T, write func([]T) error) {
	for batch := []T(nil); ctx.Err() == nil; {
		select {
		case first := <-queue:
			batch = append(batch[:0], first)
		case <-ctx.Done():
			return
		}
		for len(queue) > 0 && len(batch) < maxPeerBatch {
			batch = append(batch, <-queue)
		}
		if err := write(batch); err != nil {
			fail(err)
		}
	}
}

// An inbox takes a stream's bodies from the reader that many share to its subscriber.
type inbox chan []byte

func (in inbox) put(ctx context.Context, body []byte) {
	select {
	case in <- body:
	default:
		select {
		case in <- body:
		case <-ctx.Done():
		}
	}
}

// open returns a group of chats, which encode and decode with encoding/json as Temporal's default converter does.
func (queues tokenQueues) open(ctx context.Context, first int) (group []chat, inboxes []inbox) {
	for stream := first; stream < first+chatGroup; stream++ {
		in, position := make(inbox, peerInbox), int64(0)
		// Each has a context of its own, or all would queue for the lock of one channel.
		ctx, cancel := context.WithCancel(ctx)
		send := func(e event) error {
			body, err := json.Marshal(e)
			position++
			select {
			case queues[stream%peerWriters] <- token{int32(stream), position, body}:
			case <-ctx.Done():
			}
			return err
		}
		tokens := func(yield func(event, error) bool) {
			defer cancel()
			for {
				select {
				case body := <-in:
					var e event
					err := json.Unmarshal(body, &e)
					if !yield(e, err) {
						return
					}
				case <-ctx.Done():
					return
				}
			}
		}
		group, inboxes = append(group, chat{send, tokens}), append(inboxes, in)
	}
	return group, inboxes
}

// redisChats pipelines the XADDs of all streams, and follows each group of streams with one blocking XREAD.
func redisChats(ctx context.Context, t *trial, fail context.CancelCauseFunc) (chatOpener, error) {
	s, err := openRedis(t)
	if err != nil {
		return nil, err
	}
	client := s.(*redisSystem).client
	queues := newTokenQueues(ctx, fail, func(batch []token) error {
		pipe := client.Pipeline()
		for _, token := range batch {
			pipe.Do(ctx, "XADD", token.stream, "*", redisField, token.body)
		}
		_, err := pipe.Exec(ctx)
		return err
	})
	return func(first int) ([]chat, error) {
		group, inboxes := queues.open(ctx, first)
		go func() { fail(readRedisGroup(ctx, client, first, inboxes)) }()
		return group, nil
	}, nil
}

func readRedisGroup(ctx context.Context, client *redis.Client, first int, inboxes []inbox) error {
	// The keys, and then the id to read after in each.
	streams := make([]string, 2*len(inboxes))
	for i := range inboxes {
		streams[i], streams[len(inboxes)+i] = strconv.Itoa(first+i), "0"
	}
	for {
		news, err := client.XRead(ctx, &redis.XReadArgs{Streams: streams}).Result()
		if err != nil {
			return err
		}
		for _, stream := range news {
			number, err := strconv.Atoi(stream.Stream)
			if err != nil {
				return err
			}
			for _, message := range stream.Messages {
				inboxes[number-first].put(ctx, redisBody(message))
				streams[len(inboxes)+number-first] = message.ID
			}
		}
	}
}

// rowsChats inserts the tokens of all streams by one statement, which also notifies of those streams.
func rowsChats(ctx context.Context, t *trial, fail context.CancelCauseFunc) (chatOpener, error) {
	s, err := openRows(t)
	if err != nil {
		return nil, err
	}
	r := &rowsReader{rowsSystem: s.(*rowsSystem), changed: map[int32]bool{}, wake: make(chan struct{}, 1)}
	listener, err := pgx.Connect(ctx, r.url)
	if err == nil {
		_, err = listener.Exec(ctx, "listen records")
	}
	if err != nil {
		return nil, err
	}
	go func() { fail(errors.Join(r.listen(ctx, listener), listener.Close(context.WithoutCancel(ctx)))) }()
	go func() { fail(r.deliver(ctx)) }()
	queues := newTokenQueues(ctx, fail, func(batch []token) error {
		streams, positions, bodies := make([]int32, len(batch)), make([]int64, len(batch)), make([][]byte, len(batch))
		var payload []byte
		for i, token := range batch {
			streams[i], positions[i], bodies[i] = token.stream, token.position, token.body
			payload = append(strconv.AppendInt(payload, int64(token.stream), 10), ' ')
		}
		const insert = "with added as (insert into records select * from unnest($1::integer[], $2::bigint[], $3::bytea[])) select pg_notify('records', $4)"
		_, err := r.pool.Exec(ctx, insert, streams, positions, bodies, string(payload))
		return err
	})
	return func(first int) ([]chat, error) {
		group, inboxes := queues.open(ctx, first)
		r.mu.Lock()
		defer r.mu.Unlock()
		r.inboxes = append(r.inboxes, inboxes...)
		return group, nil
	}, nil
}

// A rowsReader reads the new rows of all the streams that it has been notified of, by one query.
type rowsReader struct {
	*rowsSystem
	wake chan struct{}

	mu      sync.Mutex
	changed map[int32]bool
	inboxes []inbox
}

func (r *rowsReader) listen(ctx context.Context, conn *pgx.Conn) error {
	for {
		notification, err := conn.WaitForNotification(ctx)
		if err != nil {
			return err
		}
		r.mu.Lock()
		for field := range strings.FieldsSeq(notification.Payload) {
			stream, _ := strconv.Atoi(field) // The writer made it.
			r.changed[int32(stream)] = true
		}
		r.mu.Unlock()
		flow.Nudge(r.wake)
	}
}

func (r *rowsReader) deliver(ctx context.Context) error {
	// The order makes it one scan of the index for each stream, whatever the planner knows of the table.
	const query = `select wanted.stream, news.body from unnest($1::integer[], $2::bigint[]) wanted (stream, position),
		lateral (select body from records where stream = wanted.stream and position > wanted.position order by position) news`
	conn, err := r.pool.Acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release()
	if _, err := conn.Exec(ctx, "set plan_cache_mode = force_generic_plan; set enable_seqscan = off; set enable_bitmapscan = off; set jit = off"); err != nil {
		return err
	}
	delivered := map[int32]int64{}
	for {
		select {
		case <-r.wake:
		case <-ctx.Done():
			return ctx.Err()
		}
		r.mu.Lock()
		streams, inboxes := slices.Collect(maps.Keys(r.changed)), r.inboxes
		clear(r.changed)
		r.mu.Unlock()
		positions := make([]int64, len(streams))
		for i, stream := range streams {
			positions[i] = delivered[stream]
		}
		var stream int32
		var body []byte
		rows, _ := conn.Query(ctx, query, streams, positions) // ForEachRow has the error.
		_, err := pgx.ForEachRow(rows, []any{&stream, &body}, func() error {
			inboxes[stream].put(ctx, body)
			delivered[stream]++
			return nil
		})
		if err != nil {
			return err
		}
	}
}
