package provider

import (
	"errors"
	"fmt"
	"reflect"
	"sync"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"

	"github.com/streambed/streambed"
)

// maxDecodeTries is how often a value must fail, with the codec alone succeeding in between, for the converter to be blamed.
const maxDecodeTries = 8

// An encodedValue is a record's value, decoded on demand.
type encodedValue struct {
	codec  *codec
	entry  streambed.Entry
	offset int64
	// page, if any, has the record at index, among those that it was read with.
	page  *lazyPage
	index int
}

func (v *encodedValue) HasValue() bool { return v.entry.Kind == streambed.Data }

func (v *encodedValue) Get(into any) error {
	err := v.get(into)
	if err != nil && v.codec.client != nil && v.HasValue() {
		countDecodeFailure(v.codec.client, err)
	}
	return err
}

func (v *encodedValue) get(into any) error {
	if !v.HasValue() {
		return &DecodeError{Topic: v.entry.Topic, Offset: v.offset, Cause: fmt.Errorf("a %s record has no value", v.entry.Kind)}
	}
	if t := reflect.TypeOf(into); t != nil && t.Kind() == reflect.Pointer {
		if err := refusePayloadType(t.Elem()); err != nil && v.codec.workflow.refuses() {
			return err
		}
		if v.page != nil && v.page.take(v.index, into) {
			return nil
		}
	}
	for tries := 1; ; tries++ {
		err := v.codec.decode(&v.entry, into)
		switch {
		case err == nil:
			return nil
		case errors.Is(err, converter.ErrEncodingIsNotSupported):
			err = fmt.Errorf("%w; give this client the DataConverter and codec of the writer", err)
		case errors.Is(err, converter.ErrUnableToDecode), tries == maxDecodeTries:
		default:
			// A codec's failure may pass, so it must not look like a record to skip.
			if _, err := v.codec.plain(&v.entry); err != nil {
				return v.codec.failed(fmt.Errorf("streambed: the codec cannot decode the record at offset %d: %w", v.offset, err))
			}
			continue
		}
		return &DecodeError{Topic: v.entry.Topic, Offset: v.offset, Cause: err}
	}
}

func (c *codec) failed(err error) error {
	if w := c.workflow; w != nil {
		return w.run.FailOutsideQuery(w.ctx, err)
	}
	return err
}

// lazyValue returns the value of the first of the records, which shares a page with the rest.
func (d *decoder[T]) lazyValue(records []streambed.Record) *encodedValue {
	r := &records[0]
	v := &encodedValue{codec: d.codec, entry: r.Entry, offset: r.Offset}
	if r.Kind != streambed.Data || !d.codec.callsInBatches() {
		return v
	}
	if d.page != nil && !d.page.endsWith(records) {
		d.page = nil
	}
	if d.page == nil && len(records) > 1 {
		d.page = &lazyPage{codec: d.codec, records: records}
	}
	if d.page != nil {
		v.page, v.index = d.page, len(d.page.records)-len(records)
	}
	if len(records) == 1 {
		d.page = nil
	}
	return v
}

// A lazyPage lets the first Get of a record call the codec for those after it too. If nobody calls Get, nothing is decoded.
type lazyPage struct {
	codec   *codec
	records []streambed.Record

	mu    sync.Mutex
	slots []lazySlot
}

// A lazySlot has what was decoded ahead for a record, until that is taken: its payload before
// the codec or, from an opaque converter, a pointer to a value of the type that was last asked for.
type lazySlot struct {
	tried   bool
	payload *commonpb.Payload
	value   reflect.Value
}

// endsWith reports whether these are the very records at the page's end.
func (p *lazyPage) endsWith(records []streambed.Record) bool {
	return len(records) <= len(p.records) && &p.records[len(p.records)-len(records)] == &records[0]
}

// take decodes the record at an index into a pointer, or reports that it must be decoded alone.
func (p *lazyPage) take(index int, into any) bool {
	pointer := reflect.ValueOf(into)
	p.mu.Lock()
	if p.slots == nil {
		p.slots = make([]lazySlot, len(p.records))
	}
	if !p.slots[index].tried {
		p.decodeFrom(index, pointer.Type().Elem())
	}
	slot := p.slots[index]
	p.slots[index] = lazySlot{tried: true}
	p.mu.Unlock()

	if slot.payload != nil {
		return p.codec.values.fromPayload(slot.payload, into) == nil
	}
	// A converter merges into a value that is not zero.
	if !slot.value.IsValid() || slot.value.Type() != pointer.Type() || pointer.IsNil() || !pointer.Elem().IsZero() {
		return false
	}
	pointer.Elem().Set(slot.value.Elem())
	return true
}

// decodeFrom fills slots from an index on. Only records of the same topic are likely to be of the same type.
func (p *lazyPage) decodeFrom(index int, t reflect.Type) {
	c, topic := p.codec, p.records[index].Topic
	anyTopic := c.values != nil || t == rawValueType
	var entries []streambed.Entry
	var slots []*lazySlot
	for i, most := index, c.readAhead(); i < len(p.records) && len(entries) < most; i++ {
		if r := &p.records[i]; r.Kind == streambed.Data && !p.slots[i].tried && (anyTopic || r.Topic == topic) {
			entries, slots = append(entries, r.Entry), append(slots, &p.slots[i])
		}
	}
	var done int
	if c.values != nil {
		payloads := c.unwrapAhead(entries)
		done = len(payloads)
		for i, payload := range payloads {
			*slots[i] = lazySlot{tried: true, payload: payload}
		}
	} else {
		values := make([]reflect.Value, len(entries))
		done, _ = c.convertEntries(entries, func(i int) any {
			values[i] = reflect.New(t)
			return values[i].Interface()
		})
		c.readMoreAhead()
		for i := range done {
			*slots[i] = lazySlot{tried: true, value: values[i]}
		}
	}
	if done < len(slots) {
		slots[done].tried = true
	}
}
