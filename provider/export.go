package provider

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/cespare/xxhash/v2"
	historypb "go.temporal.io/api/history/v1"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/segment"
)

const exportVersion = 1

// An export is the part of a stream that one History can read. docs/format.md describes the file.
type export struct {
	Version int              `json:"streambedExport"`
	Name    streambed.Name   `json:"name,omitzero"`
	To      streambed.Cursor `json:"to,omitzero"`
	// Checks are the stream's digests at the History's wakes.
	Checks  []exportedDigest `json:"digests,omitempty"`
	Notices []portableRecord `json:"notices,omitempty"`
	// Ranges are those of Segments, in order. Between them are records that the run could not read.
	Ranges   []streambed.Range `json:"ranges,omitempty"`
	Segments [][]byte          `json:"segments,omitempty"`
	Checksum uint64            `json:"checksum,string"`
}

// sum covers what the segments' own checksums do not. It is of the values, so the file's white space is free.
func (e export) sum() uint64 {
	e.Segments, e.Checksum = nil, 0
	data, _ := json.Marshal(&e) // It has no field that can fail.
	return xxhash.Sum64(data)
}

type exportedDigest struct {
	Offset int64  `json:"offset"`
	Digest uint64 `json:"digest,string"`
}

// Export writes, as one file, the range of its stream that a History was shown,
// on every topic. Kept beside the History, it lets [FromExport] replay it with no
// store. Bodies stay as the codec left them.
func (p *Provider) Export(ctx context.Context, w io.Writer, history *historypb.History) error {
	e := export{Version: exportVersion}
	var floors []int64
	var lineage string
	var wakes []*wakeMessage
	for _, event := range history.GetEvents() {
		if started := event.GetWorkflowExecutionStartedEventAttributes(); started != nil {
			lineage = started.GetOriginalExecutionRunId()
		} else if signal := event.GetWorkflowExecutionSignaledEventAttributes(); signal.GetSignalName() == wakeSignal {
			wake, err := parseWake(signal.GetInput())
			if err != nil {
				return err
			} else if wake == nil || !wake.isFor(lineage) {
				continue
			}
			if wakes = append(wakes, wake); e.To.IsZero() || wake.At.Compare(e.To) > 0 {
				e.To = wake.At
			}
			for _, place := range wake.Places {
				if floor, reads := place.Floor(wake.At.Stream, true); reads {
					floors = append(floors, floor)
				}
			}
		}
	}
	if len(wakes) > 0 {
		if err := p.fillExport(ctx, &e, wakes, floors); err != nil {
			return fmt.Errorf("streambed: exporting what the History read: %w", err)
		}
	}
	e.Checksum = e.sum()
	return json.NewEncoder(w).Encode(&e)
}

func (p *Provider) fillExport(ctx context.Context, e *export, wakes []*wakeMessage, floors []int64) error {
	if err := p.checkHome(wakes[0].Store, "the History"); err != nil {
		return err
	}
	info, err := p.store.Describe(ctx, e.To.Stream)
	if err != nil {
		return err
	}
	if e.Name = info.Name; len(floors) == 0 {
		return nil
	}
	floor := slices.Min(floors)
	// Past a hole, a run goes on only from where a reader was placed, or from a base.
	for _, wake := range wakes {
		floors = append(floors, wake.Base, wake.Lost.To)
	}
	slices.Sort(floors)
	if err := p.exportRecords(ctx, e, floor, floors); err != nil {
		return err
	}
	var digests []uint64
	var at int64
	for _, wake := range wakes {
		offset := wake.At.Offset
		if !vouches(&wake.Wake, floor) {
			continue
		}
		if offset < at || offset >= at+int64(len(digests)) {
			// A wake does not say whether a reader placed below the base skipped ahead. If not, nothing was pinned for it.
			if digests, err = p.store.Digests(ctx, e.To.Stream, offset); errors.As(err, new(*streambed.TruncatedError)) {
				continue
			} else if err != nil {
				return err
			}
			at = offset
		}
		if digests[offset-at] != wake.Digest {
			return fmt.Errorf("%w: the records below offset %d are not those that were read", ErrReplayMismatch, offset)
		}
		e.Checks = append(e.Checks, exportedDigest{offset, wake.Digest})
	}
	return nil
}

func (p *Provider) exportRecords(ctx context.Context, e *export, floor int64, resumes []int64) error {
	stream := e.To.Stream
	for at := (streambed.Cursor{Stream: stream, Offset: floor}); at.Compare(e.To) < 0; {
		page, err := p.store.Read(ctx, streambed.ReadRequest{Stream: stream, Start: streambed.After(at), Pinned: true})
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
		case page.Next == at:
			return fmt.Errorf("%w: the stream ends at offset %d", ErrReplayMismatch, page.End)
		}
		var records []streambed.Record
		for i := range page.Records {
			if r := &page.Records[i]; r.Cursor(stream).Compare(e.To) > 0 {
				break
			} else if r.Kind.IsNotice() {
				e.Notices = append(e.Notices, portable(r))
			} else {
				records = append(records, *r)
			}
		}
		for len(records) > 0 {
			n := segment.Fit(records)
			e.Ranges = append(e.Ranges, streambed.Range{From: records[0].Offset, To: records[n-1].Offset + 1})
			e.Segments, records = append(e.Segments, segment.Append(nil, stream, segment.Sum{}, records[:n], segment.Small)), records[n:]
		}
		at = page.Next
	}
	return nil
}
