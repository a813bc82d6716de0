package provider

import (
	"reflect"
	"sync"
	"sync/atomic"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider/internal/sdkhooks"
)

const (
	// A small record can decode to a large value, if its codec compresses or keeps it elsewhere. So a reader
	// starts with firstReadAhead records in a call, and goes on with as many as should make readAheadBytes.
	firstReadAhead = 128
	readAheadBytes = 8 << 20
	// opaqueReadAhead is the most for an opaque converter, which does not show what size they decode to.
	opaqueReadAhead = 512
	// parallelBlock is how many values are converted at a time when two goroutines share the work.
	parallelBlock = 64
)

// A decoder makes the records of one read. It decodes values ahead of the one that is asked for, so that one call of the codec serves many.
//
// Decoding ahead reports nothing. A record that fails there is decoded alone when its turn comes, and any error is that one's.
type decoder[T any] struct {
	codec  *codec
	stream streambed.StreamID
	// lazy says that T is [converter.EncodedValue], and refused that it is a type that nothing decodes to.
	lazy, refused bool
	// ahead has the next values, or else page has their entries if T is lazy.
	ahead []decodedValue[T]
	page  *lazyPage
}

// A decodedValue is that of the record at an offset, if ok. Otherwise it may hold part of one.
type decodedValue[T any] struct {
	offset int64
	value  T
	// index is the record's among those that were decoded together.
	index int32
	ok    bool
}

func newDecoder[T any](c *codec, stream streambed.StreamID) *decoder[T] {
	t := reflect.TypeFor[T]()
	return &decoder[T]{codec: c, stream: stream, lazy: t == reflect.TypeFor[converter.EncodedValue](), refused: refusePayloadType(t) != nil}
}

// Reaches reports whether the decoder has got as far ahead as an offset.
func (d *decoder[T]) Reaches(offset int64) bool {
	if d.page != nil {
		return d.page.records[len(d.page.records)-1].Offset >= offset
	}
	return len(d.ahead) > 0 && d.ahead[len(d.ahead)-1].offset >= offset
}

// record returns a record without its value.
func (d *decoder[T]) record(r *streambed.Record) Record[T] {
	return Record[T]{
		Kind: r.Kind, Outcome: r.Outcome(), Cursor: r.Cursor(d.stream), Offset: r.Offset, From: r.From, Topic: r.Topic,
		Producer: r.Producer, Attempt: r.Attempt, Sequence: r.Sequence, Time: r.Time,
	}
}

// next decodes the first of the records. The rest are those that will probably be asked for after it.
func (d *decoder[T]) next(records []streambed.Record) (Record[T], error) {
	r := &records[0]
	record := d.record(r)
	if d.lazy {
		record.Value = any(d.lazyValue(records)).(T)
		return record, nil
	}
	if r.Kind != streambed.Data {
		return record, nil
	}
	if value, ok := d.takeAhead(records); ok {
		record.Value = value
		return record, nil
	}
	var value T
	err := (&encodedValue{codec: d.codec, entry: r.Entry, offset: r.Offset}).Get(&value)
	if err == nil {
		record.Value = value
	}
	return record, err
}

func (d *decoder[T]) takeAhead(records []streambed.Record) (value T, ok bool) {
	offset := records[0].Offset
	for len(d.ahead) > 0 && d.ahead[0].offset < offset {
		d.ahead = d.ahead[1:]
	}
	if len(d.ahead) == 0 && d.gainsAhead(len(records)) {
		d.ahead = decodeAhead[T](d.codec, records)
	}
	if len(d.ahead) > 0 && d.ahead[0].offset == offset {
		value, ok = d.ahead[0].value, d.ahead[0].ok
		d.ahead = d.ahead[1:]
	}
	if len(d.ahead) == 0 {
		// An idle reader keeps no values.
		d.ahead = nil
	}
	return value, ok
}

// gainsAhead reports whether so many records are decoded faster together.
func (d *decoder[T]) gainsAhead(count int) bool {
	return !d.refused && ((count > 1 && d.codec.callsInBatches()) || d.codec.convertsInParallel(count))
}

