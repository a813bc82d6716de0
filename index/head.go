package index

import (
	"slices"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/segment"
)

// A Head is a stream's state at one moment. A copy stays valid for ever:
// operations replace its slices and pointers, and never change what they refer to.
type Head struct {
	ID      streambed.StreamID `json:"-"`
	Name    streambed.Name     `json:"name"`
	Created int64              `json:"created"`
	// Closed is the outcome, and ClosedAt its time. All times are Unix milliseconds.
	Closed   streambed.Outcome `json:"closed,omitempty"`
	ClosedAt int64             `json:"closedAt,omitempty"`

	Base int64 `json:"base,omitempty"`
	End  int64 `json:"end,omitempty"`
	// Sum stands for the records below End, and Newest is the time of the last.
	segment.Sum
	Newest int64 `json:"newest,omitempty"`
	// Noticed is the cursor after the newest notice, which spares most reads a look for one.
	Noticed streambed.Cursor `json:"noticed,omitzero"`
	// Epoch is that of all that comes after the cursor EpochFrom.
	Epoch     streambed.Epoch  `json:"epoch,omitempty,string"`
	EpochFrom streambed.Cursor `json:"epochFrom,omitzero"`

	Policy streambed.Policy `json:"policy,omitzero"`
	// BaseBytes and Oldest are the bytes below the base and the time of the record
	// there, as the policy last found them. Truncation only makes them too low.
	BaseBytes int64 `json:"baseBytes,omitempty"`
	Oldest    int64 `json:"oldest,omitempty"`

	ContentType string           `json:"contentType,omitempty"`
	Version     string           `json:"version,omitempty"`
	Expiry      streambed.Expiry `json:"expiry,omitzero"`
	// ExpiresAt is when the stream is to be deleted, if ever.
	ExpiresAt int64 `json:"expiresAt,omitempty"`

	// OpenWork counts the open [protocol.Work] entries.
	OpenWork int `json:"openWork,omitempty"`
	// OtherPins counts the pins of runs that are not the stream's own.
	OtherPins int `json:"otherPins,omitempty"`

	Owned
	Audience
	Subscriber
	Anonymous
	TopicIndex

	// Merged is the offset below which segments are as large as they will get,
	// MergedBytes the bytes below it, and Loose counts the small segments from there on.
	Merged      int64 `json:"merged,omitempty"`
	MergedBytes int64 `json:"mergedBytes,omitempty"`
	Loose       int64 `json:"loose,omitempty"`
	// ReclaimsAsked counts the events that may have freed records, and ReclaimsDone those that reclaim has dealt with.
	// A plan is applied only if ReclaimsDone is as it was when the plan was made.
	ReclaimsAsked int64 `json:"sweep,omitempty"`
	ReclaimsDone  int64 `json:"swept,omitempty"`
	// CompactAt is when a compaction is due, if any is.
	CompactAt int64 `json:"tidyAt,omitempty"`
}

// Owned is the part of a [Head] that follows the stream's owner.
type Owned struct {
	Cluster    string `json:"cluster,omitempty"`
	Generation int64  `json:"generation,omitempty"`
	ReviewAt   int64  `json:"reviewAt,omitempty"`

	Progress streambed.Progress `json:"progress,omitzero"`
	// AfterLoss says that the owner had an earlier stream, in a store that is lost.
	AfterLoss bool              `json:"afterLoss,omitempty"`
	Restart   streambed.Restart `json:"restart,omitzero"`
	// LostUntil is the newest [protocol.Review.Lost] that has had its notice.
	LostUntil int64 `json:"lostUntil,omitempty"`
	// NextDeleted is as in [streambed.Info].
	NextDeleted bool `json:"nextDeleted,omitempty"`

	Stages []streambed.Task `json:"stages,omitempty"`
	Watch  *watch           `json:"watch,omitempty"`
	// OtherWatch is set while the live run reads other streams.
	OtherWatch *otherWatch `json:"otherWatch,omitempty"`
	// Closing, while it is one more than the Generation, says that the owner has closed and the stream waits only for sub-agents' stages.
	Closing int64 `json:"closing,omitempty"`
	// Held is the offset from which a look keeps all records until the next promotion, if one does.
	Held *int64 `json:"held,omitempty"`
	// TopicsFrom is the offset from which reclaim has noted each topic's last record. It is nil until a stream that a run has read is reclaimed.
	TopicsFrom *int64 `json:"topicsFrom,omitempty"`

	// Live is the run that has begun and not ended. RunFrom is where the last one to end did.
	Live    *run  `json:"live,omitempty"`
	RunFrom int64 `json:"runFrom,omitempty"`
	// The handover is where the next run's readers resume.
	handover
	// Replaced counts the retries and resets, and Published the workflow's own records since the last.
	Replaced  int64 `json:"replaced,omitempty"`
	Published int64 `json:"published,omitempty"`
	// Imported is the import that the stream began with, if any.
	Imported protocol.Range `json:"imported,omitzero"`
}

// Latest returns the cursor after everything in the stream.
func (h *Head) Latest() streambed.Cursor {
	if h.Noticed.Offset == h.End && !h.Noticed.IsZero() {
		return h.Noticed
	}
	return h.at(h.End)
}

// Info describes the stream.
func (h *Head) Info() streambed.Info {
	info := streambed.Info{
		ID: h.ID, Name: h.Name, Created: time.UnixMilli(h.Created), Closed: h.Closed,
		Base: h.Base, End: h.End, Latest: h.Latest(), Stages: slices.Clone(h.Stages),
		Policy: h.Policy, Cluster: h.Cluster, Generation: h.Generation, RunFrom: h.RunFrom,
		ContentType: h.ContentType, Version: h.Version, Listeners: h.Listeners, OpenWork: h.OpenWork, Progress: h.Progress,
		Restart: h.Restart, OtherPins: h.OtherPins, NextDeleted: h.NextDeleted,
	}
	info.Expiry, _ = h.expiry()
	if h.Closed != "" {
		info.ClosedAt = time.UnixMilli(h.ClosedAt)
	}
	if h.Live != nil {
		info.Run, info.RunFrom = h.Live.ID, h.Live.From
	}
	if h.Watch != nil {
		info.Watcher = h.Watch.Run
	} else if h.OtherWatch != nil {
		info.Watcher = h.OtherWatch.Run
	}
	return info
}

func (h *Head) corrupt(from, to int64, cause error) error {
	return &streambed.CorruptError{Stream: h.ID, From: from, To: to, Cause: cause}
}
