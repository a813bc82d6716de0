package index

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/segment"
)

// A topicRig is one stream in memory, and its naive twin.
type topicRig struct {
	t      *testing.T
	keys   []Write
	stream *Stream
	epoch  streambed.Epoch
	// topics has the topic of each offset.
	topics []string
	// reads counts the keys that the view has given out, and beforeRead, if set, is called ahead of each use of it.
	reads      int
	beforeRead func()
}

func newTopicRig(t *testing.T) *topicRig {
	r := &topicRig{t: t}
	r.do(func(tx *Tx) error {
		r.stream = Create(tx, streambed.StreamID{1}, streambed.Name{ID: "stream"}, streambed.CreateOptions{})
		return nil
	})
	return r
}

func (r *topicRig) find(key []byte) (int, bool) {
	return slices.BinarySearchFunc(r.keys, key, func(w Write, key []byte) int { return bytes.Compare(w.Key, key) })
}

func (r *topicRig) span(lo, hi []byte) (from, to int) {
	from, _ = r.find(lo)
	to, _ = r.find(hi)
	return from, to
}

func (r *topicRig) Get(key []byte) (value []byte, _ error) {
	err := r.Scan(key, justAfter(key), Ascending, func(_, found []byte) (bool, error) {
		value = found
		return false, nil
	})
	return value, err
}

func (r *topicRig) Scan(lo, hi []byte, order Order, visit func(key, value []byte) (bool, error)) error {
	if hook := r.beforeRead; hook != nil {
		r.beforeRead = nil
		hook()
		r.beforeRead = hook
	}
	from, to := r.span(lo, hi)
	in := slices.All(r.keys[from:to])
	if order == Descending {
		in = slices.Backward(r.keys[from:to])
	}
	for _, w := range in {
		r.reads++
		if more, err := visit(w.Key, w.Value); !more || err != nil {
			return err
		}
	}
	return nil
}

// do applies an operation, and returns its writes.
func (r *topicRig) do(op func(*Tx) error) []Write {
	tx := &Tx{View: r, Now: time.UnixMilli(1), Epoch: r.epoch}
	require.NoError(r.t, op(tx))
	// New keys are put in place together, since a batch of the index has thousands. No operation here deletes a key that it has added.
	added := map[string]Write{}
	for _, w := range tx.Writes {
		switch at, found := r.find(w.Key); {
		case w.End != nil:
			from, to := r.span(w.Key, w.End)
			for i := range r.keys[from:to] {
				r.keys[from+i].Value = nil
			}
		case found:
			r.keys[at] = w
		default:
			added[string(w.Key)] = w
		}
	}
	if len(added) > 100 {
		r.keys = slices.AppendSeq(r.keys, maps.Values(added))
		slices.SortFunc(r.keys, func(a, b Write) int { return bytes.Compare(a.Key, b.Key) })
		clear(added)
	}
	for _, w := range added {
		at, _ := r.find(w.Key)
		r.keys = slices.Insert(r.keys, at, w)
	}
	r.keys = slices.DeleteFunc(r.keys, func(w Write) bool { return w.Value == nil })
	return tx.Writes
}

func (r *topicRig) write(bodyBytes int, topics ...string) []Write {
	req := streambed.WriteRequest{Stream: r.stream.Head.ID}
	body := make([]byte, bodyBytes)
	for _, topic := range topics {
		req.Entries = append(req.Entries, streambed.Entry{Topic: topic, Body: body})
	}
	r.topics = append(r.topics, topics...)
	return r.do(func(tx *Tx) error {
		_, err := r.stream.Write(tx, &req)
		return err
	})
}

func (r *topicRig) plan() *Plan {
	plan, err := r.stream.Head.PlanCompaction(r, time.UnixMilli(1))
	require.NoError(r.t, err)
	return plan
}

func (r *topicRig) apply(plan *Plan) {
	r.do(func(tx *Tx) error {
		r.stream.Compact(tx, plan)
		return nil
	})
}

func (r *topicRig) compact() {
	for r.stream.Head.compactionDue() == atOnce {
		r.apply(r.plan())
	}
}

