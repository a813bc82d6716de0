// Package segment encodes a run of consecutive records as one value. It does no I/O.
//
// A segment is a header, a payload that may be compressed, and a checksum. The
// header is enough to place the segment and to skip it by topic; the payload is
// in columns, so that what repeats is stored once and a reader can slice bodies
// out of one buffer. docs/format.md gives the layout byte by byte.
//
// Programs do not use this package, and its API may change in any release.
package segment

import "errors"

// ErrCorrupt is matched by every error of this package: the bytes are not a segment of this stream.
var ErrCorrupt = errors.New("bad segment")

const (
	version       = 1
	checksumBytes = 8

	// MaxRecords bounds a segment's records.
	MaxRecords = 4096
	// maxPayloadBytes bounds what a decoder will allocate. The largest payload
	// that Fit allows is one record at its limits after a full segment of small ones.
	maxPayloadBytes = 8 << 20
	// TargetBytes is the size at which a segment is full: large enough to
	// compress well, small enough that a seek decodes little.
	TargetBytes = 128 << 10
)
