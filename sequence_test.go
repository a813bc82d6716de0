package streambed_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
)

var errDropped = errors.New("connection dropped")

// A lossyStore drops the connection before an append ("lost"), or after one that succeeded ("landed").
type lossyStore struct {
	streambed.Store
	fate string
}

func (s *lossyStore) Append(ctx context.Context, req streambed.AppendRequest) (streambed.Cursor, error) {
	if s.fate == "lost" {
		return streambed.Cursor{}, errDropped
	}
	cursor, err := s.Store.Append(ctx, req)
	if err == nil && s.fate == "landed" {
		return streambed.Cursor{}, errDropped
	}
	return cursor, err
}

func TestAppendsAfterAnUnknownOutcome(t *testing.T) {
	// A step is the letters of one append, and its fate if it is not acknowledged.
	for script, want := range map[string]string{
		"ab:landed ab c":            "abc",
		"ab:lost ab c":              "abc",
		"ab:landed ab:lost ab ab":   "abab",
		"ab:landed c d":             "abcd",
		"ab:lost c d":               "cd",
		"ab:landed a":               "aba",
		"a:landed ab":               "aab",
		"abc:lost d:landed e":       "de",
		"abc:lost d:landed d e":     "de",
		"a:landed bcd:lost e":       "ae",
		"a:lost bc:lost bc d":       "bcd",
		"ab:landed truncate c":      "c",
		"ab:landed invalid ab c":    "abc",
		"a invalid b:landed c:lost": "ab",
	} {
		t.Run(script, func(t *testing.T) {
			ctx := t.Context()
			inner, stream := memoryStream()
			defer func() { require.NoError(t, inner.Close()) }()
			store := &lossyStore{Store: inner}
			p := streambed.NewProducer(store, stream, streambed.ProducerOptions{})
			for step := range strings.FieldsSeq(script) {
				var letters string
				letters, store.fate, _ = strings.Cut(step, ":")
				var entries []streambed.Entry
				for _, letter := range letters {
					entries = append(entries, entry(string(letter)))
				}
				switch {
				case step == "truncate":
					require.NoError(t, store.Truncate(ctx, stream, 2))
				case step == "invalid":
					require.ErrorIs(t, second(p.Append(ctx, streambed.Entry{Kind: streambed.Superseded})), streambed.ErrInvalid)
				case store.fate == "":
					require.NoError(t, second(p.Append(ctx, entries...)))
				default:
					require.ErrorIs(t, second(p.Append(ctx, entries...)), errDropped)
				}
			}
			page, err := store.Read(ctx, streambed.ReadRequest{Stream: stream})
			require.NoError(t, err)
			var got []byte
			for _, r := range page.Records {
				got = append(got, r.Body...)
			}
			require.Equal(t, want, string(got))
		})
	}
}

func TestARefusalWithNothingInDoubtIsReported(t *testing.T) {
	store, stream := memoryStream()
	defer func() { require.NoError(t, store.Close()) }()
	write := func(sequence int64, body string) error {
		return second(streambed.NewProducer(store, stream, streambed.ProducerOptions{ID: "p", Sequence: sequence}).Append(t.Context(), entry(body)))
	}
	require.NoError(t, write(0, "a"))
	require.ErrorAs(t, write(0, "b"), new(*streambed.ConflictError))
	require.ErrorAs(t, write(2, "b"), new(*streambed.SequenceError))
	require.NoError(t, write(1, "b"))
}

func second[T any](_ T, err error) error { return err }