func (r *topicRig) truncate(upTo int64) {
	r.do(func(tx *Tx) error { return r.stream.Truncate(tx, upTo) })
}

func (r *topicRig) damage() []*streambed.CorruptError {
	found, err := Verify(r)
	require.NoError(r.t, err)
	return found
}

// read returns the offsets that a reader with this head is given.
func (r *topicRig) read(head Head, req streambed.ReadRequest) (offsets []int64, _ error) {
	reader := NewReader(&req)
	for {
		page, err := reader.Next(r, &Snapshot{Head: head})
		for _, record := range page.Records {
			offsets = append(offsets, record.Offset)
		}
		if err != nil || !page.More {
			return offsets, err
		}
	}
}

func (r *topicRig) naive(from, to int64, topics []string) (offsets []int64) {
	for offset := from; offset < to; offset++ {
		if slices.Contains(topics, r.topics[offset]) {
			offsets = append(offsets, offset)
		}
	}
	return offsets
}

func (r *topicRig) count(tag byte) int {
	span := under(streamKey(r.stream.Head.ID, tag))
	from, to := r.span(span.Lo, span.Hi)
	return to - from
}

func TestReadsByTopicMatchANaiveScan(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random, r := rand.New(rand.NewPCG(seed, 0)), newTopicRig(t)
			// Low numbers are common, and high ones rare.
			topic := func() string { return fmt.Sprint(int(random.ExpFloat64() * random.ExpFloat64() * 2)) }
			stale := r.plan()
			for range 150 {
				switch h := &r.stream.Head; random.IntN(12) {
				case 0:
					r.truncate(h.Base + random.Int64N((h.End-h.Base)/4+1))
				case 1:
					r.stream, _ = Load(r, h.ID)
				case 2:
					r.apply(stale)
					stale = r.plan()
				case 3, 4:
					r.apply(r.plan())
				case 5:
					r.write(1, slices.Repeat([]string{topic()}, 1+random.IntN(3000))...)
				default:
					for bodyBytes := []int{1, 300, 9 << 10}[random.IntN(3)]; random.IntN(30) > 0; {
						r.write(bodyBytes, []string{topic(), topic(), topic()}[random.IntN(3):]...)
					}
				}
				head, topics := r.stream.Head, []string{topic(), fmt.Sprint(random.IntN(12)), "none"}[random.IntN(2):2+random.IntN(2)]
				from, n := head.Base+random.Int64N(head.End-head.Base+1), 1+random.IntN(400)
				// Merges and batches come between the reader's uses of the view.
				if head.ReclaimsAsked == head.ReclaimsDone && random.IntN(2) == 0 {
					r.beforeRead = func() {
						if random.IntN(4) == 0 {
							r.apply(r.plan())
						}
					}
				}
				all, after := r.naive(head.Base, head.End, topics), r.naive(from, head.End, topics)
				last, err := r.read(head, streambed.ReadRequest{Start: streambed.Last(int64(n)), Topics: topics})
				require.NoError(t, err)
				require.True(t, slices.Equal(all[max(len(all)-n, 0):], last), "the last %d of %q", n, topics)
				got, err := r.read(head, streambed.ReadRequest{Start: streambed.At(from), Topics: topics, Limit: 10 * n})
				require.NoError(t, err)
				require.Equal(t, after, got)
				next, err := head.nextOf(r, newFilter(topics), from, head.End)
				require.NoError(t, err)
				require.Equal(t, append(after, head.End)[0], next)
				r.beforeRead = nil
			}
			require.Positive(t, r.count(tagTopicRange))
			require.Empty(t, r.damage())
		})
	}
}

// writeRare writes segments of one record, of which every tenth is on the topic "rare".
func (r *topicRig) writeRare(records int) {
	for i := range records {
		r.write(looseBytes, []string{"rare", "common"}[min(i%10, 1)])
	}
	r.compact()
}

