package wire

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/streambed/streambed"
)

// AppendBytes returns at least what an append adds to a batch. The result is exact if it is over limit.
func AppendBytes(req *streambed.AppendRequest, limit int) int {
	const columnBytes, sizeBytes, spanBytes = 128, 4, 32
	size := columnBytes + len(req.Producer)
	for i := range req.Entries {
		e := &req.Entries[i]
		size += sizeBytes + len(e.Body)
		if i == 0 || !sameLabels(&req.Entries[i-1], e) {
			size += spanBytes + len(e.Topic) + len(e.Metadata)
		}
	}
	if size > limit {
		// A label that comes again is sent once.
		return proto.Size(EncodeAppends([]*streambed.AppendRequest{req}))
	}
	return size
}

// EncodeAppends returns the message for some appends. It shares no memory that their callers could change.
func EncodeAppends(all []*streambed.AppendRequest) *AppendBatch {
	n := len(all)
	m := &AppendBatch{
		Streams: make([]byte, 0, n*len(streambed.StreamID{})), Producers: make([]string, n), Counts: make([]uint32, n),
		Attempts: make([]int64, n), Sequences: make([]int64, n), Sent: make([]int64, n),
		AfterOffsets: make([]int64, n), AfterNotices: make([]int64, n), AfterEpochs: make([]uint64, n),
	}
	batches := make([][]streambed.Entry, n)
	for i, req := range all {
		m.Streams = append(m.Streams, req.Stream[:]...)
		m.Producers[i], m.Attempts[i], m.Sequences[i], m.Sent[i] = req.Producer, req.Attempt, req.Sequence, req.Sent
		m.AfterOffsets[i], m.AfterNotices[i], m.AfterEpochs[i] = req.After.Offset, req.After.Notices, uint64(req.After.Epoch)
		m.Counts[i], batches[i] = uint32(len(req.Entries)), req.Entries
	}
	m.Entries = packEntries(batches...)
	return m
}

// Decode returns the batch's appends, which share its memory. Like [DecodeRequest], it refuses a field that it does not know.
func (m *AppendBatch) Decode() ([]streambed.AppendRequest, error) {
	if len(m.unknownFields) > 0 {
		return nil, errUnknownField
	}
	const idBytes = len(streambed.StreamID{})
	n := len(m.Counts)
	if len(m.Streams) != n*idBytes || !allEqual(n, len(m.Producers), len(m.Attempts), len(m.Sequences), len(m.Sent),
		len(m.AfterOffsets), len(m.AfterNotices), len(m.AfterEpochs)) {
		return nil, errUnevenColumns
	}
	// A client adds to a batch until it is full, so the largest append may come after many small ones.
	entries, err := m.Entries.entries(2 * streambed.MaxBatchRecords)
	if err != nil {
		return nil, err
	}
	all := make([]streambed.AppendRequest, n)
	for i, count := range m.Counts {
		if uint64(count) > uint64(len(entries)) {
			return nil, errUnevenColumns
		}
		req := &all[i]
		req.Stream = streambed.StreamID(m.Streams[i*idBytes:])
		req.Producer, req.Attempt, req.Sequence, req.Sent = m.Producers[i], m.Attempts[i], m.Sequences[i], m.Sent[i]
		if epoch := streambed.Epoch(m.AfterEpochs[i]); epoch != 0 {
			req.After = streambed.Cursor{Stream: req.Stream, Offset: m.AfterOffsets[i], Notices: m.AfterNotices[i], Epoch: epoch}
		}
		req.Entries, entries = entries[:count:count], entries[count:]
	}
	if len(entries) > 0 {
		return nil, errUnevenColumns
	}
	return all, nil
}

func allEqual(want int, lengths ...int) bool {
	return !slices.ContainsFunc(lengths, func(n int) bool { return n != want })
}

// An AppendResult is the answer to one append.
type AppendResult struct {
	// Cursor has no stream.
	Cursor  streambed.Cursor
	Refusal *Error
}

// NewAppendResults returns a message with room for so many results.
func NewAppendResults(n int) *AppendResults {
	return &AppendResults{Numbers: make([]uint64, 0, n), Offsets: make([]int64, 0, n), Notices: make([]int64, 0, n), Epochs: make([]uint64, 0, n)}
}

// Add adds the result of the append with this number.
func (m *AppendResults) Add(number uint64, r *AppendResult) {
	if r.Refusal != nil {
		m.Refusals = append(m.Refusals, &AppendResults_Refusal{Number: number, Error: r.Refusal})
		return
	}
	m.Numbers, m.Offsets = append(m.Numbers, number), append(m.Offsets, r.Cursor.Offset)
	m.Notices, m.Epochs = append(m.Notices, r.Cursor.Notices), append(m.Epochs, uint64(r.Cursor.Epoch))
}

// Each visits the results.
func (m *AppendResults) Each(visit func(number uint64, r AppendResult)) error {
	if !allEqual(len(m.Numbers), len(m.Offsets), len(m.Notices), len(m.Epochs)) {
		return errUnevenColumns
	}
	for i, number := range m.Numbers {
		visit(number, AppendResult{Cursor: streambed.Cursor{Offset: m.Offsets[i], Notices: m.Notices[i], Epoch: streambed.Epoch(m.Epochs[i])}})
	}
	for _, refusal := range m.Refusals {
		if refusal.Error == nil {
			return malformed("a refusal with no error")
		}
		visit(refusal.Number, AppendResult{Refusal: refusal.Error})
	}
	return nil
}
