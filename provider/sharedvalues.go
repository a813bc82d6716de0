package provider

import (
	"bytes"
	"context"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider/internal/clone"
	"github.com/streambed/streambed/provider/internal/temporal"
)

// The live subscribers of a stream all want the same records at once. One of them decodes each, and all get a copy of its value.

const (
	// sharedRecords is how far behind the end a subscriber can be and still share.
	sharedRecords = 1024
	// sharedBytes bounds the stored size of the records whose values a group keeps.
	sharedBytes = 2 * streambed.MaxPageBytes
	// sharedFor is the longest that it keeps them. A process can have thousands of groups, and a value can be far larger than its record.
	sharedFor = 2 * time.Second
)

// A groupKey names the subscribers that would decode a record to the same value. The client gives the
// converter and the stream its serialization context. A converter that takes from a subscriber's own context is in no group.
type groupKey struct {
	client *temporal.Client
	stream streambed.StreamID
	values reflect.Type
}

// subscriberGroups has a provider's groups, each for as long as it has a member.
type subscriberGroups struct {
	mu sync.Mutex
	// byKey has a *subscriberGroup of the key's type.
	byKey map[groupKey]any
}

type subscriberGroup[T any] struct {
	members atomic.Int32
	copy    func(T) (T, bool)
	// uncopyable is set once a value could not be copied. Each member then decodes its own.
	uncopyable atomic.Bool
	// recent has values by offset. It is nil unless one was shared within sharedFor.
	recent atomic.Pointer[[sharedRecords]atomic.Pointer[sharedValue[T]]]
	// decoding is set while a member decodes for all, and closed when it is done. That member owns bytes.
	decoding atomic.Pointer[chan struct{}]
	bytes    int
}

// A sharedValue is never given to a subscriber, only copied. It keeps its entry, since a store that is restored uses offsets again.
type sharedValue[T any] struct {
	decodedValue[T]
	metadata streambed.Metadata
	body     []byte
}

// A subscriber is a decoder that may be in a group.
type subscriber[T any] struct {
	*decoder[T]
	group *subscriberGroup[T]
}

// joinSubscribers returns the decoder of one read, which calls leave when it ends.
func joinSubscribers[T any](o *opened) (_ subscriber[T], leave func()) {
	d := newDecoder[T](o.codec, o.info.ID)
	if d.lazy || d.refused || !o.codec.contextFree {
		return subscriber[T]{decoder: d}, func() {}
	}
	groups, key := &o.p.subscribers, groupKey{o.client, o.info.ID, reflect.TypeFor[T]()}
	groups.mu.Lock()
	defer groups.mu.Unlock()
	group, ok := groups.byKey[key].(*subscriberGroup[T])
	if !ok {
		if groups.byKey == nil {
			groups.byKey = map[groupKey]any{}
		}
		group = &subscriberGroup[T]{copy: clone.For[T]()}
		groups.byKey[key] = group
	}
	group.members.Add(1)
	return subscriber[T]{d, group}, func() {
		groups.mu.Lock()
		defer groups.mu.Unlock()
		if group.members.Add(-1) == 0 {
			delete(groups.byKey, key)
		}
	}
}

// next is [decoder.next]. The first record is so far behind the stream's end.
func (s subscriber[T]) next(ctx context.Context, records []streambed.Record, behind int64) (Record[T], error) {
	g := s.group
	if g == nil || g.members.Load() == 1 || behind > sharedRecords || records[0].Kind != streambed.Data || s.Reaches(records[0].Offset) || g.uncopyable.Load() {
		return s.decoder.next(records)
	}
	shared, err := g.await(ctx, s.codec, records)
	if err != nil {
		return Record[T]{}, err
	}
	if !shared.ok {
		return s.decoder.next(records[:1])
	}
	value, ok := g.copy(shared.value)
	if !ok {
		g.uncopyable.Store(true)
		return s.decoder.next(records)
	}
	record := s.record(&records[0])
	record.Value = value
	return record, nil
}

// await returns the value of the first of the records. If no member has decoded it, or is decoding, this one does.
func (g *subscriberGroup[T]) await(ctx context.Context, c *codec, records []streambed.Record) (*sharedValue[T], error) {
	for {
		if shared := g.find(&records[0]); shared != nil {
			return shared, nil
		}
		other := g.decoding.Load()
		if other == nil {
			if own := new(make(chan struct{})); g.decoding.CompareAndSwap(nil, own) {
				return g.decode(c, records), nil
			}
			continue
		}
		select {
		case <-*other:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}

func (g *subscriberGroup[T]) find(r *streambed.Record) *sharedValue[T] {
	recent := g.recent.Load()
	if recent == nil {
		return nil
	}
	shared := recent[r.Offset%sharedRecords].Load()
	if shared == nil || shared.offset != r.Offset || shared.metadata != r.Metadata || !bytes.Equal(shared.body, r.Body) {
		return nil
	}
	return shared
}

// decode shares the values of some of the records, and returns the first.
func (g *subscriberGroup[T]) decode(c *codec, records []streambed.Record) *sharedValue[T] {
	defer func() { close(*g.decoding.Swap(nil)) }()
	// Another member may have finished since this one looked.
	if shared := g.find(&records[0]); shared != nil {
		return shared
	}
	values := decodeAhead[T](c, records)
	recent := g.recent.Load()
	if recent == nil || g.bytes > sharedBytes {
		recent, g.bytes = new([sharedRecords]atomic.Pointer[sharedValue[T]]), 0
		g.recent.Store(recent)
		// The timer must not keep the table, which may be replaced much sooner.
		time.AfterFunc(sharedFor, func() { g.recent.Store(nil) })
	}
	var first *sharedValue[T]
	for _, decoded := range values {
		r := &records[decoded.index]
		shared := &sharedValue[T]{decoded, r.Metadata, bytes.Clone(r.Body)}
		g.bytes += len(shared.body)
		if old := recent[decoded.offset%sharedRecords].Swap(shared); old != nil {
			g.bytes -= len(old.body)
		}
		if first == nil {
			first = shared
		}
	}
	return first
}
