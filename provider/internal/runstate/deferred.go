package runstate

import (
	"fmt"

	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
)

// An Encoder passes entries through a codec, in place.
type Encoder interface {
	Encode([]streambed.Entry) error
}

// deferred are published entries that wait to pass the codec together, as late as the end of their task.
//
// The limits are on sizes after the codec, and workflow code is told at once when it passes one. So an entry
// waits only if it would fit at [EncodedBound]. A replay then need not encode a task that stayed clear of the limits.
type deferred struct {
	encoder   Encoder
	entries   []streambed.Entry
	replaying bool
	// bound is the sum of the entries' bounds.
	bound int
}

// EncodedBound is the most bytes that a codec is expected to make of so many.
func EncodedBound(size int) int { return 4*size + 8<<10 }

// Defer adds to the task an entry that has yet to pass the encoder, and keeps its body.
// It reports false, and adds nothing, if only the encoded entry can tell whether it fits.
func (r *Run) Defer(ctx workflow.Context, entry streambed.Entry, encoder Encoder) bool {
	r.beginPublish(ctx)
	b, d := &r.buffer, &r.buffer.deferred
	bound, replaying := EncodedBound(len(entry.Body)+len(entry.Metadata)), workflow.IsReplaying(ctx)
	if d.encoder != encoder || d.replaying != replaying || !b.hasRoom(bound) {
		r.encodeDeferred()
	}
	if bound > streambed.MaxRecordBytes || len(entry.Metadata) > streambed.MaxMetadataBytes/8 || !b.hasRoom(bound) {
		return false
	}
	d.encoder, d.replaying = encoder, replaying
	d.entries = append(d.entries, entry)
	d.bound += bound
	if !replaying {
		r.changed()
	}
	return true
}

func (b *buffer) hasRoom(bound int) bool {
	return b.used.bytes+b.deferred.bound+bound <= streambed.MaxBatchBytes && b.used.records+len(b.deferred.entries) < streambed.MaxBatchRecords
}

// encodeDeferred fails the task if the codec fails, since the entries have been accepted.
func (r *Run) encodeDeferred() {
	if err := r.buffer.encodeDeferred(); err != nil {
		r.Fail(err)
	}
}

func (b *buffer) encodeDeferred() error {
	d := b.deferred
	if len(d.entries) == 0 {
		return nil
	}
	b.deferred = deferred{}
	if err := d.encoder.Encode(d.entries); err != nil {
		return err
	}
	for _, entry := range d.entries {
		if err := b.add(entry, d.replaying); err != nil {
			return fmt.Errorf("streambed: the codec made a value of topic %q over four times as large, and it no longer fits: %w", entry.Topic, err)
		}
	}
	return nil
}
