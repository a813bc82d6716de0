package web

import (
	"bytes"
	"iter"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/inflight"
	"github.com/streambed/streambed/internal/recordjson"
)

const (
	// encodedPieceBytes is the size at which a body is cut for a codec, which may make each piece larger.
	encodedPieceBytes = streambed.MaxRecordBytes / 2
	// encodedRecordBytes is the memory allowed for what a codec adds to each record.
	encodedRecordBytes = 512
)

var byteOrderMark = []byte("\ufeff")

// entries returns the records that a body of this media type stands for, as a standalone stream stores them.
func (c *call) entries(media string, body []byte) ([]streambed.Entry, error) {
	if len(body) == 0 {
		return nil, nil
	}
	encode, err := c.encoder()
	if err != nil {
		return nil, err
	}
	return c.entriesThrough(encode, media, body)
}

// entriesThrough returns the records of a body that is not empty, after any codec.
// The call keeps room in the budget for writing them.
func (c *call) entriesThrough(encode Encoder, media string, body []byte) ([]streambed.Entry, error) {
	most := mostRecords(media, body)
	recordBytes := inflight.RecordBytes
	if encode != nil {
		recordBytes += encodedRecordBytes
	}
	room, err := c.budget.Writing.Hold(c.r.Context(), inflight.BodyCopies*len(body)+most*recordBytes)
	if err != nil {
		return nil, err
	}
	c.hold(room)

	metadata, bodies := recordjson.BytesMetadata, pieces(body, streambed.MaxRecordBytes)
	if media == jsonType {
		if body, err = compactJSON(body); err != nil {
			return nil, err
		}
		metadata, bodies = recordjson.JSONMetadata, messages(body)
	} else if encode != nil {
		bodies = pieces(body, encodedPieceBytes)
	}
	var limits streambed.Budget
	entries, topic := make([]streambed.Entry, 0, most), c.query.Get("topic")
	for body := range bodies {
		entry := streambed.Entry{Topic: topic, Metadata: metadata, Body: body}
		counted := entry
		if encode != nil {
			// Sizes are those after the codec, which may compress.
			counted.Body = nil
		}
		if err := limits.Add(&counted); err != nil {
			return nil, err
		}
		entries = append(entries, entry)
	}
	if encode == nil {
		return entries, nil
	}
	return c.encodeEntries(encode, entries)
}

// mostRecords bounds the records that a body stands for, without parsing it.
func mostRecords(media string, body []byte) int {
	if media == jsonType && bytes.HasPrefix(bytes.TrimLeft(body, "\ufeff \t\r\n"), []byte("[")) {
		return min(bytes.Count(body, []byte(","))+1, streambed.MaxBatchRecords)
	}
	return len(body)/encodedPieceBytes + 1
}

// pieces cuts a body that is too long for one record. It leaves characters and line ends whole, for readers of single records.
func pieces(body []byte, most int) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for rest := body; len(rest) > 0; {
			size := min(len(rest), most)
			for least := size - utf8.UTFMax; size < len(rest) && size > least && (!utf8.RuneStart(rest[size]) || rest[size] == '\n'); {
				size--
			}
			if !yield(rest[:size:size]) {
				return
			}
			rest = rest[size:]
		}
	}
}

func compactJSON(body []byte) ([]byte, error) {
	if !utf8.Valid(body) {
		return nil, invalid("the body is not UTF-8, as JSON must be")
	}
	compact := jsontext.Value(bytes.TrimPrefix(body, byteOrderMark)).Clone()
	if err := compact.Compact(); err != nil {
		return nil, invalid("the body is not JSON: %v", err)
	}
	return compact, nil
}

// messages yields each element of an array, or any other value whole. The JSON is valid and compact.
func messages(compact []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		if compact[0] != '[' {
			yield(compact)
			return
		}
		elements := jsontext.NewDecoder(bytes.NewBuffer(compact), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
		for _, _ = elements.ReadToken(); elements.PeekKind() != ']'; {
			element, _ := elements.ReadValue() // It is valid.
			end := int(elements.InputOffset())
			if !yield(compact[end-len(element) : end : end]) {
				return
			}
		}
	}
}
