package runstate

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/fault"
	"github.com/streambed/streambed/provider/internal/sdkhooks"
)

// yieldEvery is how many records a reader takes before it lets other coroutines run. Recorded Histories depend on it.
const yieldEvery = 1024

// A Reader is the place of one topic's readers in a run.
type Reader struct {
	position *position
	stated   protocol.RunReader
	// start is the one that the workflow gave.
	start streambed.Start
	// openedIn is the task that opened it. Anchor is set if that task's promotion in the shared stream is to place it.
	openedIn int64
	anchor   *anchor
	// recorded says that its pages go through History.
	recorded bool
	pace     time.Duration

	// cursor is after the last record taken.
	cursor streambed.Cursor
	// ahead is a page from the store, which ends at scanned. It can go past what
	// the run has been shown: records never change, so the reader holds them back.
	ahead   []streambed.Record
	scanned streambed.Cursor
	// gap is the notice to give before anything else, if any.
	gap *streambed.Record
	// err ends the reader. OvertakenAt is the base, once workflow code has been told that truncation ended it.
	err         error
	overtakenAt int64
	// taken counts the records since the reader last yielded, and waiters the coroutines that wait for one.
	taken, waiters int

	// Decoder is package provider's state for decoding ahead.
	Decoder interface{ Reaches(offset int64) bool }

	// given has, by producer, the offsets of the first and last values that [Reader.Gave] was told of.
	given map[string]protocol.Range

	// ready, once a selector has asked, holds a token whenever a take would not wait.
	ready    workflow.Channel
	selected bool
}

// FailedReader returns a reader that gives only an error.
func FailedReader(err error) *Reader { return &Reader{err: err} }

// OpenReader returns the open reader of a topic, or a new one. With no start, a new one resumes. The stream is as for [Run.positionIn].
func (r *Run) OpenReader(ctx workflow.Context, stream streambed.Name, topic string, start *streambed.Start, recorded bool) *Reader {
	p, err := r.positionIn(stream)
	if err != nil {
		return FailedReader(err)
	}
	ofTopic := func(reader *Reader) bool { return slices.Contains(reader.stated.Topics, topic) }
	if at := slices.IndexFunc(p.readers, ofTopic); at >= 0 {
		return p.readers[at].share(start)
	}
	if start == nil {
		start = &streambed.Start{Origin: streambed.FromCarried}
	}
	stated := protocol.RunReader{Topics: []string{topic}, Start: *start}
	resumes := start.Origin == streambed.FromCarried
	if at := slices.IndexFunc(p.resumed, ofTopic); resumes && at >= 0 && !p.resumed[at].resumeAt().IsZero() {
		stated.Start.Origin, stated.Start.Cursor, stated.Resumes = streambed.FromCursor, p.resumed[at].resumeAt(), true
	}
	// The end is after what the task has published so far, and after the last record of an activity that it has abandoned.
	// Neither is known until the task commits. No promotion places a reader in any other stream, where a later look could pass over what the task causes.
	stated.Deferred = start.Origin == streambed.FromEnd && p.takesPublishes() && (r.buffer.count() > 0 || r.hasAbandoned())
	reader := p.open(ctx, stated, recorded)
	reader.start = *start
	switch {
	case p.other == nil && resumes:
		p.resumed = append(slices.DeleteFunc(p.resumed, ofTopic), reader)
	case p.other != nil && start.Origin == streambed.FromEnd && !r.inSignal:
		reader.awaitEnd(ctx)
	}
	return reader
}

// share returns the reader, unless that would ignore the start of a second caller. Tasks of version 1 did ignore it.
func (r *Reader) share(start *streambed.Start) *Reader {
	if start == nil || *start == r.start || r.position.run.inVersion1Task() {
		return r
	}
	if start.Origin == streambed.FromCursor && start.Cursor.Stream == r.cursor.Stream && start.Cursor.Compare(r.cursor) == 0 && start.Skip == r.start.Skip {
		return r
	}
	return FailedReader(fmt.Errorf("%w: topic %q has an open reader with another start; close that first, or give no start to share its place",
		streambed.ErrInvalid, r.stated.Topics[0]))
}

func (p *position) open(ctx workflow.Context, stated protocol.RunReader, recorded bool) *Reader {
	p.opened++
	stated.ID, stated.Published = p.opened, p.run.buffer.count()
	r := &Reader{position: p, stated: stated, recorded: recorded, cursor: stated.Start.Cursor}
	if p.run.host != nil {
		r.openedIn = p.run.host.Task()
	}
	r.ready = workflow.NewNamedBufferedChannel(ctx, "streambed", 1)
	p.readers = append(p.readers, r)
	p.needsSource = p.needsSource || !recorded
	p.run.changed()
	return r
}

// resumeAt is where the topic's next reader resumes. It is past records whose loss has been reported.
func (r *Reader) resumeAt() streambed.Cursor {
	if r.overtakenAt > 0 {
		return streambed.Cursor{Stream: r.scanned.Stream, Offset: r.overtakenAt, Epoch: r.epochAhead()}
	}
	return r.cursor
}

// epochAhead returns the epoch of the cursors between the reader and the run's position, or 0 if they have several.
// It cannot ask the store, since the records there may be gone.
func (r *Reader) epochAhead() streambed.Epoch {
	if r.cursor.Epoch != r.position.seen.Epoch {
		return 0
	}
	return r.cursor.Epoch
}

// Cursor returns the position after the last record taken.
func (r *Reader) Cursor() streambed.Cursor { return r.cursor }

// Stream returns the id and the name of the stream, once a record has been taken.
func (r *Reader) Stream() (streambed.StreamID, streambed.Name) {
	return r.position.seen.Stream, r.position.name
}

