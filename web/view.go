package web

import (
	"bytes"
	"strings"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/recordjson"
)

// A form is how records are put into a response.
type form uint8

const (
	// asRecords is a JSON array of objects that describe records and notices.
	asRecords form = iota
	// asValues is a JSON array of the bodies.
	asValues
	// asText and asBinary are the bodies, one after another. They differ in SSE alone.
	asText
	asBinary
)

func formOf(contentType string) form {
	switch media := mediaType(contentType); {
	case contentType == "":
		return asRecords
	case media == jsonType:
		return asValues
	case strings.HasPrefix(media, "text/"):
		return asText
	}
	return asBinary
}

// A view is what one reader wants of one stream.
type view struct {
	*Handler
	stream streambed.StreamID
	name   streambed.Name
	topics []string
	form   form
	// isUTF8 says that the form is text, in no other character set.
	isUTF8 bool
	// idle is the stream's, as in [streambed.Expiry].
	idle time.Duration
}

func (v *view) request(start streambed.Start) streambed.ReadRequest {
	return streambed.ReadRequest{Stream: v.stream, Start: start, Topics: v.topics}
}

// renderedBytes estimates the size of a body that holds records.
func (v *view) renderedBytes(records []streambed.Record) int {
	const labelBytes = 176
	size := len("[]")
	for i := range records {
		r := &records[i]
		size += len(r.Body) + len(",")
		if v.form == asRecords {
			size += labelBytes + len(r.Topic) + len(r.Producer)
		}
	}
	return size
}

// render returns the body of a response that holds decoded records, and whether it shows any of them.
func (v *view) render(records []streambed.Record) (_ []byte, shown bool) {
	var out, scratch bytes.Buffer
	out.Grow(v.renderedBytes(records))
	encoder, inArray := &recordjson.Encoder{Stream: v.stream}, v.form == asRecords || v.form == asValues
	if inArray {
		out.WriteByte('[')
	}
	for _, r := range records {
		if r.Kind != streambed.Data && v.form != asRecords {
			continue
		}
		if inArray && shown {
			out.WriteByte(',')
		}
		shown = true
		body, bare := r.Body, !inArray
		if v.form == asValues {
			body, bare = recordjson.Compact(&scratch, r.Body)
		}
		if !bare {
			// Among values, this stands in for one that some other writer did not make JSON.
			body = encoder.Append(out.AvailableBuffer(), &r)
		}
		out.Write(body)
	}
	if inArray {
		out.WriteByte(']')
	}
	return out.Bytes(), shown
}
