package index

import (
	"errors"
	"math"
	"slices"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

const (
	// maxOffset is far beyond any stream, and leaves room to add to an offset without overflow.
	maxOffset = 1 << 62
	// maxAttempt is the highest attempt that the store counts on from.
	maxAttempt = math.MaxInt64 - 1
	// maxStageParts is more segments than one task's entries can fill.
	maxStageParts = 4096
)

var errImpossible = errors.New("it holds a value that is never written")

// A checker is a stored value with numbers that bound a loop, a slice or a range of
// keys. They are checked as it is read, so that damage is an error and not a panic.
type checker interface {
	possible(stream streambed.StreamID) bool
}

// ascending reports whether offsets are in range and in order.
func ascending(offsets ...int64) bool {
	return slices.IsSorted(offsets) && offsets[0] >= 0 && offsets[len(offsets)-1] <= maxOffset
}

func (h *Head) possible(stream streambed.StreamID) bool {
	return ascending(h.Base, h.End) && ascending(h.Merged, h.End) && ascending(h.IndexedFrom, h.Indexed, h.End) && ascending(h.Bytes) && h.Policy.Validate() == nil && h.Expiry.Validate() == nil &&
		(h.Noticed.IsZero() || h.Noticed.Stream == stream && ascending(h.Noticed.Offset, h.End) && ascending(h.Noticed.Notices)) &&
		(h.EpochFrom.IsZero() || h.EpochFrom.Stream == stream && ascending(h.EpochFrom.Offset, h.End)) &&
		(h.Watch == nil || ascending(h.Watch.Floor)) && (h.Held == nil || ascending(*h.Held)) && (h.TopicsFrom == nil || ascending(*h.TopicsFrom)) &&
		ascending(int64(h.OtherPins)) && ascending(int64(h.Callbacks), int64(h.Listeners), protocol.MaxListeners)
}

func (p *producer) possible(streambed.StreamID) bool {
	return ascending(p.First) && ascending(p.Anchor.Sequence, p.Next) && ascending(p.Anchor.Offset) && ascending(p.Writes) &&
		ascending(p.Kept.From, p.Kept.To) && p.Ended.Validate() == nil
}

func (n *notice) possible(streambed.StreamID) bool { return n.Outcome.Validate() == nil }

func (p *pin) possible(streambed.StreamID) bool { return p.From >= 0 && p.To >= 0 }

func (e *stagedEffects) possible(streambed.StreamID) bool {
	return e.Parts >= 0 && e.Parts <= maxStageParts && ascending(e.Import.From, e.Import.To) && protocol.ValidateVerdicts(e.Verdicts) == nil
}
