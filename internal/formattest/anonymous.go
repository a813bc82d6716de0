package formattest

import (
	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/anonymous"
)

// crowded has had one more anonymous producer than a stream keeps.
var crowded = streambed.Name{ID: "crowded"}

const crowd = 257

// anonymousAppend is the one append of the producer that was made at a time.
func anonymousAppend(stream streambed.StreamID, made int64) streambed.AppendRequest {
	id := anonymous.Before(made) + "AAAAAAAAAAAAAAAA"
	return streambed.AppendRequest{Stream: stream, Producer: id, Attempt: 1, Sent: made, Entries: []streambed.Entry{entry("", "anonymous")}}
}

func (s sample) fillAnonymous() {
	id := s.create(crowded, streambed.CreateOptions{Policy: streambed.Policy{MaxRecords: 1}})
	for made := range int64(crowd) {
		s.ok(s.Append(s.ctx, anonymousAppend(id, made+1)))
	}
	s.ok(nil, s.Tidy(s.ctx))
}

func (s sample) useAnonymous() {
	id := s.lookup(crowded).ID
	_, err := s.Append(s.ctx, anonymousAppend(id, 1))
	require.ErrorIs(s.t, err, streambed.ErrProducerForgotten)
	cursor, err := s.Append(s.ctx, anonymousAppend(id, crowd))
	require.Equal(s.t, []any{int64(crowd), nil}, []any{cursor.Offset, err}, "a repeat")
}
