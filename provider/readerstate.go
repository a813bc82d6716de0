package provider

import (
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
)

// A reader is the place of one topic's readers in a run.
type reader struct {
	streambed.Reader
	log *runLog
	// position is after the last record taken.
	position streambed.Cursor
	// ahead is a page from the store, which ends at scanned. It can go past what
	// the run has been shown: records never change, so the reader holds them back.
	ahead   []streambed.Record
	scanned streambed.Cursor
	taken   int
	// err ends the reader.
	err error

	// ready, once a selector has asked, holds a token whenever a take would not wait.
	ready    workflow.Channel
	selected bool
}

// open returns the open reader of a topic, or a new one.
func (l *runLog) open(ctx workflow.Context, topic string, start streambed.Start) *reader {
	for _, r := range l.readers {
		if r.Topics[0] == topic {
			return r
		}
	}
	l.opens++
	r := &reader{
		Reader: streambed.Reader{ID: l.opens, Topics: []string{topic}, Start: start, Published: len(l.run.outbox.entries)},
		log:    l, position: start.Cursor, ready: workflow.NewNamedBufferedChannel(ctx, "streambed "+topic, 1),
	}
	l.readers, l.changed, l.opened = append(l.readers, r), true, l.opened || !workflow.IsReplaying(ctx)
	return r
}

func (r *reader) close() {
	if l := r.log; l != nil && slices.Contains(l.readers, r) {
		l.readers, l.changed = slices.DeleteFunc(l.readers, func(open *reader) bool { return open == r }), true
		r.ready.ReceiveAsync(nil)
	}
	r.err, r.ahead, r.selected = ErrReaderClosed, nil, false
}

// starved reports whether only the store can say if there is a next record.
func (r *reader) starved() bool {
	return r.err == nil && r.Placed && len(r.ahead) == 0 && r.scanned.Compare(r.log.seen) < 0
}

// fill reads until the reader is not starved. How the store splits pages changes nothing that the run can see.
func (r *reader) fill() error {
	l := r.log
	for r.starved() {
		ctx, cancel := l.storeContext()
		page, err := l.run.link.p.store.Read(ctx, streambed.ReadRequest{Stream: l.seen.Stream, Start: streambed.After(r.scanned), Topics: r.Topics, Pinned: true})
		cancel()
		if err == nil && !page.More && page.Next.Compare(l.seen) < 0 {
			err = &streambed.BeyondEndError{Offset: l.seen.Offset, End: page.End}
		}
		if err != nil {
			return l.explain(err)
		}
		r.ahead, r.scanned = page.Records, page.Next
	}
	return nil
}

// refill is fill for a coroutine.
func (r *reader) refill(ctx workflow.Context) {
	if r.starved() {
		var err error
		if unhurried(ctx, func() { err = r.fill() }); err != nil {
			r.log.run.fail(err)
		}
	}
}

// canTake reports, after a fill, whether take has a record or an error.
func (r *reader) canTake() bool {
	return r.err != nil || (len(r.ahead) > 0 && r.ahead[0].Cursor(r.scanned.Stream).Compare(r.log.seen) <= 0)
}

func (r *reader) take() (*streambed.Record, error) {
	// A reader is overtaken only if a record of its own topic was truncated before it took it.
	if r.err == nil && r.ahead[0].Offset < r.log.base {
		r.err, r.log.changed = &streambed.TruncatedError{Offset: r.ahead[0].Offset, Base: r.log.base}, true
	}
	if r.err != nil {
		return nil, r.err
	}
	record := &r.ahead[0]
	if r.ahead = r.ahead[1:]; len(r.ahead) == 0 {
		r.ahead = nil
	}
	r.position = record.Cursor(r.scanned.Stream)
	r.taken++
	return record, nil
}

// arm brings the selectors' token up to date.
func (r *reader) arm() error {
	if !r.selected {
		return nil
	}
	if err := r.fill(); err != nil {
		return err
	}
	if r.canTake() {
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
