package streambed

import "time"

// MaxInspected bounds each list in an [Inspection].
const MaxInspected = 1000

// An InspectRequest asks what a stream holds.
type InspectRequest struct {
	Stream StreamID
	// Contents asks for [Inspection.Contents] too, which takes time in proportion to the stream's size.
	Contents bool
}

// An Inspection is what an operator may want to know of a stream. A list that
// stops at [MaxInspected] has its More field set.
type Inspection struct {
	Info Info
	// Newest is the time of the last record, if there ever was one.
	Newest time.Time
	// Producers are those whose appends the store can still tell from repeats, in order of id.
	Producers     []InspectedProducer
	MoreProducers bool
	// Pins has those of the stream's own workflow, the live one first and the rest in order of run, and then those of other workflows.
	Pins     []Pin
	MorePins bool
	// Contents is zero unless it was asked for.
	Contents Contents
}

// An InspectedProducer is one producer and where it stands.
type InspectedProducer struct {
	ID string
	ProducerInfo
}

// A Pin is a range that stays on disk, even below the base, because a run's History can replay over it.
type Pin struct {
	Run string
	// From and To bound the offsets that the run may have been shown, To exclusive.
	From, To int64
	// Live says that the run is still reading, so all that follows To is kept too.
	Live bool
	// Home is set if the run is of another workflow, and is that one's stream.
	Home StreamID
}

// Contents is what the headers of a stream's segments say.
type Contents struct {
	// Topics are those of the retained records, in order. One whose records were
	// all truncated is listed while they share a segment with a retained record.
	Topics     []string
	MoreTopics bool
	// StoredBytes is the size of the segments, as compressed. TruncatedBytes is the
	// part of it that is wholly below the base: pinned, or not yet reclaimed.
	StoredBytes, TruncatedBytes int64
}
