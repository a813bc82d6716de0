package engine

import (
	"flag"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
)

var writeFormatSample = flag.Bool("write-format", false, "write testdata for the current format, if it has none")

// A sample is a store that is kept as test data. Its helpers end the test on an error.
type sample struct {
	*Store
	t *testing.T
}

func openSample(t *testing.T, dir string) sample {
	store, err := Open(dir, Options{MemoryBytes: 4 << 20, MinFreeBytes: -1, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, store.Close()) })
	return sample{store, t}
}

var sampleChat = streambed.Name{Owner: streambed.OwnerWorkflow, Namespace: "default", ID: "chat\x00", Run: "a"}

func TestEveryFormatOpensWhole(t *testing.T) {
	path := func(version int) string { return filepath.Join("testdata", fmt.Sprint("format", version)) }
	if *writeFormatSample {
		require.NoDirExists(t, path(formatVersion), "a sample is never written again")
		s := openSample(t, path(formatVersion))
		s.fill()
		require.NoError(t, os.WriteFile(path(formatVersion)+".txt", []byte(s.describe()), 0o644))
		require.NoError(t, s.Close())
		require.NoError(t, os.Remove(filepath.Join(path(formatVersion), pebbleDir, "LOCK")))
	}
	for version := 1; version <= formatVersion; version++ {
		t.Run(fmt.Sprint(version), func(t *testing.T) {
			dir := t.TempDir()
			require.NoError(t, os.CopyFS(dir, os.DirFS(path(version))))
			want, err := os.ReadFile(path(version) + ".txt")
			require.NoError(t, err)
			s := openSample(t, dir)
			require.Equal(t, string(want), s.describe())
			require.Equal(t, "i n p r sc sh sk sn sp sr ss0 ss1 ss2 st u", s.kinds())
			found, err := s.Verify(t.Context())
			require.NoError(t, err)
			require.Empty(t, found)
			s.goOn()
		})
	}
}

func (s sample) ok(_ any, err error) {
	s.t.Helper()
	require.NoError(s.t, err)
}

func (s sample) put(id streambed.StreamID, attempt, sequence int64, entries ...streambed.Entry) (streambed.Cursor, error) {
	return s.Append(s.t.Context(), streambed.AppendRequest{Stream: id, Producer: "a/1", Attempt: attempt, Sequence: sequence, Entries: entries})
}

func sampleEntry(topic, body string) streambed.Entry {
	return streambed.Entry{Topic: topic, Body: []byte(body)}
}

func sampleTask(run string, started int64) streambed.Task {
	return streambed.Task{ID: fmt.Sprint(run, started), Run: run, Started: started, Token: []byte{0, 0xff}}
}

// fill writes every kind of key and segment, some to tables and the rest to the log alone.
func (s sample) fill() {
	ctx := s.t.Context()
	orders, err := s.Create(ctx, streambed.Name{ID: "orders"}, streambed.CreateOptions{
		Policy: streambed.Policy{MaxRecords: 9, MaxBytes: 1 << 20, MaxAge: 250 * 365 * 24 * time.Hour},
	})
	s.ok(nil, err)
	for i := range int64(10) {
		s.ok(s.put(orders.ID, 1, i, sampleEntry("", fmt.Sprint("a merged record, which is number ", i))))
	}
	s.ok(nil, s.CloseStream(ctx, orders.ID, streambed.Completed))
	s.ok(s.Create(ctx, streambed.Name{Owner: streambed.OwnerWorkflowActivity, ID: "chat", Activity: "1"}, streambed.CreateOptions{}))

	chat, err := s.Create(ctx, sampleChat, streambed.CreateOptions{Cluster: "cluster"})
	s.ok(nil, err)
	commit := func(task streambed.Task, effects streambed.Effects) {
		s.ok(nil, s.Stage(ctx, chat.ID, task, effects))
		s.ok(s.Promote(ctx, chat.ID, task))
	}
	watch := func(start streambed.Start) *streambed.Watch {
		return &streambed.Watch{Readers: []streambed.RunReader{{ID: 1, Topics: []string{"tokens"}, Start: start, Announce: true}}}
	}
	s.ok(s.put(chat.ID, 1, 0, sampleEntry("tokens", "reclaimed")))
	commit(sampleTask("a", 3), streambed.Effects{Entries: []streambed.Entry{sampleEntry("status", "pinned")}, Watch: watch(streambed.End())})
	s.ok(s.put(chat.ID, 2, 0, sampleEntry("tokens", strings.Repeat("compressed ", 30))))
	s.ok(s.NextWake(ctx, streambed.WakeRequest{Stream: chat.ID, Run: "a"}))
	commit(sampleTask("a", 7), streambed.Effects{Truncate: 3, EndsRun: true, Carry: []streambed.Carried{{Topic: "tokens", Reader: 1}}})
	s.ok(nil, s.Tidy(ctx))
	s.ok(nil, s.flush(ctx))

	commit(sampleTask("b", 7), streambed.Effects{
		Replaces: &streambed.Replacement{Run: "a", Reset: true, Kept: sampleTask("a", 3)}, Watch: watch(streambed.Beginning()),
	})
	s.ok(s.NextWake(ctx, streambed.WakeRequest{Stream: chat.ID, Run: "b"}))
	s.ok(nil, s.Stage(ctx, chat.ID, sampleTask("b", 11), streambed.Effects{
		Entries: []streambed.Entry{sampleEntry("status", "staged")}, Policy: &streambed.Policy{MaxRecords: 2}, Close: streambed.Failed,
	}))
	s.ok(nil, s.Tidy(ctx))
	// These are past the checkpoint.
	s.ok(s.put(chat.ID, 2, 1, streambed.Entry{Topic: "tokens", Metadata: streambed.NewMetadata(map[string][]byte{"k": {'v'}}), Body: []byte("logged")}))
	s.ok(s.put(chat.ID, 2, 2, streambed.Entry{Topic: "tokens", Kind: streambed.Finish}))
}

