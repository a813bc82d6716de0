package fuzz

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/engine"
	"github.com/streambed/streambed/protocol"
)

// crashReopen checks a disk against the ledger, which it brings up to date. Between reading and writing it calls shown.
func crashReopen(ctx context.Context, disk vfs.FS, dir string, ledger *crashLedger, verify bool, shown func()) error {
	store, err := engine.Open(dir, crashOptions(disk))
	if err != nil {
		return err
	}
	l := crashLoad{ledger, store}
	if err = l.check(ctx); err == nil && verify {
		var found []*streambed.CorruptError
		if found, err = store.Verify(ctx); len(found) > 0 {
			err = found[0]
		}
	}
	if err == nil {
		shown()
		err = l.resume(ctx)
	}
	return errors.Join(err, store.Close())
}

// check compares the store with the facts, and raises them to what the store has shown.
func (l crashLoad) check(ctx context.Context) error {
	f := l.facts()
	if f.Store != "" && f.Store != l.store.ID() {
		return fmt.Errorf("the store was %s and is now %s", f.Store, l.store.ID())
	}
	infos, err := l.store.List(ctx, streambed.ListRequest{})
	if err != nil {
		return err
	}
	for i, s := range f.Streams {
		at := slices.IndexFunc(infos, func(info streambed.Info) bool { return info.Name == crashName(i) })
		if s.ID != (streambed.StreamID{}) && (at < 0 || infos[at].ID != s.ID) {
			return fmt.Errorf("stream %d is lost", i)
		} else if at < 0 {
			continue
		}
		if err := l.checkStream(ctx, i, infos[at]); err != nil {
			return fmt.Errorf("stream %d: %w", i, err)
		}
	}
	if err := errors.Join(l.checkWrites(ctx), l.checkTopics(ctx)); err != nil {
		return err
	}
	var passing []int64
	for _, info := range infos {
		var n int64
		if _, err := fmt.Sscanf(info.Name.ID, "passing-%d", &n); err == nil {
			passing = append(passing, n)
		}
	}
	if len(passing) == 0 && f.Created == 0 {
		return nil
	}
	if len(passing) == 0 || passing[0] < f.Deleted || slices.Max(passing) < f.Created-1 {
		return fmt.Errorf("%d streams were created and %d deleted, but there are %v", f.Created, f.Deleted, passing)
	}
	l.update(func(f *crashFacts) { f.Deleted, f.Created = passing[0], slices.Max(passing)+1 })
	return nil
}

func (l crashLoad) checkStream(ctx context.Context, stream int, info streambed.Info) error {
	was := l.facts().Streams[stream]
	now := crashStreamFacts{ID: info.ID, Base: info.Base, End: info.End}
	if now.Base < was.Base || now.End < was.End || now.Base > l.Asked[stream] {
		return fmt.Errorf("it is [%d, %d); it was [%d, %d), and no base above %d was asked for", now.Base, now.End, was.Base, was.End, l.Asked[stream])
	}
	// Every offset is accounted for by a producer's state or a task, even if it is truncated.
	fromTasks, next := info.End, map[string]int64{}
	for p := range crashProducers {
		state, err := l.store.DescribeProducer(ctx, info.ID, crashProducer(p))
		if err != nil {
			return err
		}
		written := max(state.Attempt-1, 0)*crashAttemptSteps*crashBatch + state.Next
		if now.Steps[p] = written / crashBatch; written%crashBatch != 0 || now.Steps[p] < was.Steps[p] {
			return fmt.Errorf("producer %d is at %+v after %d acknowledged appends", p, state, was.Steps[p])
		}
		fromTasks, next[crashProducer(p)] = fromTasks-written, written
	}
	promoted := fromTasks / crashTaskRecords
	if next[""] = fromTasks; fromTasks%crashTaskRecords != 0 || promoted < crashPromoted(was.Settled) {
		return fmt.Errorf("%d records are left for %d acknowledged tasks", fromTasks, crashPromoted(was.Settled))
	}
	if now.Settled = was.Settled; promoted > 0 {
		crashRaise(&now.Settled, crashNth(promoted-1)+1)
		if now.Base < crashNth(promoted-1) {
			return fmt.Errorf("task %d has its records but not its truncation", crashNth(promoted-1))
		}
	}
	for _, task := range info.Stages {
		if len(info.Stages) > 1 || task.Started < now.Settled || crashPromoted(task.Started) != promoted {
			return fmt.Errorf("%v are staged after %d tasks were settled", info.Stages, now.Settled)
		}
		now.Settled = task.Started
	}
	now.Staged = now.Settled + int64(len(info.Stages))
	if was.Staged > now.Staged && !crashDropped(now.Settled) {
		return fmt.Errorf("the stage of task %d is lost", was.Staged-1)
	}
	pending, err := l.store.Pending(ctx, streambed.StreamID{})
	if err != nil {
		return err
	} else if slices.Contains(pending, protocol.Pending{Stream: info.ID, Staged: true}) != (len(info.Stages) > 0) {
		return fmt.Errorf("it has %d stages, but the pending streams are %v", len(info.Stages), pending)
	}
	if err := l.checkRecords(ctx, stream, info, next); err != nil {
		return err
	}
	l.update(func(f *crashFacts) { f.Streams[stream] = now })
	return nil
}

