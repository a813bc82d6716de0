package web

import (
	"bytes"
	"errors"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
)

// A reversing provider has a codec that reverses a body and leaves its metadata alone. While it is down, it fails on "x".
type reversing struct {
	Provider
	down atomic.Bool
}

func (p *reversing) Encoder(streambed.Name) (Encoder, error) { return reverse, nil }

func (p *reversing) Decoder(streambed.Name) (Decoder, error) {
	return func(entries []streambed.Entry) (int, error) {
		bad := slices.IndexFunc(entries, func(e streambed.Entry) bool { return bytes.Contains(e.Body, []byte("x")) })
		if p.down.Load() && bad >= 0 {
			return bad, errors.Join(reverse(entries[:bad]), errors.New("the key service is away"))
		}
		return len(entries), reverse(entries)
	}, nil
}

func reverse(entries []streambed.Entry) error {
	for i := range entries {
		entries[i].Body = bytes.Clone(entries[i].Body)
		slices.Reverse(entries[i].Body)
	}
	return nil
}

func TestAReadFailsWhereTheCodecDoesAndResumesThere(t *testing.T) {
	for _, view := range []string{"", "records"} {
		codec := new(reversing)
		r := newRig(t, Options{Provider: codec, LongPollTimeout: patience})
		path := "/v1/stream/s?view=" + view + "&offset="
		start := r.do(201, "PUT /v1/stream/s", "", asJSON).next()
		live, poll := r.listen(path+start), r.later(200, "GET "+path+start+"&live=long-poll")
		r.awaitReaders(2)
		codec.down.Store(true)
		r.do(204, "POST /v1/stream/s", `["one", "six", "ten"]`, asJSON)

		before, sent := r.do(200, "GET "+path+start, ""), live.until("data")
		require.Contains(t, before.body, `"one"`)
		require.NotRegexp(t, "six|xis|ten|error", before.body)
		require.Empty(t, before.Get(headerUpToDate))
		require.Equal(t, before.body, poll().body)
		require.Equal(t, event{before.next(), "data", before.body}, sent)
		require.Contains(t, live.until("error").data, `"codec"`)
		require.NotContains(t, r.do(503, "GET "+path+before.next(), "").body, "key service")
		r.do(503, "GET "+path+before.next()+"&live=long-poll", "")
		require.Equal(t, "error", r.listen(path+before.next()).next().name)
		require.Contains(t, r.log.String(), `offset=1 error="the key service is away"`)

		codec.down.Store(false)
		after := r.do(200, "GET "+path+before.next(), "").body
		require.Regexp(t, `"six".*"ten"`, after)
		require.NotContains(t, after, `"one"`)
		require.Equal(t, after, r.do(200, "GET "+path+before.next()+"&live=long-poll", "").body)
		require.Equal(t, after, r.listen(path+start, "Last-Event-ID: "+sent.id).next().data)
	}
}