// goOn finishes what the sample left under way.
func (s sample) goOn() {
	t, ctx := s.t, s.t.Context()
	chat, err := s.Lookup(ctx, sampleChat)
	s.ok(nil, err)
	cursor, err := s.put(chat.ID, 2, 2, streambed.Entry{Topic: "tokens", Kind: streambed.Finish})
	require.Equal(t, []any{int64(5), nil}, []any{cursor.Offset, err}, "a repeat")
	for task, want := range map[*streambed.Task]streambed.Receipt{new(sampleTask("a", 3)): {From: 1, To: 2}, new(sampleTask("b", 11)): {From: 5, To: 6}} {
		receipt, err := s.Promote(ctx, chat.ID, *task)
		require.Equal(t, []any{want, nil}, []any{receipt, err})
	}
	page, err := s.Read(ctx, streambed.ReadRequest{Stream: chat.ID, Topics: []string{"status"}})
	s.ok(nil, err)
	require.Len(t, page.Records, 1)
	require.Equal(t, []any{"staged", int64(4), streambed.Failed}, []any{string(page.Records[0].Body), page.Base, page.Closed})
}

// kinds lists the kinds of key in the store, and after that of a segment its compression.
func (s sample) kinds() string {
	kinds := map[string]bool{}
	s.ok(nil, view{db: s.db}.Scan([]byte{0}, []byte{0xff}, index.Ascending, func(key, value []byte) (bool, error) {
		kind := string(key[:1])
		if kind == "s" {
			kind += string(key[17:18])
		}
		if kind == "ss" {
			kind += fmt.Sprint(value[1])
		}
		kinds[kind] = true
		return true, nil
	}))
	return strings.Join(slices.Sorted(maps.Keys(kinds)), " ")
}

// describe names each field, so that one added to a type later does not change the text.
func (s sample) describe() string {
	ctx, text := s.t.Context(), new(strings.Builder)
	line := func(what string, values ...any) { fmt.Fprintln(text, append([]any{what}, values...)...) }
	infos, err := s.List(ctx, streambed.ListRequest{})
	s.ok(nil, err)
	pending, err := s.Pending(ctx, streambed.StreamID{})
	s.ok(nil, err)
	due, err := s.DueForReview(ctx, time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC))
	s.ok(nil, err)
	line("store", s.ID(), "due", due)
	for _, p := range pending {
		line("pending", p.Stream, "staged", p.Staged, "watched", p.Watched)
	}
	for _, i := range infos {
		line("\nstream", i.ID, i.Name, "created", i.Created.UnixMilli())
		line("offsets", i.Base, i.End, "latest", i.Latest, "policy", i.Policy.MaxRecords, i.Policy.MaxBytes, i.Policy.MaxAge)
		line("owner", fmt.Sprintf("cluster %q run %q watcher %q", i.Cluster, i.Run, i.Watcher), "from", i.RunFrom, "generation", i.Generation)
		if i.Closed != "" {
			line("closed", i.Closed, i.ClosedAt.UnixMilli())
		}
		producer, err := s.DescribeProducer(ctx, i.ID, "a/1")
		s.ok(nil, err)
		line("producer a/1 attempt", producer.Attempt, "next", producer.Next)
		for _, task := range i.Stages {
			line("stage", task.ID, task.Run, task.Started, task.Token, task.Staged.UnixMilli())
		}
		runs, err := s.Runs(ctx, i.ID, "", 10)
		s.ok(nil, err)
		for _, run := range runs {
			line("run", run.ID, run.From, run.To, run.Ended.UnixMilli())
		}
		if i.Watcher != "" {
			wake, err := s.NextWake(ctx, streambed.WakeRequest{Stream: i.ID, Run: i.Watcher})
			s.ok(nil, err)
			line("wake", wake.Number, wake.At, "base", wake.Base, "digest", wake.Digest, "place", wake.Places[0].From)
		}
		page, err := s.Read(ctx, streambed.ReadRequest{Stream: i.ID, Start: streambed.At(min(1, i.End)), Pinned: true})
		s.ok(nil, err)
		for _, r := range page.Records {
			digests, err := s.Digests(ctx, i.ID, r.Cursor(i.ID).Offset)
			s.ok(nil, err)
			line(r.Kind.String(), r.Offset, "from", r.From, fmt.Sprintf("%q", r.Producer), r.Attempt, r.Sequence, r.Time.UnixMilli(), digests[0],
				fmt.Sprintf("%q %q %q", r.Topic, r.Metadata, r.Body))
		}
	}
	return text.String()
}
