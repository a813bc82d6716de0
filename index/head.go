package index

import (
	"slices"
	"time"

	"github.com/streambed/streambed"
)

// A Head is a stream's state at one moment. A copy stays valid for ever:
// operations replace its slices and pointers, and never change what they refer to.
type Head struct {
	ID      streambed.StreamID `json:"-"`
	Name    streambed.Name     `json:"name"`
	Created int64              `json:"created"`
	Closed  streambed.Outcome  `json:"closed,omitempty"`

	Base int64 `json:"base,omitempty"`
	End  int64 `json:"end,omitempty"`
	// Digest covers the records below End, and Newest is the time of the last, in Unix milliseconds.
	Digest uint64 `json:"digest,string"`
	Newest int64  `json:"newest,omitempty"`
	// Noticed is the cursor after the newest notice, which spares most reads a look for one.
	Noticed streambed.Cursor `json:"noticed,omitzero"`
	// Published counts the workflow's own records.
	Published int64 `json:"published,omitempty"`

	Stages []streambed.Task `json:"stages,omitempty"`
	Watch  *watch           `json:"watch,omitempty"`

	// Merged is the offset below which segments are as large as they will get,
	// and Loose counts the small ones from there on.
	Merged int64 `json:"merged,omitempty"`
	Loose  int64 `json:"loose,omitempty"`
	// Sweep counts the events that may have freed records, and Swept those that reclaim has dealt with.
	Sweep int64 `json:"sweep,omitempty"`
	Swept int64 `json:"swept,omitempty"`
}

// Latest returns the cursor after everything in the stream.
func (h *Head) Latest() streambed.Cursor {
	if h.Noticed.Offset == h.End && !h.Noticed.IsZero() {
		return h.Noticed
	}
	return h.at(h.End)
}

func (h *Head) at(offset int64) streambed.Cursor {
	return streambed.Cursor{Stream: h.ID, Offset: offset}
}

// Info describes the stream.
func (h *Head) Info() streambed.Info {
	info := streambed.Info{
		ID: h.ID, Name: h.Name, Created: time.UnixMilli(h.Created), Closed: h.Closed,
		Base: h.Base, End: h.End, Latest: h.Latest(), Stages: slices.Clone(h.Stages),
	}
	if h.Watch != nil {
		info.Watcher = h.Watch.Run
	}
	return info
}

func (h *Head) corrupt(from, to int64, cause error) error {
	return &streambed.CorruptError{Stream: h.ID, From: from, To: to, Cause: cause}
}
