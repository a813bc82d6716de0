package wire

import (
	"math"
	"slices"
	"time"

	"github.com/streambed/streambed"
)

// A packer fills the columns of one message.
type packer struct {
	*Records
	// places leaves out the first label, which is often the only one.
	places map[string]uint32
}

func newPacker(count, bodyBytes int) packer {
	return packer{Records: &Records{Sizes: make([]uint32, 0, count), Bodies: make([]byte, 0, bodyBytes)}}
}

func (p *packer) label(text string) uint32 {
	switch {
	case text == "":
		return 0
	case len(p.Labels) == 0:
		p.Labels = append(p.Labels, text)
	case p.Labels[0] == text:
		return 1
	case p.places[text] > 0:
		return p.places[text]
	default:
		if p.Labels = append(p.Labels, text); p.places == nil {
			p.places = map[string]uint32{}
		}
		p.places[text] = uint32(len(p.Labels))
	}
	return uint32(len(p.Labels))
}

func (p *packer) startSpan(e *streambed.Entry) *Records_Span {
	span := &Records_Span{Kind: uint32(e.Kind), Topic: p.label(e.Topic), Metadata: p.label(string(e.Metadata))}
	p.Spans = append(p.Spans, span)
	return span
}

func (p *packer) add(body []byte) {
	p.Spans[len(p.Spans)-1].Count++
	p.Sizes, p.Bodies = append(p.Sizes, uint32(len(body))), append(p.Bodies, body...)
}

func sameLabels(a, b *streambed.Entry) bool {
	return a.Kind == b.Kind && a.Topic == b.Topic && a.Metadata == b.Metadata
}

func follows(before, r *streambed.Record) bool {
	return r.Offset == before.Offset+1 && r.Sequence == before.Sequence+1 && r.Attempt == before.Attempt && r.From == before.From &&
		r.Epoch == before.Epoch && r.Producer == before.Producer && r.Time.Equal(before.Time) && sameLabels(&before.Entry, &r.Entry)
}

// packEntries packs batches one after another.
func packEntries(batches ...[]streambed.Entry) *Records {
	count, bodyBytes := 0, 0
	for _, entries := range batches {
		count += len(entries)
		for i := range entries {
			bodyBytes += len(entries[i].Body)
		}
	}
	p := newPacker(count, bodyBytes)
	var last *streambed.Entry
	for _, entries := range batches {
		for i := range entries {
			if last == nil || !sameLabels(last, &entries[i]) {
				p.startSpan(&entries[i])
			}
			last = &entries[i]
			p.add(last.Body)
		}
	}
	return p.Records
}

func packRecords(records []streambed.Record) *Records {
	bodyBytes := 0
	for i := range records {
		bodyBytes += len(records[i].Body)
	}
	p := newPacker(len(records), bodyBytes)
	for i := range records {
		r := &records[i]
		if i == 0 || !follows(&records[i-1], r) {
			span := p.startSpan(&r.Entry)
			span.Producer, span.Attempt, span.Offset, span.Sequence, span.From = p.label(r.Producer), r.Attempt, r.Offset, r.Sequence, r.From
			span.Epoch = uint64(r.Epoch)
			if !r.Time.IsZero() {
				span.UnixMillis = r.Time.UnixMilli()
			}
		}
		p.add(r.Body)
	}
	return p.Records
}

var errUnevenColumns = malformed("columns of different lengths")

// check makes it safe to unpack no more than limit records.
func (m *Records) check(limit int) error {
	var count, bodyBytes uint64
	for _, span := range m.GetSpans() {
		if count += uint64(span.Count); span.Kind > math.MaxUint8 || uint64(max(span.Topic, span.Metadata, span.Producer)) > uint64(len(m.Labels)) {
			return malformed("records with an unknown kind or label")
		}
	}
	for _, size := range m.GetSizes() {
		bodyBytes += uint64(size)
	}
	switch {
	case count != uint64(len(m.GetSizes())) || bodyBytes != uint64(len(m.GetBodies())):
		return errUnevenColumns
	case count > uint64(limit):
		return &streambed.LimitError{What: "batch records", Size: int(count), Limit: limit}
	}
	return nil
}

func (m *Records) text(label uint32) string {
	if label == 0 {
		return ""
	}
	return m.Labels[label-1]
}

func (m *Records) labelled(span *Records_Span) streambed.Entry {
	return streambed.Entry{Kind: streambed.Kind(span.Kind), Topic: m.text(span.Topic), Metadata: streambed.Metadata(m.text(span.Metadata))}
}

// entries are always of a request, so a field that is not known refuses them.
func (m *Records) entries(limit int) ([]streambed.Entry, error) {
	if m != nil && (len(m.unknownFields) > 0 || slices.ContainsFunc(m.Spans, func(s *Records_Span) bool { return len(s.unknownFields) > 0 })) {
		return nil, errUnknownField
	}
	if err := m.check(limit); err != nil {
		return nil, err
	}
	entries, bodies := make([]streambed.Entry, 0, len(m.GetSizes())), m.GetBodies()
	for _, span := range m.GetSpans() {
		e := m.labelled(span)
		for _, size := range m.Sizes[len(entries):][:span.Count] {
			e.Body, bodies = bodies[:size:size], bodies[size:]
			entries = append(entries, e)
		}
	}
	return entries, nil
}

func (m *Records) records() ([]streambed.Record, error) {
	if err := m.check(streambed.MaxPageRecords); err != nil {
		return nil, err
	}
	records, bodies := make([]streambed.Record, 0, len(m.Sizes)), m.Bodies
	for _, span := range m.Spans {
		r := streambed.Record{
			Entry: m.labelled(span), Producer: m.text(span.Producer), Attempt: span.Attempt, Offset: span.Offset, Sequence: span.Sequence, From: span.From,
			Epoch: streambed.Epoch(span.Epoch),
		}
		if span.UnixMillis != 0 {
			r.Time = time.UnixMilli(span.UnixMillis)
		}
		for _, size := range m.Sizes[len(records):][:span.Count] {
			// A notice has no body, not an empty one.
			if r.Body, bodies = bodies[:size:size], bodies[size:]; size == 0 && r.Kind.IsNotice() {
				r.Body = nil
			}
			records = append(records, r)
			r.Offset, r.Sequence = r.Offset+1, r.Sequence+1
		}
	}
	return records, nil
}
