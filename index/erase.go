package index

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// An erased stream whose owner has a run leaves a tombstone: a head with nothing in it, under a hash of its
// name. Without one, the owner would make a new stream at its next use and readers would take that for the whole.

// ownerErased is in the name of a tombstone. It sorts after [channelMark], so no list of names reaches it.
const ownerErased streambed.Owner = "\x7f"

// tombstoneName is the same for a stream and its linked channels. The run's id is random, so the hash does not give away a guessable ID.
func tombstoneName(name streambed.Name) streambed.Name {
	name.Channel = ""
	hash := sha256.Sum256(nameKey(name))
	return streambed.Name{Owner: ownerErased, Namespace: name.Namespace, ID: hex.EncodeToString(hash[:16])}
}

// LeavesTombstone reports whether a stream is erased by [Stream.Erase], and not by [Stream.Delete].
func LeavesTombstone(name streambed.Name) bool { return name.Run != "" && name.Channel == "" }

// Erased returns an error matching [streambed.ErrErased] if the head is a tombstone.
func (h *Head) Erased() error {
	switch {
	case h.Name.Owner != ownerErased:
		return nil
	case h.Watch == nil:
		return streambed.ErrErased
	}
	return &protocol.StrandedError{Cluster: h.Cluster, Namespace: h.Name.Namespace, Run: h.Watch.Run, ErasedAt: time.UnixMilli(h.Created)}
}

// refuseErased returns [streambed.ErrErased] if a name has a tombstone.
func refuseErased(view View, name streambed.Name) error {
	if name.Run == "" {
		return nil
	}
	id, err := view.Get(nameKey(tombstoneName(name)))
	if id != nil {
		return streambed.ErrErased
	}
	return err
}

// Erase replaces all the stream's keys and its name with a tombstone.
func (s *Stream) Erase(tx *Tx) {
	old := s.Head
	head := Head{ID: old.ID, Name: tombstoneName(old.Name), Created: tx.Now.UnixMilli(), Base: old.End, End: old.End}
	head.Cluster, head.IndexedFrom, head.Indexed = old.Cluster, old.End, old.End
	if run := old.waitingRun(); run != "" {
		head.Watch = &watch{Run: run}
	}
	s.Delete(tx)
	*s = Stream{}
	tx.set(nameKey(head.Name), head.ID[:])
	s.save(tx, head)
}

// waitingRun returns the run that may be waiting for a record or a notification, if any.
func (h *Head) waitingRun() string {
	for _, task := range slices.Backward(h.Stages) {
		if isOwn(task) {
			return task.Run
		}
	}
	switch {
	case h.Watch != nil:
		return h.Watch.Run
	case h.OtherWatch != nil:
		return h.OtherWatch.Run
	case h.marks().pending.Subscribed:
		return h.Subscribed.Run
	}
	return ""
}

// CloseTombstone notes that the run which waited on an erased stream has been told.
func (s *Stream) CloseTombstone(tx *Tx) {
	if head := s.Head; head.Watch != nil {
		head.Watch = nil
		s.save(tx, head)
	}
}
