package provider

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"sort"

	"go.temporal.io/sdk/worker"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/savedtext"
	"github.com/streambed/streambed/segment"
)

// maxExportBytes bounds the file, all of which is held in memory.
const maxExportBytes = 1 << 30

// FromExport returns a plugin for a WorkflowReplayer that needs no store. It reads
// a file that [Provider.Export] wrote, of at most 1 GiB. A History that only publishes,
// or reads only with [Topic.RecordedReader], needs no file either: pass nil.
func FromExport(file io.Reader, options ...Option) (worker.Plugin, error) {
	e := &export{Version: exportVersion}
	if file != nil {
		if err := e.read(file); err != nil {
			return nil, fmt.Errorf("%w: this is not a whole streambed export of version %d: %w", streambed.ErrInvalid, exportVersion, err)
		}
	}
	p := New(nil, options...)
	p.source = e
	return replayOnly{Plugin: p}, nil
}

// replayOnly hides the provider's other uses, which need a store.
type replayOnly struct{ worker.Plugin }

func (replayOnly) StartWorker(context.Context, worker.PluginStartWorkerOptions, func(context.Context, worker.PluginStartWorkerOptions) error) error {
	return fmt.Errorf("%w: the plugin from FromExport is for a WorkflowReplayer, not a worker", streambed.ErrInvalid)
}

func (e *export) read(file io.Reader) error {
	text, err := savedtext.ReadAll(file, maxExportBytes)
	if err != nil {
		return err
	}
	e.Version = 0
	return cmp.Or(json.Unmarshal(text, e), e.check())
}

func (e *export) check() error {
	if e.Version != exportVersion {
		return fmt.Errorf("it has version %d", e.Version)
	}
	if e.Checksum != e.sum() {
		return errors.New("its checksum does not match")
	}
	var ranges []streambed.Range
	for _, data := range e.Segments {
		seg, err := segment.Open(e.To.Stream, data)
		if err != nil {
			return err
		}
		ranges = append(ranges, streambed.Range{From: seg.First, To: seg.End})
	}
	if !slices.Equal(ranges, e.Ranges) {
		return errors.New("segments are missing or out of order")
	}
	slices.SortFunc(e.Checks, func(a, b exportedDigest) int { return cmp.Compare(a.Offset, b.Offset) })
	return nil
}

func (e *export) Describe(_ context.Context, id streambed.StreamID) (streambed.Info, error) {
	if id != e.To.Stream {
		return streambed.Info{}, fmt.Errorf("%w: the replayer has no export of stream %s; make one with Provider.Export", streambed.ErrNotFound, id)
	}
	return streambed.Info{ID: id, Name: e.Name}, nil
}

func (e *export) Digests(_ context.Context, _ streambed.StreamID, offset int64) ([]uint64, error) {
	at, found := slices.BinarySearchFunc(e.Checks, offset, func(d exportedDigest, offset int64) int { return cmp.Compare(d.Offset, offset) })
	if !found {
		return nil, fmt.Errorf("%w: the export has no wake at offset %d", errDiffers, offset)
	}
	return []uint64{e.Checks[at].Digest}, nil
}

// Read returns one segment's worth after a cursor, which is the only start that a run uses.
func (e *export) Read(_ context.Context, req streambed.ReadRequest) (page streambed.Page, err error) {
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
		page.Next = streambed.Cursor{Stream: e.To.Stream, Offset: seg.End}
	}
	for i := range e.Notices {
		notice := e.Notices[i].record()
		if page.Records = append(page.Records, notice); notice.Offset == page.Next.Offset {
			page.Next.Notices = max(page.Next.Notices, notice.Sequence+1)
		}
	}
	if page.Next == from {
		return page, fmt.Errorf("%w: the export has no record at offset %d", errDiffers, from.Offset)
	}
	page.Records = slices.DeleteFunc(page.Records, func(r streambed.Record) bool {
		after := r.Cursor(e.To.Stream)
		return after.Compare(from) <= 0 || after.Compare(page.Next) > 0 || (len(req.Topics) > 0 && !r.Kind.IsNotice() && !slices.Contains(req.Topics, r.Topic))
	})
	slices.SortFunc(page.Records, func(a, b streambed.Record) int { return a.Cursor(e.To.Stream).Compare(b.Cursor(e.To.Stream)) })
	page.More = page.Next.Compare(e.To) < 0
	return page, nil
}
