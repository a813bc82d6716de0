package fuzz

import (
	"errors"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
	"github.com/streambed/streambed/protocol"
)

var (
	decodeNow    = time.UnixMilli(1_800_000_000_000)
	decodeName   = streambed.Name{Owner: streambed.OwnerWorkflow, ID: "w\x00", Run: "a"}
	decodeNumber = regexp.MustCompile(`:-?\d+`)
)

func decodeTask(run string) streambed.Task {
	return streambed.Task{ID: "task of " + run, Run: run, Started: 1}
}

func decodeAppend(s *index.Stream, tx *index.Tx, attempt, sequence int64) error {
	_, err := s.Append(tx, &streambed.AppendRequest{
		Producer: "p", Attempt: attempt, Sequence: sequence, Entries: []streambed.Entry{{Topic: "t", Body: []byte("body")}},
	})
	return err
}

// decodeLook is the look of a run that has no watch, so it takes a hold.
func decodeLook(s *index.Stream, tx *index.Tx) error {
	resumed := protocol.RunReader{Topics: []string{"u"}, Start: streambed.Start{Origin: streambed.FromCarried}}
	return decodeError(s.Look(tx, &protocol.LookRequest{Run: "other", Reading: true, Readers: []protocol.RunReader{resumed}}))
}

// decodeFixture returns a stream with every kind of key, work of each kind due, and appends past its checkpoint.
func decodeFixture(f *testing.F) map[string][]byte {
	v := &decodeView{t: f, values: map[string][]byte{}}
	var s *index.Stream
	do := func(op func(*index.Tx) error) { require.NoError(f, v.do(op)) }
	do(func(tx *index.Tx) error {
		s = index.Create(tx, decodeStream, decodeName, streambed.CreateOptions{Policy: streambed.Policy{MaxBytes: 40, MaxAge: time.Hour}})
		return nil
	})
	effects := protocol.Effects{
		Entries: []streambed.Entry{{Body: []byte("own")}},
		Watch:   &protocol.Watch{Readers: []protocol.RunReader{{Topics: []string{"t"}, Start: streambed.Last(1), Published: 1}}},
		Carry:   []protocol.Carried{{Topic: "u", At: streambed.Cursor{Stream: decodeStream}}},
	}
	for i, run := range []string{"a", "b", "c"} {
		do(func(tx *index.Tx) error { return decodeAppend(s, tx, int64(i+1), 0) })
		if run == "b" {
			do(func(tx *index.Tx) error {
				return s.BeginRun(tx, s.Head.Generation, run, &protocol.Replacement{Run: "a", Reset: true, Kept: decodeTask("a")})
			})
		}
		do(func(tx *index.Tx) error { return s.Stage(tx, decodeTask(run), effects) })
		if run != "c" {
			do(func(tx *index.Tx) error { return decodeError(s.Promote(tx, decodeTask(run))) })
			do(func(tx *index.Tx) error { return decodeLook(s, tx) })
		}
	}
	for sequence := range int64(9) {
		do(func(tx *index.Tx) error { return decodeAppend(s, tx, 3, 1+sequence) })
		do(func(tx *index.Tx) error { return s.Truncate(tx, min(sequence, 4)) })
	}
	return v.values
}

func decodeError[T any](_ T, err error) error { return err }

// FuzzStored changes one key or value of a stored stream, and then does everything to
// that stream. An answer may be wrong, as Pebble's checksums are what detect such
// damage, but an error is typed and nothing panics, hangs or allocates much.
func FuzzStored(f *testing.F) {
	fixture := decodeFixture(f)
	keys := slices.Sorted(maps.Keys(fixture))
	for i, key := range keys {
		value := fixture[key]
		f.Add(uint8(i), []byte(key), value, uint8(0), int64(0))
		f.Add(uint8(i), []byte(key[:len(key)-1]), value, uint8(0), int64(0))
		f.Add(uint8(i), []byte(key+"x"), value, uint8(0), int64(0))
		f.Add(uint8(i), []byte(key), []byte("null"), uint8(0), int64(0))
		for field := range decodeNumber.FindAll(value, -1) {
			for _, number := range []int64{-1, 1<<63 - 1} {
				f.Add(uint8(i), []byte(key), value, uint8(field+1), number)
			}
		}
	}
	intact := &decodeView{t: f, values: maps.Clone(fixture)}
	require.NoError(f, errors.Join(decodeEverything(intact)...))

	// The fuzzer seldom keeps JSON valid, so it can also name one number in it to replace.
	f.Fuzz(func(t *testing.T, which uint8, key, value []byte, field uint8, number int64) {
		if fields := decodeNumber.FindAllIndex(value, int(field)); field > 0 && len(fields) > 0 {
			at := fields[len(fields)-1]
			value = slices.Concat(value[:at[0]+1], strconv.AppendInt(nil, number, 10), value[at[1]:])
		}
		if len(value) > 16 && value[0] == 1 {
			value = decodeRepair(value)
		}
		v := &decodeView{t: t, values: maps.Clone(fixture)}
		delete(v.values, keys[int(which)%len(keys)])
		v.values[string(key)] = value
		var errs []error
		// A segment may claim a payload of 8 MiB, and each operation may try it.
		limit := 1<<20 + 1000*len(value)
		if len(value) > 16 && value[0] == 1 {
			limit += 16 * 8 << 20
		}
		decodeWithin(t, limit, func() { errs = decodeEverything(v) })
		for _, err := range errs {
			require.True(t, err == nil || decodeTyped(err), "untyped: %v", err)
		}
	})
}

