package provider

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider/internal/sdkhooks"
)

// A codec may call a key service or a codec server, so each call is given as many payloads as it will take.

// successesToGrow is how many calls must succeed at a lowered limit before it is doubled.
const successesToGrow = 8

var errPayloadCount = errors.New("the codec did not return one payload for each that it was given")

// batchSizes is what a codec has learnt about how much to do in one call. Zero is the default for each.
type batchSizes struct {
	// limit bounds the payloads in a call. A failure lowers it, since a server may bound the size of a request.
	limit, successes atomic.Int32
	// ahead is how many records a reader decodes before they are asked for.
	ahead atomic.Int32
}

func (s *batchSizes) most() int { return cmp.Or(int(s.limit.Load()), streambed.MaxPageRecords) }

func (s *batchSizes) succeeded(count int) {
	if limit := s.limit.Load(); int(limit) == count && s.successes.Add(1)%successesToGrow == 0 {
		s.limit.Store(min(2*limit, streambed.MaxPageRecords))
	}
}

func (s *batchSizes) failed(count int) {
	s.limit.Store(int32(count / 2))
	s.successes.Store(0)
}

// inBatches calls try for consecutive ranges of count items, each at most a page. It returns
// how many are done, which is all of them unless the next has failed in a call of its own.
//
// After a range fails its first item is tried alone. So an outage costs two calls, and one bad item a few for each halving.
func (c *codec) inBatches(count int, size func(i int) int, try func(from, to int) error) (done int, _ error) {
	most := c.sizes.most()
	for done < count {
		to, bytes := done+1, size(done)
		for to < min(count, done+most) && bytes+size(to) <= streambed.MaxPageBytes {
			bytes += size(to)
			to++
		}
		switch err := c.guard(func() error { return try(done, to) }); {
		case err == nil:
			c.sizes.succeeded(to - done)
			done, most = to, c.sizes.most()
		case to-done == 1:
			return done, err
		default:
			c.sizes.failed(to - done)
			most = 1
		}
	}
	return done, nil
}

// guard calls a user's converter or codec, which may panic or be slow.
func (c *codec) guard(call func() error) (err error) {
	defer recoverConverter(&err)
	if c.workflow == nil {
		return call()
	}
	sdkhooks.WithoutDeadlockDetection(c.workflow.ctx, func() { err = call() })
	return err
}

// callsInBatches reports whether many records cost fewer calls together than apart.
func (c *codec) callsInBatches() bool { return c.values != nil || c.convertsBatches }

func sizeOf(entry *streambed.Entry) int { return len(entry.Metadata) + len(entry.Body) }

// payloadsOf copies entries. A codec may change its payloads and then fail, so each call gets its own.
func payloadsOf(entries []streambed.Entry) []*commonpb.Payload {
	payloads := make([]*commonpb.Payload, len(entries))
	for i := range entries {
		payloads[i] = &commonpb.Payload{Metadata: unpack(entries[i].Metadata), Data: slices.Clone(entries[i].Body)}
	}
	return payloads
}

// checkPayloads checks the result of a call that should give so many payloads.
func checkPayloads(payloads []*commonpb.Payload, count int, err error) error {
	if err == nil && (len(payloads) != count || slices.Contains(payloads, nil)) {
		return errPayloadCount
	}
	return err
}

// throughCodec gives entries to the second stage's Encode or Decode, and each result to take.
func (c *codec) throughCodec(entries []streambed.Entry, call func([]*commonpb.Payload) ([]*commonpb.Payload, error), take func(int, *commonpb.Payload)) (int, error) {
	return c.inBatches(len(entries), func(i int) int { return sizeOf(&entries[i]) }, func(from, to int) error {
		results, err := call(payloadsOf(entries[from:to]))
		if err := checkPayloads(results, to-from, err); err != nil {
			return err
		}
		for i, payload := range results {
			take(from+i, payload)
		}
		return nil
	})
}

// encodeEntries passes entries from the first stage through the second, in place, and returns how many it has done.
func (c *codec) encodeEntries(entries []streambed.Entry) (int, error) {
	done, err := c.throughCodec(entries, c.payloads.Encode, func(i int, payload *commonpb.Payload) { entries[i] = c.entryOf(entries[i].Topic, payload) })
	if err != nil {
		err = fmt.Errorf("streambed: encoding a value for topic %q: %w", entries[done].Topic, err)
	}
	return done, err
}

// convertEntries decodes entries with an opaque converter, and returns how many it has done.
// Into returns the place of each value, which it has made zero.
func (c *codec) convertEntries(entries []streambed.Entry, into func(i int) any) (int, error) {
	return c.inBatches(len(entries), func(i int) int { return sizeOf(&entries[i]) }, func(from, to int) error {
		pointers := make([]any, to-from)
		for i := range pointers {
			pointers[i] = into(from + i)
		}
		return c.converter.FromPayloads(&commonpb.Payloads{Payloads: payloadsOf(entries[from:to])}, pointers...)
	})
}

// plainPayloads returns the payloads of entries as they were before the codec, up to the first that fails.
func (c *codec) plainPayloads(entries []streambed.Entry) ([]*commonpb.Payload, error) {
	payloads := make([]*commonpb.Payload, len(entries))
	if c.values != nil {
		done, err := c.throughCodec(entries, c.payloads.Decode, func(i int, payload *commonpb.Payload) { payloads[i] = payload })
		return payloads[:done], err
	}
	raw := make([]converter.RawValue, len(entries))
	done, err := decodeEach(c, entries, raw)
	for i := range done {
		payloads[i] = raw[i].Payload()
	}
	return payloads[:done], err
}

// decodeEach decodes entries with a converter that has one stage, up to the first that fails.
func decodeEach[T any](c *codec, entries []streambed.Entry, values []T) (int, error) {
	if c.convertsBatches {
		return c.convertEntries(entries, func(i int) any {
			clear(values[i : i+1])
			return &values[i]
		})
	}
	for i := range entries {
		if err := c.decode(&entries[i], &values[i]); err != nil {
			return i, err
		}
	}
	return len(entries), nil
}
