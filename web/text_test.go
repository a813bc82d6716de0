package web

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
)

func TestTextThatIsCutAnywhereArrivesWhole(t *testing.T) {
	const text, asEvents = "café!one\r\ntwo\r\r\n😀\r€\n", "café!one\ntwo\n\n😀\n€\n"
	for size := 1; size <= 4; size++ {
		r := newRig(t, Options{})
		start := r.do(201, "PUT /v1/stream/s", "", asPlain).next()
		live := r.listen("/v1/stream/s?offset=" + start)
		live.until("control")
		// Each of these asks again for every piece, from the offset that it was last given.
		offsets := map[string]string{"": start, "long-poll": start, "sse": start}
		got := map[string]string{}
		for piece := range slices.Chunk([]byte(text), size) {
			r.do(204, "POST /v1/stream/s", string(piece), asPlain)
			for e := live.next(); e.name != "control"; e = live.next() {
				require.True(t, utf8.ValidString(e.data))
				got["live"] += e.data
			}
			resumed := r.listen("/v1/stream/s?offset=-1", "Last-Event-ID: "+offsets["sse"])
			first := resumed.next()
			if offsets["sse"] = first.id; first.name == "data" {
				require.True(t, utf8.ValidString(first.data))
				got["sse"] += first.data
			}
			r.ok(resumed.body.Close())

			reply := r.do(200, "GET /v1/stream/s?offset="+offsets[""], "")
			require.True(t, utf8.ValidString(reply.body))
			require.Less(t, offsets[""], reply.next())
			offsets[""], got[""] = reply.next(), got[""]+reply.body
			// A long poll would wait for the rest of a character.
			if reply.body != "" {
				reply = r.do(200, "GET /v1/stream/s?live=long-poll&offset="+offsets["long-poll"], "")
				require.True(t, utf8.ValidString(reply.body))
				offsets["long-poll"], got["long-poll"] = reply.next(), got["long-poll"]+reply.body
			}
		}
		require.Equal(t, map[string]string{"": text, "long-poll": text, "sse": asEvents, "live": asEvents}, got, "in pieces of %d", size)
	}
}

func TestALongPollWaitsForTheRestOfACharacter(t *testing.T) {
	r := newRig(t, Options{LongPollTimeout: patience})
	r.do(201, "PUT /v1/stream/s", "a\xf0", asPlain)
	wait := r.later(200, "GET /v1/stream/s?live=long-poll&offset="+r.do(200, "GET /v1/stream/s", "").next())
	r.awaitReaders(1)
	for _, piece := range []string{"\x9f", "\x98", "\x80"} {
		r.do(204, "POST /v1/stream/s", piece, asPlain)
	}
	require.Equal(t, "😀", wait().body)
}

func TestTextIsWholeAcrossPages(t *testing.T) {
	r := newRig(t, Options{})
	filler := strings.Repeat("x", streambed.MaxPageBytes)
	r.do(201, "PUT /v1/stream/s", filler+"caf\xc3", asPlain)
	r.do(204, "POST /v1/stream/s", "\xa9!"+filler+"one\r", asPlain)
	r.do(204, "POST /v1/stream/s", "\ntwo", asPlain, closes)
	var got []string
	s := r.listen("/v1/stream/s?offset=-1")
	for range 3 {
		got = append(got, strings.ReplaceAll(s.until("data").data, filler, ""))
	}
	require.Equal(t, []string{"caf", "é!one\n", "two"}, got)
}

func TestAReaderThatStartsInsideACharacterGetsAllOfIt(t *testing.T) {
	r := newRig(t, Options{})
	r.do(201, "PUT /v1/stream/s", "a\xe2", asPlain)
	r.do(204, "POST /v1/stream/s?topic=other", "b", asPlain)
	written := r.do(204, "POST /v1/stream/s", "\x82", asPlain).next()
	now := r.listen("/v1/stream/s?topic=output&offset=now")
	r.awaitReaders(1)
	r.do(204, "POST /v1/stream/s", "\xac!", asPlain)
	require.Equal(t, "€!", now.until("data").data)
	for _, start := range []string{"offset=" + written, "last=1"} {
		require.Equal(t, "€!", r.do(200, "GET /v1/stream/s?topic=output&"+start, "").body)
	}
}

func TestBytesThatAreNotUTF8AreNotLost(t *testing.T) {
	r := newRig(t, Options{})
	r.do(201, "PUT /v1/stream/latin", "caf\xe9", "Content-Type: text/plain; charset=ISO-8859-1")
	require.Equal(t, "caf\xe9", r.do(200, "GET /v1/stream/latin", "").body)

	r.do(201, "PUT /v1/stream/s", "caf\xe9", asPlain)
	first := r.do(200, "GET /v1/stream/s", "")
	r.do(204, "POST /v1/stream/s", " th\xe9", asPlain)
	second := r.do(200, "GET /v1/stream/s?offset="+first.next(), "")
	r.do(204, "POST /v1/stream/s", "", closes)
	require.Equal(t, "caf\xe9 th\xe9", first.body+second.body+r.do(200, "GET /v1/stream/s?offset="+second.next(), "").body)
	r.do(400, fmt.Sprintf("GET /v1/stream/s?offset=%s%x", first.next(), "abc"), "")
}

func TestSSERefusesAnotherCharset(t *testing.T) {
	r := newRig(t, Options{})
	r.do(201, "PUT /v1/stream/latin", "caf\xe9", "Content-Type: text/plain; charset=ISO-8859-1")
	require.Contains(t, r.do(400, "GET /v1/stream/latin?offset=-1&live=sse", "").body, "iso-8859-1")
	require.Equal(t, "caf\xe9", r.do(200, "GET /v1/stream/latin?offset=-1&live=long-poll", "").body)
	require.Contains(t, r.listen("/v1/stream/latin?offset=-1&view=records").until("data").data, `"base64":"Y2Fm6Q=="`)

	r.do(201, "PUT /v1/stream/ascii", "tea", "Content-Type: text/plain; charset=US-ASCII")
	require.Equal(t, "tea", r.listen("/v1/stream/ascii?offset=-1").until("data").data)
}