// convertsInParallel reports whether a second goroutine should help to convert so many values. Workflow code must do without.
func (c *codec) convertsInParallel(count int) bool {
	return count >= 2*parallelBlock && c.workflow == nil && !c.opaque
}

// decodeAhead decodes the values of some of the records, from the first on.
func decodeAhead[T any](c *codec, records []streambed.Record) []decodedValue[T] {
	most := len(records)
	if c.callsInBatches() {
		most = min(most, c.readAhead())
	} else if c.opaque {
		most = 1
	}
	ahead := make([]decodedValue[T], 0, most)
	for i := 0; i < len(records) && len(ahead) < most; i++ {
		if r := &records[i]; r.Kind == streambed.Data {
			ahead = append(ahead, decodedValue[T]{offset: r.Offset, index: int32(i)})
		}
	}
	if !c.callsInBatches() {
		c.forEach(len(ahead), func(i int) { ahead[i].ok = c.decode(&records[ahead[i].index].Entry, &ahead[i].value) == nil })
		return ahead
	}
	entries := make([]streambed.Entry, len(ahead))
	for i := range ahead {
		entries[i] = records[ahead[i].index].Entry
	}
	// The one that failed is kept, so that it is next tried alone.
	return ahead[:min(decodeInBatches(c, entries, ahead)+1, len(ahead))]
}

// decodeInBatches returns how many of the entries have passed the codec.
func decodeInBatches[T any](c *codec, entries []streambed.Entry, ahead []decodedValue[T]) int {
	if c.values != nil {
		payloads := c.unwrapAhead(entries)
		c.forEach(len(payloads), func(i int) { ahead[i].ok = c.values.fromPayload(payloads[i], &ahead[i].value) == nil })
		return len(payloads)
	}
	values := make([]T, len(entries))
	done, _ := decodeEach(c, entries, values)
	c.readMoreAhead()
	for i := range done {
		ahead[i].value, ahead[i].ok = values[i], true
	}
	return done
}

func (c *codec) readAhead() int {
	if ahead := c.sizes.ahead.Load(); ahead > 0 {
		return int(ahead)
	}
	return firstReadAhead
}

func (c *codec) readMoreAhead() { c.sizes.ahead.Store(int32(min(2*c.readAhead(), opaqueReadAhead))) }

// unwrapAhead is [codec.plainPayloads] for a reader, which learns from their sizes how far to read ahead.
func (c *codec) unwrapAhead(entries []streambed.Entry) []*commonpb.Payload {
	payloads, _ := c.plainPayloads(entries)
	bytes := 1
	for _, payload := range payloads {
		bytes += len(payload.GetData())
	}
	fitting := int64(len(payloads)) * readAheadBytes / int64(bytes)
	c.sizes.ahead.Store(int32(min(max(fitting, 1), streambed.MaxPageRecords)))
	return payloads
}

// fromPayload converts a payload that nobody else has.
func (c *codec) fromPayload(payload *commonpb.Payload, into any) (err error) {
	defer recoverConverter(&err)
	if c.isDefault && string(payload.GetMetadata()[converter.MetadataEncoding]) == converter.MetadataEncodingJSON && sdkhooks.UnmarshalsAsJSON(into) {
		return unmarshalJSON(payload.GetData(), into)
	}
	return c.converter.FromPayload(payload, into)
}

// forEach calls convert for each index below count, on two goroutines if there are enough.
// They take blocks in turn, so the caller does not wait for a second core that is busy.
func (c *codec) forEach(count int, convert func(i int)) {
	if !c.convertsInParallel(count) {
		for i := range count {
			convert(i)
		}
		return
	}
	var next atomic.Int64
	var left sync.WaitGroup
	left.Add(count)
	work := func() {
		for {
			to := int(next.Add(parallelBlock))
			from := to - parallelBlock
			if from >= count {
				return
			}
			to = min(to, count)
			for i := from; i < to; i++ {
				convert(i)
			}
			left.Add(from - to)
		}
	}
	go work()
	work()
	left.Wait()
}
