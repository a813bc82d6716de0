package temporal

import (
	"encoding/json"
	"slices"
	"strings"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"

	"github.com/streambed/streambed"
)

// A sub-agent is a workflow that shares the stream of an ancestor. A header names that stream
// wherever the sub-agent's work begins: in each of its runs, its activities and its children.

// These are in recorded Histories.
const (
	sharedHeader = "streambed.stream"
	sharedField  = "p"
	refusalField = "x"
)

// Share names the shared stream in a header.
func Share(header map[string]*commonpb.Payload, stream streambed.Name) {
	data, _ := json.Marshal(stream) // It has no field that can fail.
	header[sharedHeader] = &commonpb.Payload{Metadata: map[string][]byte{converter.MetadataEncoding: []byte(converter.MetadataEncodingJSON)}, Data: data}
}

// SharedIn returns the stream that a header names, if it names one.
func SharedIn(header map[string]*commonpb.Payload) (stream streambed.Name, ok bool) {
	payload := header[sharedHeader]
	if payload == nil || json.Unmarshal(payload.GetData(), &stream) != nil || stream.Owner != streambed.OwnerWorkflow || stream.Run == "" {
		return streambed.Name{}, false
	}
	return stream, true
}

// WithShared returns the stamp, with the id of the task's stage in the shared stream.
func (s Stamp) WithShared(stage string) Stamp { return s.with(sharedField + stage) }

// Shared returns that id, if the task has such a stage.
func (s Stamp) Shared() string { return s.value(sharedField) }

// A Refusal is why another stream than its own turned a task away. A replay finds it in the task's stamp.
type Refusal string

// The refusals.
const (
	// Closed and Undone are for a sub-agent's records. The second says that an ancestor's retry or reset has undone the sub-agent.
	Closed Refusal = "c"
	Undone Refusal = "u"
	// Missing and Forbidden are for a look.
	Missing   Refusal = "m"
	Forbidden Refusal = "f"
)

// WithRefusal returns the stamp, saying why the shared stream took none of the task's records.
func (s Stamp) WithRefusal(refusal Refusal) Stamp { return s.with(refusalField + string(refusal)) }

// Refusal returns that reason, or none.
func (s Stamp) Refusal() Refusal { return Refusal(s.value(refusalField)) }

func (s Stamp) with(field string) Stamp {
	s.fields = strings.TrimRight(field+":"+s.fields, ":")
	return s
}

// value returns what follows a letter in the first field that starts with it.
func (s Stamp) value(letter string) string {
	fields := strings.Split(s.fields, ":")
	at := slices.IndexFunc(fields, func(field string) bool { return strings.HasPrefix(field, letter) })
	if at < 0 {
		return ""
	}
	return fields[at][len(letter):]
}
