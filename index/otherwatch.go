package index

import (
	"slices"
	"strings"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// An otherWatch is what the live run reads in other streams, as of its last promoted task.
// It is apart from the watch, which would pin this stream's records for a run that reads none.
type otherWatch struct {
	Run string `json:"run"`
	protocol.OtherWatch
}

// setOtherWatch applies the live run's statement.
func (h *Head) setOtherWatch(run string, stated *protocol.OtherWatch) {
	h.OtherWatch = nil
	if len(stated.Streams) > 0 {
		h.OtherWatch = &otherWatch{run, *stated}
	}
	h.Restated++
}

// describe adds the statement, if there is one, to a status.
func (w *otherWatch) describe(status *protocol.RunStatus) {
	if w == nil {
		return
	}
	status.Run, status.Lineage, status.Load = w.Run, w.Lineage, max(w.Load, status.Load)
	status.Pace, status.Others = w.Pace, slices.Clone(w.Streams)
}

// carriedName is the name of a cursor among those that a run hands on. No topic has a line break.
func carriedName(c *protocol.Carried) string {
	if c.Other {
		return carriedPrefix(c.At.Stream) + c.Topic
	}
	return c.Topic
}

func carriedPrefix(other streambed.StreamID) string { return other.String() + "\n" }

// ListCarried implements [protocol.TaskStore.ListCarried].
func (h *Head) ListCarried(view View, other streambed.StreamID) (listed []protocol.Carried, _ error) {
	carried, err := h.carried(view)
	prefix := carriedPrefix(other)
	for name, at := range carried {
		if topic, ok := strings.CutPrefix(name, prefix); ok {
			listed = append(listed, protocol.Carried{Topic: topic, At: at, Other: true})
		}
	}
	slices.SortFunc(listed, func(a, b protocol.Carried) int { return strings.Compare(a.Topic, b.Topic) })
	return listed, err
}
