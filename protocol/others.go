package protocol

import (
	"cmp"
	"fmt"
	"time"

	"github.com/streambed/streambed"
)

// MaxOtherStreams is how many streams besides its own a run can be reading at once. One look at each fits in a stamp.
const MaxOtherStreams = 8

// An OtherWatch is a run's whole statement of what it reads in other streams than its own. It is kept on the run's
// own stream, for whoever wakes the run. What the run has read is pinned in those streams, by its looks.
type OtherWatch struct {
	// Streams are those with an open reader. None ends the watch.
	Streams []OtherStream `json:"streams,omitempty"`
	// These are as in [Watch].
	Lineage string        `json:"lineage,omitempty"`
	Pace    time.Duration `json:"pace,omitempty"`
	Load    int64         `json:"load,omitempty"`
}

// An OtherStream is one stream in an [OtherWatch].
type OtherStream struct {
	// Seen is the run's position there.
	Seen streambed.Cursor `json:"seen"`
	// Topics are those that workflow code waits on. Empty means all, unless Idle says that it waits on none.
	Topics []string `json:"topics,omitempty"`
	Idle   bool     `json:"idle,omitempty"`
}

// A CarriedRequest asks where the last run of a stream's chain stopped reading another stream.
type CarriedRequest struct {
	Stream, Other streambed.StreamID
}

func (w *OtherWatch) validate() error {
	if w == nil {
		return nil
	}
	if len(w.Streams) > MaxOtherStreams {
		return &streambed.LimitError{What: "other streams being read", Size: len(w.Streams), Limit: MaxOtherStreams}
	}
	for _, other := range w.Streams {
		if other.Seen.IsZero() {
			return fmt.Errorf("%w: a run's position in another stream must name that stream", streambed.ErrInvalid)
		}
		if err := cmp.Or(streambed.After(other.Seen).Validate(), validateReaders([]RunReader{{Topics: other.Topics}})); err != nil {
			return err
		}
	}
	return nil
}
