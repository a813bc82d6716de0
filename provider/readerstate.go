package provider

import (
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
)

// A reader is the place of one topic's readers in a run.
type reader struct {
	streambed.RunReader
	log *runLog
	// recorded says that its pages go through History.
	recorded bool
	// position is after the last record taken.
	position streambed.Cursor
	// ahead is a page from the store, which ends at scanned. It can go past what
	// the run has been shown: records never change, so the reader holds them back.
	ahead   []streambed.Record
	scanned streambed.Cursor
	// taken counts the records since the reader last yielded.
	taken int
	// gap is the notice to give before anything else, if any.
	gap *streambed.Record
	// err ends the reader.
	err error

	// ready, once a selector has asked, holds a token whenever a take would not wait.
	ready    workflow.Channel
	selected bool
}

// openTopic returns the open reader of a topic, or a new one.
func (l *runLog) openTopic(ctx workflow.Context, topic string, start streambed.Start, recorded bool) *reader {
	ofTopic := func(r *reader) bool { return slices.Contains(r.Topics, topic) }
	if at := slices.IndexFunc(l.readers, ofTopic); at >= 0 {
		return l.readers[at]
	}
	resumes := start.Origin == streambed.FromCarried
	if at := slices.IndexFunc(l.resumed, ofTopic); resumes && at >= 0 && !l.resumed[at].position.IsZero() {
		start.Origin, start.Cursor = streambed.FromCursor, l.resumed[at].position
	}
	r := l.open(ctx, streambed.RunReader{Topics: []string{topic}, Start: start}, recorded)
	if resumes {
		l.resumed = append(slices.DeleteFunc(l.resumed, ofTopic), r)
	}
	return r
}

func (l *runLog) open(ctx workflow.Context, stated streambed.RunReader, recorded bool) *reader {
	l.opens++
	stated.ID, stated.Published = l.opens, len(l.run.outbox.entries)
	r := &reader{RunReader: stated, log: l, recorded: recorded, position: stated.Start.Cursor, ready: workflow.NewNamedBufferedChannel(ctx, "streambed", 1)}
	l.readers, l.changed = append(l.readers, r), true
	l.stored, l.opened = l.stored || !recorded, l.opened || !workflow.IsReplaying(ctx)
	l.run.effected()
	return r
}

// leave gives up the topic, so that the next reader of it starts afresh.
func (r *reader) leave() {
	if l := r.log; l != nil && slices.Contains(l.readers, r) {
		l.readers, l.changed = slices.DeleteFunc(l.readers, func(open *reader) bool { return open == r }), true
	}
}

func (r *reader) close() {
	if r.leave(); r.ready != nil {
		r.ready.ReceiveAsync(nil)
	}
	r.err, r.ahead, r.selected = ErrReaderClosed, nil, false
}

// unread returns an offset that no record shown to the reader, and not yet taken, is below.
func (r *reader) unread() (offset int64, some bool) {
	switch {
	case r.Topics == nil:
		return 0, r.Placed
	case len(r.ahead) > 0:
		return r.ahead[0].Offset, r.canTake()
	}
	return r.scanned.Offset, r.starved()
}

// starved reports whether only the store can say if there is a next record.
func (r *reader) starved() bool {
	return r.err == nil && r.Placed && len(r.ahead) == 0 && r.scanned.Compare(r.log.seen) < 0
}

// fill reads until the reader is not starved. How the store splits pages changes nothing that the run can see.
func (r *reader) fill() error {
	for r.starved() && !r.meetLost() {
		page, err := r.log.read(r.scanned, r.log.seen, r.Topics)
		if err != nil {
			return err
		}
		r.ahead, r.scanned = page.Records, page.Next
	}
	return nil
}

