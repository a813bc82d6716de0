package provider

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"

	"go.temporal.io/sdk/converter"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider/internal/runstate"
)

// A pending is a value on its way to being an entry. It waits so that one call of the codec can serve many.
type pending struct {
	// codec has yet to be called. It is nil once the entry is as it will be stored.
	codec *codec
	// entry is what the codec's first stage made. For an opaque converter it has only the topic, and value is set.
	entry streambed.Entry
	value any
	// size is about that of the entry before the codec.
	size int
}

// stageFor returns the first stage if the value can pass the second later, and otherwise the whole codec.
func (c *codec) stageFor(value any) *codec {
	// An entry has no place for the other fields of a payload, which a codec would keep.
	if raw, ok := value.(converter.RawValue); ok && (len(raw.Payload().GetExternalPayloads()) > 0 || len(raw.Payload().ProtoReflect().GetUnknown()) > 0) {
		return c
	}
	return c.firstStage()
}

// owned returns a value's entry with a body that is neither the caller's slice nor a converter's buffer.
func (c *codec) owned(entry streambed.Entry, value any) streambed.Entry {
	if !c.makesJSON(value) {
		entry.Body = bytes.Clone(entry.Body)
	}
	return entry
}

// prepare does all for a value that can refuse it: see [codec.encodeAfter]. A finished entry may share memory with the value.
func (c *codec) prepare(topic, held string, value any) (_ pending, rest string, _ error) {
	stage := c.stageFor(value)
	entry, rest, err := stage.encodeAfter(topic, held, value)
	if err != nil {
		return pending{}, "", err
	}
	if stage == c {
		return pending{entry: entry, size: sizeOf(&entry)}, rest, nil
	}
	item := pending{codec: c, entry: stage.owned(entry, value), size: sizeOf(&entry)}
	if mayPassLimits(item.size) {
		items := []pending{item}
		_, err = encodePending(items)
		return items[0], rest, err
	}
	return item, rest, nil
}

// mayPassLimits reports whether only the codec can tell if a value of this size fits in a record.
func mayPassLimits(size int) bool { return runstate.EncodedBound(size) > streambed.MaxRecordBytes }

// unconverted returns a value to be given whole to an opaque converter, with others.
// It reports false for one that is likely to be refused, or whose text needs a closer look.
func (c *codec) unconverted(topic, held string, value any) (pending, bool) {
	if !c.convertsBatches || held != "" || refusePayloadType(reflect.TypeOf(value)) != nil {
		return pending{}, false
	}
	item := pending{codec: c, entry: streambed.Entry{Topic: topic}, value: value}
	if raw, ok := value.(converter.RawValue); ok {
		item.size = len(raw.Payload().GetData())
		return item, raw.Payload() != nil && !mayPassLimits(item.size)
	}
	text, err := json.Marshal(value)
	item.size = len(text)
	return item, err == nil && !hasReplacement(text) && !mayPassLimits(item.size)
}

// encodePending finishes items in place, and returns how many at their start are finished.
func encodePending(items []pending) (done int, err error) {
	for done < len(items) && err == nil {
		c, end := items[done].codec, done+1
		for end < len(items) && items[end].codec == c {
			end++
		}
		count := end - done
		if c != nil {
			count, err = c.encodeItems(items[done:end])
		}
		done += count
	}
	return done, err
}

func (c *codec) encodeItems(items []pending) (int, error) {
	if c.values == nil {
		return c.convertItems(items)
	}
	entries := entriesOf(items)
	done, err := c.encodeEntries(entries)
	for i := range done {
		items[i].codec, items[i].entry = nil, entries[i]
	}
	return done, err
}

// convertItems gives values to an opaque converter.
func (c *codec) convertItems(items []pending) (int, error) {
	done, err := c.inBatches(len(items), func(i int) int { return items[i].size }, func(from, to int) error {
		values := make([]any, to-from)
		for i := range values {
			values[i] = items[from+i].value
		}
		payloads, err := c.converter.ToPayloads(values...)
		if err := checkPayloads(payloads.GetPayloads(), len(values), err); err != nil {
			return err
		}
		for i, payload := range payloads.GetPayloads() {
			item := &items[from+i]
			item.codec, item.entry, item.value = nil, c.entryOf(item.entry.Topic, payload), nil
		}
		return nil
	})
	if err != nil {
		err = fmt.Errorf("streambed: encoding a %T for topic %q: %w", items[done].value, items[done].entry.Topic, err)
	}
	return done, err
}

func entriesOf(items []pending) []streambed.Entry {
	entries := make([]streambed.Entry, len(items))
	for i := range items {
		entries[i] = items[i].entry
	}
	return entries
}
