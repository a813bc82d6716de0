package web

import (
	"context"
	"slices"

	"github.com/streambed/streambed"
)

// forwardReads bounds the reads of the store that fill a page, and backwardSteps the pages that one which goes backward is made from.
const forwardReads, backwardSteps = 4, 16

// readFull reads on where the store has ended a page early, as it may at the end of a segment. The caller may change the slice of records.
func (c *call) readFull(ctx context.Context, req streambed.ReadRequest) (page streambed.Page, err error) {
	var records []streambed.Record
	for range forwardReads {
		if page, err = c.store.Read(ctx, req); err != nil {
			return page, err
		}
		records = append(records, page.Records...)
		req.Start, req.Limit = req.Start.After(page.Next), req.Limit-len(page.Records)
		if !page.More || req.Limit <= 0 || bodyBytes(records) > streambed.MaxPageBytes/2 {
			break
		}
	}
	page.Records = records
	return page, nil
}

func bodyBytes(records []streambed.Record) (bytes int) {
	for i := range records {
		bytes += len(records[i].Body)
	}
	return bytes
}

// readBefore returns the records and notices from some offset up to before, and that offset.
//
// A store reads only forward. So this steps back by a span of offsets and reads through it. The span
// grows while the topic is rare, and shrinks when one read cannot cover it.
func (c *call) readBefore(ctx context.Context, req streambed.ReadRequest, base, before int64) (records []streambed.Record, from int64, _ error) {
	wanted := req.Limit
	from, span := before, int64(wanted)
	for steps := 0; steps < backwardSteps && from > base && len(records) < wanted && bodyBytes(records) < streambed.MaxPageBytes; steps++ {
		start := max(base, from-span)
		req.Start, req.Limit = streambed.At(start).SkipTruncated(), 2*wanted
		if start == from-1 {
			// One offset cannot be divided, however many notices it has.
			req.Limit = streambed.MaxPageRecords
		}
		page, err := c.readFull(ctx, req)
		switch {
		case err != nil:
			return nil, 0, err
		case page.Base > start:
			base = page.Base
		case page.Next.Offset >= from:
			within := slices.DeleteFunc(page.Records, func(r streambed.Record) bool { return r.Offset >= from })
			records, from, span = append(within, records...), start, 4*(from-start)
		case start < from-1:
			span = max(1, (from-start)/4)
		case from == before:
			return nil, 0, invalid("offset %d has too many notices to page back over; go to that offset instead", start)
		default:
			return records, from, nil
		}
	}
	if len(records) > wanted {
		from = records[len(records)-wanted].Offset
		records = slices.DeleteFunc(records, func(r streambed.Record) bool { return r.Offset < from })
	}
	return records, from, nil
}

// markSuperseded marks the records that a notice has taken back, however much later it comes. They are those that the store would skip.
func (c *call) markSuperseded(ctx context.Context, req streambed.ReadRequest, records []shownJSON) error {
	var unknown []*shownJSON
	for i := range records {
		if !records[i].isNotice {
			unknown = append(unknown, &records[i])
		}
	}
	if len(unknown) > 0 {
		req.Start, req.Limit = streambed.At(unknown[0].Offset).SkipTruncated().SkipSuperseded(), len(records)
	}
	for len(unknown) > 0 {
		page, err := c.store.Read(ctx, req)
		if err != nil {
			return err
		}
		standing := map[int64]bool{}
		for i := range page.Records {
			if r := &page.Records[i]; !r.Kind.IsNotice() {
				standing[r.Offset] = true
			}
		}
		for len(unknown) > 0 && unknown[0].Offset < page.Next.Offset {
			unknown[0].Superseded = unknown[0].Offset >= page.Base && !standing[unknown[0].Offset]
			unknown = unknown[1:]
		}
		if !page.More {
			break
		}
		req.Start = req.Start.After(page.Next)
	}
	return nil
}
