package wire

import (
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/streambed/streambed"
)

// maxParts is more records and messages than a batch of appends can have, with a span for each record.
const maxParts = 4 * streambed.MaxBatchRecords

const sizesField, appendsMessage = "streambed.v2.Records.sizes", "streambed.v2.AppendBatch"

// Counts are the parts of a request that take far more memory than they do bytes.
type Counts struct{ Records, Messages, Appends int }

// Count returns the counts of an encoded request, without allocating. Unmarshal reports one that is malformed.
func Count(message protoreflect.MessageDescriptor, raw []byte) (c Counts, _ error) {
	c.add(message, raw)
	if parts := c.Records + c.Messages + c.Appends; parts > maxParts {
		return c, &streambed.LimitError{What: "request parts", Size: parts, Limit: maxParts}
	}
	return c, nil
}

// add recurses no deeper than the schema, in which no request contains itself.
func (c *Counts) add(message protoreflect.MessageDescriptor, raw []byte) {
	// Until it is parsed, a batch has as many appends as its longest column has items.
	var columns [16]int
	for len(raw) > 0 {
		number, kind, size := protowire.ConsumeField(raw)
		if size < 0 {
			return
		}
		_, _, tagSize := protowire.ConsumeTag(raw)
		value := raw[tagSize:size]
		if kind == protowire.BytesType {
			value, _ = protowire.ConsumeBytes(value)
		}
		switch field := message.Fields().ByNumber(number); {
		case field == nil:
		case field.FullName() == sizesField:
			c.Records += countVarints(value)
		case field.Message() != nil:
			c.Messages++
			c.add(field.Message(), value)
		case message.FullName() == appendsMessage && field.IsList():
			columns[field.Index()] += countItems(field.Kind(), value)
			c.Appends = max(c.Appends, columns[field.Index()])
		}
		raw = raw[size:]
	}
}

func countItems(kind protoreflect.Kind, value []byte) int {
	switch kind {
	case protoreflect.StringKind:
		return 1
	case protoreflect.Fixed64Kind:
		return len(value) / protowire.SizeFixed64()
	}
	return countVarints(value)
}

func countVarints(packed []byte) (n int) {
	for _, b := range packed {
		if b < 0x80 {
			n++
		}
	}
	return n
}