func TestATopicWithMoreRangesThanOneLookupHas(t *testing.T) {
	r := newTopicRig(t)
	r.writeRare(10 * (2*rangesPerLookup + 7))
	topics := []string{"rare", "none"}
	all := r.naive(0, r.stream.Head.End, topics)
	for _, n := range []int{len(all) + 1, len(all) - 3} {
		r.reads = 0
		got, err := r.read(r.stream.Head, streambed.ReadRequest{Start: streambed.Last(int64(n)), Topics: topics})
		require.NoError(t, err)
		require.Equal(t, all[max(len(all)-n, 0):], got)
		require.Less(t, r.reads, 7*len(all))
	}
}

func TestARareTopicInFullSegmentsComesInOnePageWithItsOwnBodies(t *testing.T) {
	r := newTopicRig(t)
	var want []string
	for i := range 30 {
		entries := slices.Repeat([]streambed.Entry{{Body: []byte("common")}}, 2*segment.MaxRecords)
		want = append(want, fmt.Sprint("rare ", i))
		entries[i] = streambed.Entry{Topic: "rare", Body: []byte(want[i])}
		r.do(func(tx *Tx) error {
			_, err := r.stream.Write(tx, &streambed.WriteRequest{Entries: entries})
			return err
		})
	}
	r.compact()
	r.reads = 0
	page, err := NewReader(&streambed.ReadRequest{Topics: []string{"rare"}}).Next(r, &Snapshot{Head: r.stream.Head})
	require.NoError(t, err)
	var got []string
	for _, record := range page.Records {
		got = append(got, string(record.Body))
	}
	require.Equal(t, want, got)
	require.LessOrEqual(t, r.reads, 2*len(want)+2, "a range and a segment for each")
}

func TestAnAppendWritesTheSameWithTenTopicsOrAHundredThousand(t *testing.T) {
	cost := func(topics int) (keys, size int) {
		r := newTopicRig(t)
		name := func(i int) string { return fmt.Sprintf("%06d", i%topics) }
		for from := 0; from < 100_000; from += 1000 {
			batch := make([]string, 1000)
			for i := range batch {
				batch[i] = name(from + i)
			}
			r.write(4, batch...)
		}
		r.compact()
		r.reads = 0
		for i := range 10 * checkpointAppends {
			for _, w := range r.write(4, name(i)) {
				keys, size = keys+1, size+len(w.Key)+len(w.Value)
			}
		}
		require.LessOrEqual(t, r.reads, 1, "only the producer is read")
		return keys, size
	}
	fewKeys, fewBytes := cost(10)
	manyKeys, manyBytes := cost(100_000)
	require.Equal(t, fewKeys, manyKeys)
	require.InEpsilon(t, fewBytes, manyBytes, 0.01)
	require.Less(t, manyKeys, 11*checkpointAppends, "an append is one key, but for checkpoints")
}

func TestAStreamOfOneTopicIsIndexedUnread(t *testing.T) {
	r := newTopicRig(t)
	for range 10 {
		r.write(100, slices.Repeat([]string{"only"}, 1000)...)
	}
	r.reads = 0
	r.compact()
	require.Zero(t, r.reads)
	require.Equal(t, r.stream.Head.End, r.stream.Head.Indexed)
	require.Empty(t, r.damage())
}

func TestTruncationTakesTheIndexAlongInBoundedSteps(t *testing.T) {
	r := newTopicRig(t)
	for i := range 12 {
		batch := make([]string, 2000)
		for j := range batch {
			batch[j] = fmt.Sprint(i, "/", j)
		}
		r.write(1, batch...)
	}
	r.compact()
	require.Greater(t, r.count(tagTopicRange), 2*maxBatchRanges)
	r.truncate(r.stream.Head.End)
	plan := r.plan()
	require.Less(t, len(plan.writes), 2*maxBatchRanges)
	r.apply(plan)
	require.Empty(t, r.damage())
	r.compact()
	require.Zero(t, r.count(tagTopicRange)+r.count(tagTopicBatch))
}

