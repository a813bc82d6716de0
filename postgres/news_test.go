//go:build postgres

package postgres

import (
	"context"
	"crypto/rand"
	"fmt"
	"iter"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
)

// A statementCount counts the statements that call the functions news and stamp. Each load calls stamp.
type statementCount struct{ news, stamps atomic.Int64 }

func (*statementCount) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	return ctx
}

func (*statementCount) TraceBatchStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceBatchStartData) context.Context {
	return ctx
}

func (*statementCount) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData) {}
func (*statementCount) TraceBatchEnd(context.Context, *pgx.Conn, pgx.TraceBatchEndData) {}

func (c *statementCount) TraceBatchQuery(_ context.Context, _ *pgx.Conn, query pgx.TraceBatchQueryData) {
	if strings.Contains(query.SQL, ".news(") {
		c.news.Add(1)
	} else if strings.Contains(query.SQL, ".stamp(") {
		c.stamps.Add(1)
	}
}

func openCounted(t *testing.T, url string) (*Store, *statementCount) {
	options, count := Options{Logger: slog.New(slog.DiscardHandler)}, new(statementCount)
	plain, err := connect(t.Context(), url, &options)
	require.NoError(t, err)
	defer plain.Close()
	config := plain.Config()
	config.ConnConfig.Tracer = count
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(pool.Close)
	s, err := New(t.Context(), pool, options)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	return s, count
}

func TestFollowersOfManyStreamsShareAQuery(t *testing.T) {
	t.Parallel()
	const streams = 60
	url := newURL(server)
	writer := open(t, url)
	reader, count := openCounted(t, url)
	ids, seen := make([]streambed.StreamID, streams), make([]<-chan string, streams)
	for i := range ids {
		ids[i] = create(t, writer, fmt.Sprint(i))
		put(t, writer, ids[i], 0, "first")
		seen[i] = follow(t, reader, ids[i])
		require.Equal(t, "first", next(t, seen[i]))
	}
	// The notification of a first record may have crossed its load, and caused a query.
	for _, id := range ids {
		st, _ := reader.streams.Peek(id)
		require.Eventually(t, func() bool {
			st.mu.Lock()
			defer st.mu.Unlock()
			return !st.serving
		}, wait, time.Millisecond)
	}
	// The reader is held up until it has heard of every append.
	require.Eventually(t, func() bool {
		reader.news.mu.Lock()
		defer reader.news.mu.Unlock()
		idle := reader.news.running == 0
		if idle {
			reader.news.running++
		}
		return idle
	}, wait, time.Millisecond)
	for i, id := range ids {
		put(t, writer, id, 1, fmt.Sprint(i))
	}
	require.Eventually(t, func() bool {
		reader.news.mu.Lock()
		defer reader.news.mu.Unlock()
		return len(reader.news.queue) == streams
	}, wait, time.Millisecond)
	queries, loads := count.news.Load(), count.stamps.Load()
	reader.news.drain()
	for i := range ids {
		require.Equal(t, fmt.Sprint(i), next(t, seen[i]))
	}
	require.Equal(t, queries+1, count.news.Load())
	require.Less(t, count.stamps.Load()-loads, int64(streams/2))
}

func TestNewsGiveWhatALoadWould(t *testing.T) {
	t.Parallel()
	url, ctx := newURL(server), t.Context()
	writer := open(t, url)
	reader, count := openCounted(t, url)
	id := create(t, writer, "s")
	pull, stop := iter.Pull2(reader.Follow(ctx, streambed.ReadRequest{Stream: id}))
	defer stop()
	page, err, _ := pull()
	require.NoError(t, err)
	check := func() {
		t.Helper()
		want, err := writer.Read(ctx, streambed.ReadRequest{Stream: id, Start: streambed.After(page.Next)})
		require.NoError(t, err)
		var got []streambed.Record
		for page.Next != want.Next || page.Closed != want.Closed {
			page, err, _ = pull()
			require.NoError(t, err)
			got = append(got, page.Records...)
		}
		require.ElementsMatch(t, want.Records, got)
		require.Equal(t, want.Base, page.Base)
	}

	// Enough to pass two checkpoints.
	const appends = 140
	loads := count.stamps.Load()
	for i := range int64(appends) {
		put(t, writer, id, i, fmt.Sprint(i))
		check()
	}
	require.Less(t, count.stamps.Load()-loads, int64(appends/2))

	sequence := int64(appends)
	add := func(bodies ...string) {
		put(t, writer, id, sequence, bodies...)
		sequence += int64(len(bodies))
	}
	for _, change := range []func(){
		func() { add(randomText(2 * maxNewsSegmentBytes)) },
		func() {
			for range 2 * maxNewsSegments {
				add("one of many")
			}
		},
		func() {
			require.NoError(t, writer.Truncate(ctx, id, 10))
			add("after a truncation")
		},
		func() {
			require.NoError(t, writer.Tidy(ctx))
			add("after a reclaim")
		},
		func() {
			retry := request(id, 0, "after a notice")
			retry.Attempt = 2
			require.NoError(t, second(writer.Append(ctx, retry)))
		},
		func() { require.NoError(t, writer.CloseStream(ctx, id, streambed.Completed)) },
	} {
		unmute := mute(writer)
		change()
		unmute()
		check()
	}
}

// randomText does not compress to half its size.
func randomText(bytes int) (text string) {
	for len(text) < bytes {
		text += rand.Text()
	}
	return text
}