// Gave notes that workflow code has been given a value with no way to see it taken back.
func (r *Reader) Gave(producer string, offset int64) {
	given, some := r.given[producer]
	if !some {
		given.From = offset
	}
	given.To = offset + 1
	if r.given == nil {
		r.given = map[string]protocol.Range{}
	}
	r.given[producer] = given
}

// TakesBack reports whether a notice supersedes such a value. Tasks of version 1 did not say.
func (r *Reader) TakesBack(producer string, from int64) bool {
	given := r.given[producer]
	if given.To <= from {
		return false
	}
	if given.From < from {
		r.given[producer] = protocol.Range{From: given.From, To: from}
	} else {
		delete(r.given, producer)
	}
	return !r.position.run.inVersion1Task()
}

// SetPace sets the time between the wakes that this reader asks for.
func (r *Reader) SetPace(pace time.Duration) { r.pace = max(pace, time.Nanosecond) }

// Close ends the reader.
func (r *Reader) Close() {
	r.leave()
	if r.ready != nil {
		r.ready.ReceiveAsync(nil)
	}
	r.err, r.ahead, r.Decoder, r.selected = fault.ErrReaderClosed, nil, nil, false
}

// leave gives up the topic, so that the next reader of it is a new one.
func (r *Reader) leave() {
	if p := r.position; p != nil {
		p.readers = slices.DeleteFunc(p.readers, func(open *Reader) bool { return open == r })
	}
}

// Wait reports that there is something to take, or else that there is nothing and giveUp holds.
func (r *Reader) Wait(ctx workflow.Context, giveUp func() bool) (bool, error) {
	if workflow.IsReadOnly(ctx) {
		return false, fault.ErrReadOnly
	}
	r.yieldSometimes(ctx)
	for ctx.Err() == nil {
		r.refill(ctx)
		if r.canTake() || giveUp() {
			return r.canTake(), nil
		}
		// How far the reader has read ahead differs in a replay, so it must not decide when this coroutine runs.
		p, moves := r.position, r.position.moves
		r.waiters++
		// The one error is that ctx has ended.
		_ = workflow.Await(ctx, func() bool {
			p.look()
			return p.moves != moves || r.err != nil || giveUp()
		})
		r.waiters--
	}
	return false, ctx.Err()
}

// Take takes the next record or returns the reader's error, after a Wait that said that there is one.
// That record is the first of those returned. The rest have been read ahead, and differ in a replay.
func (r *Reader) Take(ctx workflow.Context) ([]streambed.Record, error) {
	records, err := r.take()
	r.rearm(ctx)
	return records, err
}

func (r *Reader) take() (records []streambed.Record, _ error) {
	if r.err == nil && r.gap == nil && !r.hasRecord() {
		r.err = r.position.closedError()
	}
	// A reader is overtaken only if a record of its own topic was truncated before it took it.
	if r.err == nil && r.gap == nil && r.ahead[0].Offset < r.position.base {
		if from, base := r.ahead[0].Offset, r.position.base; r.stated.Start.Skip {
			r.skipTo(from, base)
		} else {
			r.err = workflowError(&streambed.TruncatedError{Offset: from, Base: base})
		}
	}
	switch {
	case r.err != nil:
		if truncated, ok := errors.AsType[*streambed.TruncatedError](r.err); ok {
			r.overtakenAt = truncated.Base
		}
		r.leave()
		return nil, r.err
	case r.gap != nil:
		records, r.gap = []streambed.Record{*r.gap}, nil
	case len(r.ahead) == 1:
		records, r.ahead = r.ahead, nil
	default:
		records, r.ahead = r.ahead, r.ahead[1:]
	}
	r.cursor = records[0].Cursor(r.scanned.Stream)
	r.taken++
	return records, nil
}

// canTake reports, after a fill, whether take has a record or an error.
func (r *Reader) canTake() bool {
	return r.err != nil || r.gap != nil || r.hasRecord() || (r.stated.Placed && r.position.isClosed())
}

func (r *Reader) hasRecord() bool {
	return len(r.ahead) > 0 && r.ahead[0].Cursor(r.scanned.Stream).Compare(r.position.seen) <= 0
}

// skipTo passes over the truncated records from one offset to the base.
func (r *Reader) skipTo(from, base int64) {
	r.gap = &streambed.Record{Entry: streambed.Entry{Kind: streambed.Gap}, From: from, Offset: base, Epoch: r.epochAhead()}
	for len(r.ahead) > 0 && r.ahead[0].Offset < base {
		r.ahead = r.ahead[1:]
	}
	if r.scanned.Offset < base {
		r.scanned = r.gap.Cursor(r.scanned.Stream)
	}
}

// yieldSometimes restarts the deadlock detector: a long backlog never blocks otherwise.
func (r *Reader) yieldSometimes(ctx workflow.Context) {
	if r.taken >= yieldEvery {
		r.taken = 0
		sdkhooks.Yield(ctx)
	}
}

// CatchUp waits until the position has all that has been appended by now.
func (r *Reader) CatchUp(ctx workflow.Context) error {
	return r.position.catchUp(ctx, r.recorded, r.position.run.hasAbandoned())
}

// catchUp opens a reader only to be told its place. With commit, that is after this task has committed.
func (p *position) catchUp(ctx workflow.Context, recorded, commit bool) error {
	probe := p.open(ctx, protocol.RunReader{Start: streambed.End(), Announce: true, Deferred: commit}, recorded)
	defer probe.Close()
	return probe.awaitPlace(ctx)
}

func (r *Reader) awaitPlace(ctx workflow.Context) error {
	return workflow.Await(ctx, func() bool {
		r.position.look()
		return r.stated.Placed || r.err != nil
	})
}
