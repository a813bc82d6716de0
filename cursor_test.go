package streambed_test

import (
	"encoding/json"
	"math"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
)

var someStream = streambed.StreamID{0xfb, 0xff, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16}

func TestCursorTextRoundTrips(t *testing.T) {
	ordered := []streambed.Cursor{
		{}, {Stream: someStream, Notices: 1}, {Stream: someStream, Offset: 1},
		{Stream: someStream, Offset: 300, Notices: 2, Epoch: streambed.FirstEpoch}, {Stream: someStream, Offset: 301, Epoch: 0x0807060504030201},
		{Stream: someStream, Offset: math.MaxInt64, Notices: math.MaxInt64, Epoch: math.MaxUint64},
	}
	for i, cursor := range ordered {
		require.Equal(t, url.QueryEscape(cursor.String()), cursor.String())
		data, err := json.Marshal(cursor)
		require.NoError(t, err)
		var parsed streambed.Cursor
		require.NoError(t, json.Unmarshal(data, &parsed))
		require.Equal(t, cursor, parsed)
		for _, later := range ordered[i+1:] {
			require.Equal(t, []int{-1, 1}, []int{cursor.Compare(later), later.Compare(cursor)})
		}
	}
	require.Empty(t, ordered[0].String())
	require.Equal(t, "Afv_AwQFBgcICQoLDA0ODxCsAgJswkCh", ordered[3].String(), "users keep this text, which is also that of format 1")
	require.Equal(t, "Avv_AwQFBgcICQoLDA0ODxCtAgABAgMEBQYHCNsbkOM", ordered[4].String())
}

func TestDamagedCursorTextIsRefused(t *testing.T) {
	text := streambed.Cursor{Stream: someStream, Offset: 300, Epoch: 77}.String()
	damaged := []string{text + "A", text + "\n", " " + text, strings.Repeat("_", 500), streambed.Cursor{Offset: -1}.String()}
	for i := range text {
		damaged = append(damaged, text[:i]+string(text[i]^1)+text[i+1:], text[:i]+text[i+1:])
		if i > 0 {
			damaged = append(damaged, text[:i])
		}
	}
	for _, s := range damaged {
		_, err := streambed.ParseCursor(s)
		require.ErrorIs(t, err, streambed.ErrInvalid, s)
	}
}

func TestStreamIDText(t *testing.T) {
	text, err := someStream.MarshalText()
	require.NoError(t, err)
	require.Equal(t, someStream.String(), string(text))
	var id streambed.StreamID
	require.NoError(t, id.UnmarshalText(text))
	require.Equal(t, someStream, id)
	for _, bad := range []string{"", string(text[1:]), string(text) + "A", "\n" + string(text[1:])} {
		require.ErrorIs(t, id.UnmarshalText([]byte(bad)), streambed.ErrInvalid, bad)
	}
}
