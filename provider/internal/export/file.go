// Package export writes and reads export files, with which a History replays with no store.
package export

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/cespare/xxhash/v2"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/savedtext"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/runstate"
	"github.com/streambed/streambed/segment"
)

// version is the one that is written. Version 1 has no epochs.
const version = 2

// maxBytes bounds a file, all of which is held in memory.
const maxBytes = 1 << 30

// A File is the part of a stream that one History can read, and of any others. docs/format.md describes the file.
type File struct {
	Version int              `json:"streambedExport"`
	Name    streambed.Name   `json:"name,omitzero"`
	To      streambed.Cursor `json:"to,omitzero"`
	// Checks are the stream's digests at the History's views.
	Checks  []digest                  `json:"digests,omitempty"`
	Notices []runstate.PortableRecord `json:"notices,omitempty"`
	// Ranges are those of Segments, in order. Between them are records that the run could not read.
	Ranges   []protocol.Range `json:"ranges,omitempty"`
	Segments [][]byte         `json:"segments,omitempty"`
	// Epochs has the cursor after the first record of each epoch but the first, in order.
	Epochs []streambed.Cursor `json:"epochs,omitempty"`
	// Others are the rest of the streams that the History read.
	Others   []*File `json:"others,omitempty"`
	Checksum uint64  `json:"checksum,string"`
}

// sum covers what the segments' own checksums do not. It is of the values, so the file's white space is free.
func (e File) sum() uint64 {
	e.Segments, e.Checksum = nil, 0
	e.Others = slices.Clone(e.Others)
	for i, other := range e.Others {
		e.Others[i] = &File{Checksum: other.Checksum}
	}
	data, _ := json.Marshal(&e) // It has no field that can fail.
	return xxhash.Sum64(data)
}

type digest struct {
	Offset int64  `json:"offset"`
	Digest uint64 `json:"digest,string"`
}

// Empty returns the file of a History that read nothing from a store.
func Empty() *File { return &File{Version: version} }

// Read reads and checks a file.
func Read(file io.Reader) (*File, error) {
	e := new(File)
	text, err := savedtext.ReadAll(file, maxBytes)
	if err == nil {
		err = cmp.Or(json.Unmarshal(text, e), e.check())
	}
	if err != nil {
		return nil, fmt.Errorf("%w: this is not a whole streambed export of version %d or earlier: %w", streambed.ErrInvalid, version, err)
	}
	return e, nil
}

func (e *File) check() error {
	if e.Version < 1 || e.Version > version {
		return fmt.Errorf("it has version %d", e.Version)
	}
	for _, other := range e.Others {
		if other == nil || len(other.Others) > 0 {
			return errors.New("one of its other streams is not a single stream")
		}
		if err := other.check(); err != nil {
			return err
		}
	}
	if e.Checksum != e.sum() {
		return errors.New("its checksum does not match")
	}
	var ranges []protocol.Range
	for _, data := range e.Segments {
		seg, err := segment.Open(e.To.Stream, data)
		if err != nil {
			return err
		}
		ranges = append(ranges, protocol.Range{From: seg.First, To: seg.End})
	}
	if !slices.Equal(ranges, e.Ranges) {
		return errors.New("segments are missing or out of order")
	}
	slices.SortFunc(e.Checks, func(a, b digest) int { return cmp.Compare(a.Offset, b.Offset) })
	return nil
}
