package export

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sort"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider/internal/runstate"
	"github.com/streambed/streambed/segment"
)

var _ runstate.Source = (*File)(nil)

// of returns the part of the file that has a stream.
func (e *File) of(id streambed.StreamID) (*File, error) {
	for _, part := range append([]*File{e}, e.Others...) {
		if part.To.Stream == id {
			return part, nil
		}
	}
	return nil, fmt.Errorf("%w: the replayer has no export of stream %s; make one with Provider.Export", streambed.ErrNotFound, id)
}

func (e *File) Describe(_ context.Context, id streambed.StreamID) (streambed.Info, error) {
	part, err := e.of(id)
	if err != nil {
		return streambed.Info{}, err
	}
	return streambed.Info{ID: id, Name: part.Name}, nil
}

func (e *File) Digests(_ context.Context, id streambed.StreamID, offset int64) ([]uint64, error) {
	e, err := e.of(id)
	if err != nil {
		return nil, err
	}
	at, found := slices.BinarySearchFunc(e.Checks, offset, func(d digest, offset int64) int { return cmp.Compare(d.Offset, offset) })
	if !found {
		return nil, fmt.Errorf("%w: the export has no digest at offset %d", runstate.ErrDiffers, offset)
	}
	return []uint64{e.Checks[at].Digest}, nil
}

// epochOf returns the epoch of the record at an offset.
func (e *File) epochOf(offset int64) streambed.Epoch {
	begun := sort.Search(len(e.Epochs), func(i int) bool { return e.Epochs[i].Offset > offset+1 })
	if begun == 0 {
		return streambed.FirstEpoch
	}
	return e.Epochs[begun-1].Epoch
}

// Read returns one segment's worth after a cursor, which is the only start that a run uses.
func (e *File) Read(_ context.Context, req streambed.ReadRequest) (page streambed.Page, err error) {
	if e, err = e.of(req.Stream); err != nil {
		return page, err
	}
	from := req.Start.Cursor
	// With no records after the cursor, there may still be notices.
	page.End, page.Next = e.To.Offset, from
	if at := sort.Search(len(e.Ranges), func(i int) bool { return e.Ranges[i].To > from.Offset }); at < len(e.Ranges) && e.Ranges[at].From <= from.Offset {
		seg, err := segment.Open(e.To.Stream, e.Segments[at])
		if err == nil {
			page.Records, err = seg.Decode(nil)
		}
		if err != nil {
			return page, &streambed.CorruptError{Stream: e.To.Stream, From: e.Ranges[at].From, To: e.Ranges[at].To, Cause: err}
		}
		for i := range page.Records {
			page.Records[i].Epoch = e.epochOf(page.Records[i].Offset)
		}
		page.Next = streambed.Cursor{Stream: e.To.Stream, Offset: seg.End}
	}
	for i := range e.Notices {
		notice := e.Notices[i].Record()
		if page.Records = append(page.Records, notice); notice.Offset == page.Next.Offset {
			page.Next.Notices = max(page.Next.Notices, notice.Sequence+1)
		}
	}
	if page.Next == from {
		return page, fmt.Errorf("%w: the export has no record at offset %d", runstate.ErrDiffers, from.Offset)
	}
	page.Records = slices.DeleteFunc(page.Records, func(r streambed.Record) bool {
		after := r.Cursor(e.To.Stream)
		return after.Compare(from) <= 0 || after.Compare(page.Next) > 0 || (len(req.Topics) > 0 && !r.Kind.IsNotice() && !slices.Contains(req.Topics, r.Topic))
	})
	slices.SortFunc(page.Records, func(a, b streambed.Record) int { return a.Cursor(e.To.Stream).Compare(b.Cursor(e.To.Stream)) })
	page.More = page.Next.Compare(e.To) < 0
	return page, nil
}
