package wire

import (
	"slices"

	"github.com/streambed/streambed"
)

// EncodeAppend is [Encode] without its reflection, which would be a quarter of the cost of a small append.
func EncodeAppend(req *streambed.AppendRequest) *AppendRequest {
	return &AppendRequest{
		Stream: slices.Clone(req.Stream[:]), Producer: req.Producer, Attempt: req.Attempt, Sequence: req.Sequence, Sent: req.Sent,
		Entries: packEntries(req.Entries),
		AfterOffset: req.After.Offset, AfterNotices: req.After.Notices, AfterEpoch: uint64(req.After.Epoch),
	}
}

// Decode is [DecodeRequest] without its reflection.
func (m *AppendRequest) Decode() (req streambed.AppendRequest, err error) {
	if len(m.unknownFields) > 0 {
		return req, errUnknownField
	}
	req.Producer, req.Attempt, req.Sequence, req.Sent = m.Producer, m.Attempt, m.Sequence, m.Sent
	if req.Stream, err = streamID(m.Stream); err == nil {
		req.Entries, err = m.Entries.entries()
	}
	if m.AfterEpoch != 0 {
		req.After = streambed.Cursor{Stream: req.Stream, Offset: m.AfterOffset, Notices: m.AfterNotices, Epoch: streambed.Epoch(m.AfterEpoch)}
	}
	return req, err
}