// checkRecords reads the stream, then walks back from its end, given how many records each writer has written.
func (l crashLoad) checkRecords(ctx context.Context, stream int, info streambed.Info, next map[string]int64) error {
	var records []streambed.Record
	for page := (streambed.Page{More: true}); page.More; {
		var err error
		if page, err = l.store.Read(ctx, streambed.ReadRequest{Stream: info.ID, Start: streambed.After(page.Next)}); err == nil {
			err = l.saw(stream, page)
		}
		if err != nil {
			return err
		}
		records = append(records, page.Records...)
	}
	offset := info.End
	for i := len(records) - 1; i >= 0; i-- {
		r := records[i]
		offset--
		next[r.Producer]--
		if r.Kind != streambed.Data || r.Offset != offset || (r.Attempt-1)*crashAttemptSteps*crashBatch+r.Sequence != next[r.Producer] {
			return fmt.Errorf("expected record %d of %q at offset %d; found %s %s at %d",
				next[r.Producer], r.Producer, offset, r.Kind, crashLabel(r.Producer, r.Attempt, r.Sequence), r.Offset)
		}
		if r.Attempt > 1 && r.Sequence == 0 {
			if i--; i < 0 || records[i].Kind != streambed.Superseded || records[i].Attempt != r.Attempt {
				return fmt.Errorf("the new attempt at offset %d has no notice", offset)
			}
		}
	}
	if offset != info.Base {
		return fmt.Errorf("its records start at %d and its base is %d", offset, info.Base)
	}
	return nil
}

// resume has each writer repeat its last step, which must add nothing, and take its next, which must land once.
func (l crashLoad) resume(ctx context.Context) error {
	l.forgetLater()
	if err := errors.Join(l.create(ctx), l.resumeWrites(ctx)); err != nil {
		return err
	}
	for stream, s := range l.facts().Streams {
		var errs []error
		for p, steps := range s.Steps {
			if steps > 0 {
				_, err := l.store.Append(ctx, crashAppend(stream, s.ID, p, steps-1))
				errs = append(errs, err)
			}
			errs = append(errs, l.append(ctx, stream, p, false))
		}
		if promoted := crashPromoted(s.Settled); promoted > 0 {
			task, effects := crashTask(stream, crashNth(promoted-1))
			errs = append(errs, l.store.Stage(ctx, s.ID, task, effects))
			_, err := l.store.Promote(ctx, s.ID, task)
			errs = append(errs, err)
		}
		errs = append(errs, l.task(ctx, stream), l.read(ctx, stream, streambed.At(s.End).SkipTruncated()))
		if err := errors.Join(errs...); err != nil {
			return fmt.Errorf("stream %d, resuming: %w", stream, err)
		}
		want := s.End + crashProducers*crashBatch + (crashPromoted(s.Settled+1)-crashPromoted(s.Settled))*crashTaskRecords
		if end := l.facts().Streams[stream].End; end != want {
			return fmt.Errorf("stream %d: after one more step of each writer its end is %d, not %d", stream, end, want)
		}
	}
	return nil
}