func decodeTyped(err error) bool {
	return slices.ContainsFunc([]any{
		new(*streambed.CorruptError), new(*streambed.TruncatedError), new(*streambed.BeyondEndError),
		new(*streambed.ConflictError), new(*streambed.StaleAttemptError), new(*streambed.SequenceError),
	}, func(target any) bool { return errors.As(err, target) }) || slices.ContainsFunc([]error{
		streambed.ErrNotFound, streambed.ErrStreamClosed, streambed.ErrForeignCursor,
		protocol.ErrNoStage, protocol.ErrEarlierStage, protocol.ErrNotWatching,
	}, func(target error) bool { return errors.Is(err, target) })
}

// decodeEverything calls all that reads a stored key or value.
func decodeEverything(v *decodeView) []error {
	s, err := index.Load(v, decodeStream)
	errs := []error{
		err, decodeError(index.Lookup(v, decodeName)), decodeError(index.List(v, streambed.ListRequest{})),
		decodeError(index.Pending(v, streambed.StreamID{})), decodeError(index.Compactions(v, index.Due{}, decodeNow)), decodeError(index.Reviews(v, protocol.DueRequest{Now: decodeNow})),
		decodeError(index.NameOf(v, decodeStream)), decodeError(index.Verify(v)),
	}
	if err != nil {
		return append(errs, v.do(func(tx *index.Tx) error { return index.Purge(tx, decodeStream) }))
	}
	snapshot := &index.Snapshot{Head: s.Head}
	for _, req := range []streambed.ReadRequest{{Start: streambed.At(0), Pinned: true, Limit: 4}, {Start: streambed.Last(2), Topics: []string{"t"}}} {
		for reader, more := index.NewReader(&req), true; more; {
			v.count()
			page, err := reader.Next(v, snapshot)
			errs, more = append(errs, err), page.More
		}
	}
	_, err = new(index.Monitor).Status(v, snapshot)
	errs = append(errs, err, decodeError(s.Head.Digests(v, 3)), decodeError(s.Head.Runs(v, "", 9)))
	for _, op := range []func(*index.Tx) error{
		func(tx *index.Tx) error { return decodeAppend(s, tx, 3, 1) },
		func(tx *index.Tx) error { return decodeAppend(s, tx, 4, 0) },
		func(tx *index.Tx) error { return decodeError(s.Promote(tx, decodeTask("a"))) },
		func(tx *index.Tx) error { return decodeError(s.Promote(tx, decodeTask("c"))) },
		func(tx *index.Tx) error { return decodeLook(s, tx) },
		func(tx *index.Tx) error {
			return s.BeginRun(tx, s.Head.Generation, "d", &protocol.Replacement{Run: "b", Reset: true, Kept: decodeTask("a")})
		},
		func(tx *index.Tx) error { return s.Review(tx, protocol.Review{Forget: []string{"a"}}) },
		func(tx *index.Tx) error { return s.Close(tx, streambed.Completed) },
		func(tx *index.Tx) error {
			plan, err := s.Head.PlanCompaction(v, decodeNow)
			if err == nil {
				s.Compact(tx, plan)
			}
			return err
		},
		func(tx *index.Tx) error { s.Delete(tx); return nil },
	} {
		errs = append(errs, v.do(op))
	}
	return errs
}
