package export

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	historypb "go.temporal.io/api/history/v1"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/fault"
	"github.com/streambed/streambed/provider/internal/process"
	"github.com/streambed/streambed/provider/internal/runstate"
	"github.com/streambed/streambed/provider/internal/temporal"
	"github.com/streambed/streambed/segment"
)

// Write writes the part of each stream that a History was shown.
func Write(ctx context.Context, p *process.Process, w io.Writer, history *historypb.History) error {
	store, views, err := viewsOf(history)
	if err != nil {
		return err
	}
	e := Empty()
	if len(views) > 0 {
		if err = p.CheckStore(ctx, store, "the History"); err == nil {
			err = e.fillAll(ctx, p.Store, views)
		}
		if err != nil {
			return fmt.Errorf("streambed: exporting what the History read: %w", err)
		}
	}
	e.Checksum = e.sum()
	text, _ := json.Marshal(e) // It has no field that can fail.
	if len(text) >= maxBytes {
		return &streambed.LimitError{What: "export bytes", Size: len(text) + 1, Limit: maxBytes}
	}
	_, err = w.Write(append(text, '\n'))
	return err
}

// viewsOf returns all that a History records of what its run saw, and the store that has it.
func viewsOf(history *historypb.History) (store streambed.StoreID, views []protocol.View, _ error) {
	var lineage string
	for _, event := range history.GetEvents() {
		if err := temporal.CheckReadable(event); err != nil {
			return "", nil, err
		}
		if started := event.GetWorkflowExecutionStartedEventAttributes(); started != nil {
			lineage = started.GetOriginalExecutionRunId()
		}
		if signal := event.GetWorkflowExecutionSignaledEventAttributes(); signal.GetSignalName() == temporal.BindSignal {
			if view := temporal.ParseView(signal.GetInput(), lineage); view != nil {
				store, views = cmp.Or(store, view.Store), append(views, view.View)
			}
		}
		stamp := temporal.StampOf(event.GetWorkflowTaskCompletedEventAttributes().GetIdentity())
		looks, err := stamp.Looks()
		if err != nil {
			return "", nil, err
		}
		for _, look := range looks {
			if look.Refusal == "" {
				store, views = cmp.Or(store, stamp.Store), append(views, look.View)
			}
		}
	}
	return store, views, nil
}

// fillAll gives each stream a part of the file, in the order in which the run first looked at them.
func (e *File) fillAll(ctx context.Context, store protocol.Store, views []protocol.View) error {
	var streams []streambed.StreamID
	byStream := map[streambed.StreamID][]protocol.View{}
	for _, view := range views {
		id := view.At.Stream
		if byStream[id] == nil {
			streams = append(streams, id)
		}
		byStream[id] = append(byStream[id], view)
	}
	for _, id := range streams[1:] {
		other := Empty()
		if err := other.fill(ctx, store, byStream[id]); err != nil {
			return err
		}
		other.Checksum = other.sum()
		e.Others = append(e.Others, other)
	}
	return e.fill(ctx, store, byStream[streams[0]])
}

func (e *File) fill(ctx context.Context, store protocol.Store, views []protocol.View) error {
	var floors []int64
	for _, view := range views {
		if e.To.IsZero() || view.At.Compare(e.To) > 0 {
			e.To = view.At
		}
		for _, place := range view.Places {
			if floor, reads := place.Floor(view.At.Stream, true); reads {
				floors = append(floors, floor)
			}
		}
	}
	info, err := store.Describe(ctx, e.To.Stream)
	e.Name = info.Name
	if err != nil || len(floors) == 0 {
		return err
	}
	floor := slices.Min(floors)
	// Past a hole, a run goes on only from where a reader was placed, or from a base.
	for _, view := range views {
		floors = append(floors, view.Base, view.Lost.To)
	}
	slices.Sort(floors)
	if err := e.addRecords(ctx, store, floor, floors); err != nil {
		return err
	}
	return e.addDigests(ctx, store, views, floor)
}

func (e *File) addDigests(ctx context.Context, store protocol.Store, views []protocol.View, floor int64) (err error) {
	var digests []uint64
	var at int64
	for _, view := range views {
		offset := view.At.Offset
		if !runstate.Vouches(&view, floor) {
			continue
		}
		if offset < at || offset >= at+int64(len(digests)) {
			digests, err = store.Digests(ctx, e.To.Stream, offset)
			// A view does not say whether a reader placed below the base skipped ahead. If not, nothing was pinned for it.
			if errors.As(err, new(*streambed.TruncatedError)) {
				continue
			} else if err != nil {
				return err
			}
			at = offset
		}
		if digests[offset-at] != view.Digest {
			return fmt.Errorf("%w: the records below offset %d are not those that were read", fault.ErrReplayMismatch, offset)
		}
		e.Checks = append(e.Checks, digest{offset, view.Digest})
	}
	return nil
}

func (e *File) addRecords(ctx context.Context, store protocol.Store, floor int64, resumes []int64) error {
	stream := e.To.Stream
	for at := (streambed.Cursor{Stream: stream, Offset: floor}); at.Compare(e.To) < 0; {
		page, err := store.Read(ctx, streambed.ReadRequest{Stream: stream, Start: streambed.After(at), Pinned: true})
		switch {
		case errors.As(err, new(*streambed.TruncatedError)):
			next, _ := slices.BinarySearch(resumes, at.Offset+1)
			if next == len(resumes) {
				return nil
			}
			at = streambed.Cursor{Stream: stream, Offset: resumes[next]}
			continue
		case err != nil:
			return err
		case page.Next.Compare(at) == 0:
			return fmt.Errorf("%w: the stream ends at offset %d", fault.ErrReplayMismatch, page.End)
		}
		var records []streambed.Record
		for i := range page.Records {
			if r := &page.Records[i]; r.Cursor(stream).Compare(e.To) > 0 {
				break
			} else if r.Kind.IsNotice() {
				e.Notices = append(e.Notices, runstate.Portable(r))
			} else {
				records = append(records, *r)
				if r.Epoch != e.epochOf(r.Offset) {
					e.Epochs = append(e.Epochs, r.Cursor(stream))
				}
			}
		}
		for len(records) > 0 {
			n := segment.Fit(records)
			e.Ranges = append(e.Ranges, protocol.Range{From: records[0].Offset, To: records[n-1].Offset + 1})
			e.Segments, records = append(e.Segments, segment.Append(nil, stream, segment.Sum{}, records[:n], segment.Small)), records[n:]
		}
		at = page.Next
	}
	return nil
}
