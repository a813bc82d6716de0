package protocol

import (
	"fmt"
	"time"

	"github.com/streambed/streambed"
)

// A Watch is a run's whole statement of what it reads. It is a statement, not a
// change, so a run can repeat it after a replay or a reset.
type Watch struct {
	// Readers are the run's open readers. None ends the watch.
	Readers []RunReader `json:"readers,omitempty"`
	// Seen is the run's position: the At of its newest [View].
	Seen streambed.Cursor `json:"seen,omitzero"`
	// Floor is the lowest offset that the run's readers, open or closed, have been
	// placed at; Seen.Offset if none. The run pins from there up to Seen, and on to the end while the watch lasts.
	Floor int64 `json:"floor,omitempty"`
	// Lineage is the run's original run id, which a reset keeps.
	Lineage string `json:"lineage,omitempty"`
	// WakeAtBase, if not 0, makes the run behind once the base has reached it.
	WakeAtBase int64 `json:"wakeAtBase,omitempty"`
	// Pace is the least time between the run's wakes, and Load is as in [Listening].
	// The store only hands them back, in [RunStatus].
	Pace time.Duration `json:"pace,omitempty"`
	Load int64         `json:"load,omitempty"`
}

// A RunReader is one reader in workflow code, as the store knows it.
type RunReader struct {
	// ID numbers the reader within its run.
	ID int `json:"id"`
	// Topics are those that it reads. Empty means all.
	Topics []string `json:"topics,omitempty"`
	// Start is resolved once: by a look or, failing that, when the first task that names the
	// reader is promoted, as the stream stood after the first Published entries of that task.
	Start     streambed.Start `json:"start,omitzero"`
	Published int             `json:"published,omitempty"`
	// Placed says that a view has told the run where the reader starts.
	Placed bool `json:"placed,omitempty"`
	// Announce makes the run behind until it is Placed, even with nothing to read.
	Announce bool `json:"announce,omitempty"`
	// Deferred says that only a promotion may resolve Start.
	Deferred bool `json:"deferred,omitempty"`
	// Idle says that no workflow code waits on the reader, so it never makes the run behind.
	Idle bool `json:"idle,omitempty"`
	// Resumes says that Start is the cursor where an earlier reader of the topic stopped. Such a
	// reader, like one [streambed.FromCarried], is overtaken only by the truncation of its own
	// topic's records. If there were none between its cursor and the base, it starts at the base.
	Resumes bool `json:"resumes,omitempty"`
}

// A LookRequest asks where a stream stands, for one task of a run.
type LookRequest struct {
	Stream streambed.StreamID
	Run    string
	// Seen is the run's position, or zero before its first view.
	Seen streambed.Cursor
	// Reading says that some open reader of the run is already placed.
	Reading bool
	// Readers are those that have no place yet. Their Published is taken as 0, but as Since says.
	Readers []RunReader
	// Since is as in [Effects], except with a Home. It is then the event that started the sub-agent's task which opened the Deferred
	// readers. They start where the stream stood after the first Published entries of that task or, if it has no receipt, where it stands.
	Since int64
	// Home is set if the run is not the stream's own, and is the stream that is.
	Home streambed.StreamID
	// Settled says that the caller has settled the stages that it found. Later ones hold up only a look of their own workflow.
	Settled bool
}

// A View is where a stream stood when a run looked at it. In History it is the record of what the run saw.
type View struct {
	// At is the stream's latest cursor, Base its base, and Digest its digest at At.Offset.
	At     streambed.Cursor `json:"at"`
	Base   int64            `json:"base,omitempty"`
	Digest uint64           `json:"digest,string"`
	// Places are the starts of the request's readers. One that is Deferred has none until a promotion gives it one.
	Places []Place `json:"places,omitempty"`
	// Lost is what a reset run's readers had yet to pass, and was reclaimed while no run pinned it.
	Lost Range `json:"lost,omitzero"`
	// Closed says, to a look with a Home, that nothing follows At.
	Closed bool `json:"closed,omitempty"`
}

// A RunRequest asks for a stream's [RunStatus].
type RunRequest struct {
	Stream streambed.StreamID
	// The call waits until the status's Revision or Behind differs from these. Revision 0 never waits.
	Revision int64
	Behind   bool
}

// A RunStatus is what a stream's live run is waiting for.
type RunStatus struct {
	// Revision is above 0, and changes with the watch, the listening, the outbox and the live run.
	Revision int64
	// Run is the run that has a watch or open channels, or empty if none has.
	Run string
	// Lineage is the watch's or the listening's.
	Lineage string
	Seen    streambed.Cursor
	// Behind says that the run has no stage, and that a look would give some reader that is not
	// Idle a record, a notice, an error or an announced place; or that [Watch.WakeAtBase] is reached.
	Behind bool
	// Others are as in the run's [OtherWatch]. Behind does not cover them.
	Others []OtherStream
	// Pace is the shorter of the two watches', and Load the largest of theirs and the listening's.
	Pace      time.Duration
	Load      int64
	Listening Listening
	// Outbox is the batch that the run has yet to acknowledge, if any.
	Outbox ChannelBatch
}

// A Range is the offsets from From up to, and not including, To.
type Range struct {
	From int64 `json:"from"`
	To   int64 `json:"to"`
}

// A Place is where one reader starts.
type Place struct {
	Reader int `json:"reader"`
	// From is the reader's resolved start. A cursor that the reader gave is passed on, whatever is wrong with it.
	From streambed.Cursor `json:"from"`
	// RolledBack says that From is past records which the store has lost.
	RolledBack bool `json:"rolledBack,omitempty"`
	// Base and End are the stream's when From was resolved. Nothing below that Base is pinned for the reader.
	Base int64 `json:"base,omitempty"`
	End  int64 `json:"end,omitempty"`
}

// Err says why no reader of the given stream can start here, if so.
func (p Place) Err(stream streambed.StreamID) error {
	switch {
	case p.From.Stream != stream:
		return fmt.Errorf("%w: it is of stream %s, not %s", streambed.ErrForeignCursor, p.From.Stream, stream)
	case p.RolledBack:
		return fmt.Errorf("%w: some of those before the cursor at offset %d", streambed.ErrRolledBack, p.From.Offset)
	case p.From.Offset < p.Base:
		return &streambed.TruncatedError{Offset: p.From.Offset, Base: p.Base}
	case p.From.Offset > p.End:
		return &streambed.BeyondEndError{Offset: p.From.Offset, End: p.End}
	}
	return nil
}

// Floor returns the lowest offset that a reader placed here can read, if it can read at all.
func (p Place) Floor(stream streambed.StreamID, skip bool) (offset int64, reads bool) {
	if skip {
		p.From.Offset = max(p.From.Offset, p.Base)
	}
	return p.From.Offset, p.Err(stream) == nil
}
