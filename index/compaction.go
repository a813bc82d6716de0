package index

import (
	"time"

	"github.com/streambed/streambed/segment"
)

const (
	// A segment is loose, and worth merging, below both of these.
	looseBytes   = 8 << 10
	looseRecords = 512
	// minLoose is how many loose segments make a merge due.
	minLoose = 8
	// coldAfter is how long a stream is quiet before its last, part-filled segment is merged.
	coldAfter = 10 * time.Second
	// maxMergeBytes bounds the segments that one plan reads.
	maxMergeBytes = 4 << 20
	// maxPointDeletes is the most keys deleted one by one. Range deletions are
	// cheaper to write, but each slows reads until it is flushed.
	maxPointDeletes = 32
)

func isLoose(records, bodyBytes int) bool { return records < looseRecords && bodyBytes < looseBytes }

// atOnce is the earliest time that something can be due; 0 means never.
const atOnce = 1

// compactionDue returns when the stream will have work for [Head.PlanCompaction], or have expired.
func (h *Head) compactionDue() int64 {
	due := sooner(sooner(h.trimDue(), h.deletionDue()), h.forgetDue())
	switch {
	case h.ReclaimsAsked != h.ReclaimsDone, h.Loose >= minLoose && (h.fillsSegment() || h.Closed != ""), h.isIndexDue():
		return atOnce
	case h.Loose >= minLoose:
		return sooner(due, h.Newest+coldAfter.Milliseconds())
	}
	return due
}

// fillsSegment reports whether there is more than a whole segment to merge.
func (h *Head) fillsSegment() bool {
	return h.Bytes-h.MergedBytes > segment.TargetBytes+looseBytes || h.End-h.Merged > segment.MaxRecords
}

// isCold reports whether the stream is unlikely to fill its last segment.
func (h *Head) isCold(now time.Time) bool {
	return h.Closed != "" || now.UnixMilli()-h.Newest >= coldAfter.Milliseconds()
}

// dueSooner reports whether the stream is listed for too late. A compaction or a
// checkpoint moves that time later, so that a busy stream does not rewrite it at every append.
func (h *Head) dueSooner() bool { return sooner(h.CompactAt, h.compactionDue()) != h.CompactAt }

func sooner(a, b int64) int64 {
	if a == 0 || b == 0 {
		return a + b
	}
	return min(a, b)
}

// A Plan is one step in the compaction of a stream: reclaiming truncated records,
// applying the policy, indexing topics and merging loose segments. It is made without holding up
// writers, which is safe because they only add segments after those that it touches.
type Plan struct {
	// More says that there is more to do at once.
	More bool
	// reclaimsAgain says that reclaim stopped short.
	reclaimsAgain bool
	from, to      Head
	writes        []Write
}

// PlanCompaction returns the next step of work.
func (h *Head) PlanCompaction(view View, now time.Time) (plan *Plan, err error) {
	tx := &Tx{View: view, Now: now}
	plan = &Plan{from: *h, to: *h}
	if h.ReclaimsAsked != h.ReclaimsDone {
		plan.reclaimsAgain, err = plan.to.reclaim(tx)
	}
	// What this hides is reclaimed by the next step, once every reader has the new base.
	if due := h.trimDue(); err == nil && due != 0 && due <= now.UnixMilli() {
		err = plan.to.trim(tx)
	}
	// Before the merge, since the view does not show what that writes.
	if err == nil && plan.to.isIndexDue() {
		err = plan.to.indexTopics(tx)
	}
	// A stream that has been written to since it was listed has nothing to merge yet, and its segments are not read.
	if err == nil && h.Loose >= minLoose && (h.fillsSegment() || h.isCold(now)) {
		plan.More, err = plan.to.merge(tx)
	}
	plan.More = plan.More || plan.reclaimsAgain || plan.to.isIndexDue()
	plan.writes = tx.Writes
	return plan, err
}

// voidPlans keeps the plans made so far from being applied. A hold needs this because, by
// the time a plan is applied, the hold may have become a pin that the plan knows nothing of.
func (h *Head) voidPlans() {
	h.ReclaimsAsked++
	h.ReclaimsDone++
}

// Compact applies a plan, unless what it rested on has changed.
func (s *Stream) Compact(tx *Tx, plan *Plan) {
	head, from, to := s.Head, &plan.from, &plan.to
	if head.Erased() != nil || head.Indexed != from.Indexed {
		return
	}
	if head.Merged != from.Merged || head.ReclaimsDone != from.ReclaimsDone || head.Policy != from.Policy || head.reclaimable() < from.reclaimable() {
		return
	}
	// A failover may have lost records that the plan merges or indexes. The next plan is made on what is left.
	epochs := head.epochs(tx.View)
	if lost, err := epochs.rolledBack(from.Latest()); lost || err != nil {
		return
	}
	head.Merged, head.MergedBytes, head.ReclaimsDone = to.Merged, to.MergedBytes, to.ReclaimsDone
	head.TopicsFrom = to.TopicsFrom
	head.IndexedFrom, head.Indexed, head.IndexedBytes = to.IndexedFrom, to.Indexed, to.IndexedBytes
	if plan.reclaimsAgain {
		head.ReclaimsAsked++
	}
	head.Loose -= from.Loose - to.Loose
	head.truncate(to.Base)
	head.BaseBytes, head.Oldest, head.CompactAt = to.BaseBytes, to.Oldest, 0
	tx.Writes = append(tx.Writes, plan.writes...)
	s.save(tx, head)
}
