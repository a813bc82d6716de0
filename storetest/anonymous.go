package storetest

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/anonymous"
)

// keptAnonymous is how many anonymous producers a stream keeps, however idle.
const keptAnonymous = 256

// firstAppend is that of an anonymous producer that was made, and sent it, some time ago.
func (f *fixture) firstAppend(ago time.Duration, words string) streambed.AppendRequest {
	sent := time.Now().Add(-ago).UnixMilli()
	return streambed.AppendRequest{Stream: f.id, Producer: anonymous.NewID(sent), Attempt: 1, Sent: sent, Entries: entries(words)}
}

func (f *fixture) send(req streambed.AppendRequest) streambed.Cursor {
	f.t.Helper()
	cursor, err := f.Append(f.ctx, req)
	f.ok(err)
	return cursor
}

// crowd adds anonymous producers to the others until the stream has one more than it keeps, and waits until it has forgotten one.
func (f *fixture) crowd(others int, forgotten string) {
	f.t.Helper()
	var writers errgroup.Group
	writers.SetLimit(32)
	for range keptAnonymous + 1 - others {
		writers.Go(func() error {
			return second(streambed.NewProducer(f, f.id, streambed.ProducerOptions{}).Append(f.ctx, entries("crowd:x")...))
		})
	}
	f.ok(writers.Wait())
	f.eventually("a producer is forgotten", func() bool { return f.producer(forgotten) == streambed.ProducerInfo{} })
}

// A backdated store gives a producer an older id, and makes its appends seem older.
type backdated struct {
	streambed.Appender
	id string
	// age is added to that of each append, and lose hides its success.
	age  time.Duration
	lose bool
}

func (b *backdated) Append(ctx context.Context, req streambed.AppendRequest) (streambed.Cursor, error) {
	req.Producer, req.Sent = b.id, req.Sent-b.age.Milliseconds()
	cursor, err := b.Appender.Append(ctx, req)
	if b.lose {
		return streambed.Cursor{}, context.DeadlineExceeded
	}
	return cursor, err
}

var anonymousChecks = []check{
	{"AnIdleOneIsForgottenAndGoesOn", func(t *testing.T, f *fixture) {
		// These two are older, but one has a name and the other has just written.
		f.put("a name", 1, 0, "named")
		busy := f.firstAppend(2*time.Hour, "busy")
		busy.Sent = time.Now().UnixMilli()
		f.send(busy)
		idle := f.firstAppend(time.Hour, "a b")
		f.send(idle)
		f.crowd(2, idle.Producer)

		f.andReopened(func() {
			require.ErrorIs(t, second(f.Append(f.ctx, idle)), streambed.ErrProducerForgotten, "a retry")
			require.ErrorIs(t, f.refusal(idle.Producer, 1, 0, "a b"), streambed.ErrProducerForgotten, "a restart with its id")
			require.Equal(t, f.at(2), f.send(busy))
			require.Equal(t, f.at(1), f.put("a name", 1, 0, "named"))
			recent := f.firstAppend(0, "skips")
			recent.Sequence = 1
			require.Zero(t, as[*streambed.SequenceError](t, second(f.Append(f.ctx, recent))).Next)
		})

		next := idle
		next.Sequence, next.Sent, next.Entries = 2, time.Now().UnixMilli(), entries("c")
		cursor := f.send(next)
		f.andReopened(func() {
			require.Equal(t, cursor, f.send(next))
			require.Equal(t, f.at(4), f.send(idle), "the late retry is a repeat again")
			require.Equal(t, "named busy a b c", f.from(streambed.Beginning(), streambed.DefaultTopic))
		})
	}},
	{"ARetryAfterItIsForgottenSaysSo", func(t *testing.T, f *fixture) {
		store := &backdated{Appender: f, id: f.firstAppend(time.Hour, "").Producer, age: time.Hour, lose: true}
		p := streambed.NewProducer(store, f.id, streambed.ProducerOptions{})
		require.ErrorIs(t, second(p.Append(f.ctx, entries("once")...)), context.DeadlineExceeded)
		f.crowd(1, store.id)
		store.lose = false
		for range 2 {
			require.ErrorIs(t, second(p.Append(f.ctx, entries("once")...)), streambed.ErrProducerForgotten)
		}
		store.age = 0
		f.ok(second(p.Append(f.ctx, entries("more")...)))
		require.Equal(t, "once more", f.from(streambed.Beginning(), streambed.DefaultTopic))
	}},
}