// meetLost passes a lost range that the reader has come to. Any record there may
// have been its own, so one stands in for them all, and overtakes it when taken.
func (r *reader) meetLost() bool {
	for _, lost := range r.log.lost {
		if at := r.scanned.Offset; lost.From <= at && at < lost.To {
			r.ahead, r.scanned = []streambed.Record{{Offset: at}}, streambed.Cursor{Stream: r.scanned.Stream, Offset: lost.To}
			return true
		}
	}
	return false
}

// unreadLost forgets what the reader had read ahead into a range before it was reclaimed, as a replay could not.
func (r *reader) unreadLost(lost streambed.Range) {
	if r.Placed && r.scanned.Offset >= lost.From {
		at := slices.IndexFunc(r.ahead, func(record streambed.Record) bool { return record.Offset >= lost.From })
		if at >= 0 {
			r.ahead = r.ahead[:at]
		}
		r.scanned.Offset, r.scanned.Notices = lost.From, 0
	}
}

// refill is fill for a coroutine.
func (r *reader) refill(ctx workflow.Context) {
	for r.starved() && !r.meetLost() {
		var err error
		if r.recorded {
			err = r.fillRecorded(ctx)
		} else {
			unhurried(ctx, func() { err = r.fill() })
		}
		if err != nil {
			r.log.run.fail(err)
		}
	}
}

// canTake reports, after a fill, whether take has a record or an error.
func (r *reader) canTake() bool {
	return r.err != nil || r.gap != nil || (len(r.ahead) > 0 && r.ahead[0].Cursor(r.scanned.Stream).Compare(r.log.seen) <= 0)
}

func (r *reader) take() (record *streambed.Record, err error) {
	// A reader is overtaken only if a record of its own topic was truncated before it took it.
	if r.err == nil && r.gap == nil && r.ahead[0].Offset < r.log.base {
		if base := r.log.base; r.Start.Skip {
			r.skipTo(r.ahead[0].Offset, base)
		} else {
			r.err = workflowError(&streambed.TruncatedError{Offset: r.ahead[0].Offset, Base: base})
		}
	}
	switch {
	case r.err != nil:
		r.leave()
		return nil, r.err
	case r.gap != nil:
		record, r.gap = r.gap, nil
	case len(r.ahead) == 1:
		record, r.ahead = &r.ahead[0], nil
	default:
		record, r.ahead = &r.ahead[0], r.ahead[1:]
	}
	r.position = record.Cursor(r.scanned.Stream)
	r.taken++
	return record, nil
}

// skipTo passes over the truncated records from one offset to the base.
func (r *reader) skipTo(from, base int64) {
	r.gap = &streambed.Record{Entry: streambed.Entry{Kind: streambed.Gap}, From: from, Offset: base}
	for len(r.ahead) > 0 && r.ahead[0].Offset < base {
		r.ahead = r.ahead[1:]
	}
	if r.scanned.Offset < base {
		r.scanned = r.gap.Cursor(r.scanned.Stream)
	}
}

// arm brings the selectors' token up to date.
func (r *reader) arm() error {
	if !r.selected {
		return nil
	}
	// Only a coroutine can record a page, so that reader's case is ready whenever it may have one.
	if !r.recorded {
		if err := r.fill(); err != nil {
			return err
		}
	}
	if r.starved() || r.canTake() {
		r.ready.SendAsync(true)
	} else {
		r.ready.ReceiveAsync(nil)
	}
	return nil
}

// rearm is arm for a coroutine.
func (r *reader) rearm(ctx workflow.Context) {
	if r.selected {
		r.refill(ctx)
		_ = r.arm() // Once filled, it cannot fail.
	}
}

// yieldEvery is how many records a reader takes before it lets other coroutines run. Recorded Histories depend on it.
const yieldEvery = 1024

// breathe yields now and then, which restarts the deadlock detector: a long backlog never blocks otherwise.
func (r *reader) breathe(ctx workflow.Context) {
	if r.taken >= yieldEvery {
		r.taken = 0
		letOthersRun(ctx)
	}
}