func TestAReaderThatIsOvertakenSkipsNothingInSilence(t *testing.T) {
	for name, overtake := range map[string]func(*topicRig){
		"a reclaim": func(r *topicRig) {
			r.truncate(150)
			r.compact()
		},
		"a deletion": func(r *topicRig) { r.do(func(tx *Tx) error { r.stream.Delete(tx); return nil }) },
	} {
		// It comes before each of the reader's uses of the view in turn.
		for use := range 4 {
			r := newTopicRig(t)
			r.writeRare(100)
			r.writeRare(100)
			head := r.stream.Head
			r.beforeRead = func() {
				if use--; use == -1 {
					overtake(r)
				}
			}
			_, err := r.read(head, streambed.ReadRequest{Start: streambed.At(1), Topics: []string{"rare"}})
			require.ErrorAs(t, err, new(*streambed.CorruptError), "%s is for the store to explain, with a newer head", name)
		}
	}
}

func TestAPinnedReadByTopicStopsAtAHole(t *testing.T) {
	r := newTopicRig(t)
	r.writeRare(200)
	r.do(func(tx *Tx) error {
		put(tx, pinKey(r.stream.Head.ID, "run"), &pin{From: 0, To: 25})
		return nil
	})
	r.truncate(150)
	r.compact()
	got, err := r.read(r.stream.Head, streambed.ReadRequest{Start: streambed.At(0), Topics: []string{"rare"}, Pinned: true})
	require.ErrorAs(t, err, new(*streambed.TruncatedError))
	require.Equal(t, []int64{0, 10, 20}, got)
	require.Empty(t, r.damage())
}

func TestAnImportIsIndexedFromWhereItStarts(t *testing.T) {
	r := newTopicRig(t)
	const start = 1_000_000
	r.topics = make([]string, start)
	r.do(func(tx *Tx) error {
		r.stream.Head.beginImport(tx, protocol.Range{From: start, To: start + 200})
		r.stream.save(tx, r.stream.Head)
		return nil
	})
	r.writeRare(200)
	require.Equal(t, []int64{start, start + 200}, []int64{r.stream.Head.IndexedFrom, r.stream.Head.Indexed})
	got, err := r.read(r.stream.Head, streambed.ReadRequest{Topics: []string{"rare"}})
	require.NoError(t, err)
	require.Equal(t, r.naive(start, start+200, []string{"rare"}), got)
	require.Empty(t, r.damage())
}

func TestADamagedSegmentDoesNotStopTheIndexOrHideBehindIt(t *testing.T) {
	r := newTopicRig(t)
	for i := range 200 {
		r.write(looseBytes, []string{"rare", "common"}[min(i%10, 1)])
	}
	at, _ := r.find(segmentKey(r.stream.Head.ID, 51))
	r.keys[at].Value = []byte("damaged")
	r.compact()
	require.Equal(t, []int64{51, 200}, []int64{r.stream.Head.IndexedFrom, r.stream.Head.Indexed})
	_, err := r.read(r.stream.Head, streambed.ReadRequest{Topics: []string{"rare"}})
	require.ErrorAs(t, err, new(*streambed.CorruptError))
	require.Len(t, r.damage(), 1)
}

func TestVerifyFindsAWrongIndex(t *testing.T) {
	lose := func(tag byte) func(*topicRig) {
		return func(r *topicRig) {
			at, _ := r.find(streamKey(r.stream.Head.ID, tag))
			r.keys = slices.Delete(r.keys, at, at+1)
		}
	}
	for name, harm := range map[string]func(*topicRig){
		"a lost range": lose(tagTopicRange), "a lost batch": lose(tagTopicBatch), "a lost start": lose(tagIndexedFrom),
		"a record outside its topic's ranges": func(r *topicRig) {
			r.write(looseBytes, "new")
			r.stream.Head.LastTopic = "other"
			r.do(r.stream.Head.indexTopics)
			r.do(func(tx *Tx) error { r.stream.save(tx, r.stream.Head); return nil })
		},
	} {
		r := newTopicRig(t)
		r.writeRare(200)
		require.Empty(t, r.damage())
		harm(r)
		found := r.damage()
		require.Len(t, found, 1, name)
		require.ErrorIs(t, found[0], errTopicIndex, name)
	}
}
