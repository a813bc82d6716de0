package runstate

import (
	"errors"
	"fmt"
	"slices"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/sdkhooks"
	"github.com/streambed/streambed/provider/internal/temporal"
)

// A position is where a run stands in its stream, with the readers that it has open there.
type position struct {
	run *Run
	// name is the stream's own, which in a replayer is not the one that the SDK reports.
	name streambed.Name
	// nameRecorded says that a recorded reader's marker has the name.
	nameRecorded bool
	// seen and base are the furthest that any view has shown. Seen is zero before the first.
	seen streambed.Cursor
	base int64
	// seenIn is the store that the last view was of, if that came from History. LostStream is the last stream of a lost store that one was of.
	seenIn     streambed.StoreID
	lostStream streambed.StreamID
	// lost are ranges that no reader may read into, whether or not the store has them.
	lost []protocol.Range
	// floor is the lowest offset that a reader was placed at, if any was.
	floor  int64
	placed bool
	// moves counts the views, and signalled those of them that came in signals.
	moves, signalled int64

	readers []*Reader
	// opened counts the readers so far, and numbers them.
	opened int
	// resumed are the newest readers, by topic, that started by resuming.
	resumed []*Reader
	// log is the reader of all topics, once the run watches.
	log *Reader
	// needsSource says that some reader needs the store in a replay, not just History.
	needsSource bool
	// following says that the coroutine which looks in every task has been started.
	following bool

	// looked is where the run last looked. Looks are those of the task: made so far, or in a replay still to make.
	looked lookPoint
	looks  []temporal.Look
	// full says that the task's stamp had no room for a look.
	full bool
	// stated is what the store was last told. A new instance has told it nothing, so a reset run states its readers too.
	stated *protocol.Watch

	// digests are the store's, from digestsAt on.
	digests   []uint64
	digestsAt int64
}

// A lookPoint is a point in the run that a replay can find again. Opened is above 0 at any.
type lookPoint struct {
	task   int64
	opened int
}

// upcomingTask stands for the id of a task whose events are being applied.
const upcomingTask = -1

// look moves the position to where the stream stands, once in each task and again after a reader has been opened.
// It may be called anywhere in workflow code, and in the condition of an Await.
func (p *position) look() {
	r := p.run
	// A replay would not repeat a look that a query, a validator or a side effect had made.
	if len(p.readers) == 0 || r.inSignal || workflow.IsReadOnly(r.root) {
		return
	}
	here := lookPoint{r.host.Task(), p.opened}
	if p.looked.task == upcomingTask {
		p.looked.task = here.task
	}
	if here == p.looked {
		return
	}
	var err error
	sdkhooks.WithoutDeadlockDetection(r.root, func() { err = p.lookAt(here) })
	if err != nil {
		r.Fail(err)
	}
}

// LookAhead makes a task's first look before its code runs, so that a blocked Select is given the records first.
func (r *Run) LookAhead() error {
	p := &r.position
	if p.looked.task == upcomingTask || !p.selects() {
		return nil
	}
	return p.lookAt(lookPoint{upcomingTask, p.opened})
}

func (p *position) selects() bool {
	return slices.ContainsFunc(p.readers, func(r *Reader) bool { return r.selected })
}

func (p *position) lookAt(here lookPoint) error {
	newTask := p.looked.opened == 0 || p.looked.task != here.task
	p.looked = here
	if newTask {
		p.looks, p.full = nil, false
	}
	if workflow.IsReplaying(p.run.root) {
		return p.replayLook(newTask)
	}
	return p.liveLook()
}

func (p *position) replayLook(newTask bool) error {
	stamp, err := p.run.host.Stamp(p.looked.task == upcomingTask)
	if newTask && err == nil {
		p.looks, err = stamp.Looks()
	}
	for err == nil && len(p.looks) > 0 && p.looks[0].Opened <= p.opened {
		view := &p.looks[0].View
		p.looks = p.looks[1:]
		err = p.checkStream(stamp.Store, view)
		if err == nil {
			err = p.replay(view)
		}
	}
	return err
}

func (p *position) liveLook() error {
	// The offsets of a stream that this task imports into are not known until it commits.
	if p.full || p.run.buffer.imports != (protocol.Range{}) {
		return nil
	}
	req := protocol.LookRequest{Seen: p.seen}
	if p.isElsewhere() {
		req.Seen = streambed.Cursor{}
	}
	for _, r := range p.readers {
		if !r.stated.Placed {
			req.Readers = append(req.Readers, r.stated)
		}
		req.Reading = req.Reading || r.stated.Placed
	}
	view, err := callStore(p.run, p.run.host.Look, req)
	if err == nil && !req.Seen.IsStart() && (view.At.Stream != p.seen.Stream || view.At.Compare(p.seen) < 0) {
		err = fmt.Errorf("%w: the stream no longer reaches offset %d", ErrDiffers, p.seen.Offset)
	}
	if err != nil {
		return p.explain(err)
	}
	if view.At == p.seen && view.Base <= p.base && len(view.Places) == 0 {
		return nil
	}
	if !p.record(&view) {
		return nil
	}
	p.name, p.seenIn = p.run.Name(), ""
	p.move(&view)
	return p.arm()
}

// record adds a view to the task's stamp, with as many of its places as there is room for, and reports whether there was any room.
// The store places the other readers when the task commits.
func (p *position) record(view *protocol.View) bool {
	for {
		looks := append(slices.Clip(p.looks), temporal.Look{Opened: p.opened, View: *view})
		if temporal.Fits(looks) {
			p.looks = looks
			return true
		}
		p.full = true
		if len(view.Places) == 0 {
			return false
		}
		view.Places = view.Places[:len(view.Places)*3/4]
	}
}

// handleSignal moves the position as a History of version 1 does.
func (p *position) handleSignal(arg *commonpb.Payloads) error {
	view := temporal.ParseView(arg, p.run.info.OriginalRunID)
	if view == nil || (!p.seen.IsZero() && view.At.Stream != p.seen.Stream) {
		return nil
	}
	// Anyone who can signal could name another stream.
	if err := p.checkStream(view.Store, &view.View); errors.Is(err, errOtherStream) {
		return nil
	} else if err != nil {
		return err
	}
	p.signalled++
	return p.replay(&view.View)
}

// replay moves to a view from History, if the store still has the very records that it was taken from.
func (p *position) replay(view *protocol.View) error {
	p.move(view)
	if err := p.verify(view); err != nil {
		return err
	}
	return p.arm()
}

func (p *position) move(view *protocol.View) {
	if !p.seen.IsZero() && p.seen.Stream != view.At.Stream {
		p.changeStream(view.At.Stream)
	}
	for _, place := range view.Places {
		p.place(place, view.At.Stream)
	}
	if p.seen.IsZero() || view.At.Compare(p.seen) > 0 {
		p.seen = view.At
	}
	p.base = max(p.base, view.Base)
	p.moves++
	if view.Lost.From >= view.Lost.To || slices.Contains(p.lost, view.Lost) {
		return
	}
	p.lost = append(p.lost, view.Lost)
	for _, r := range p.readers {
		if !slices.ContainsFunc(view.Places, func(place protocol.Place) bool { return place.Reader == r.stated.ID }) {
			r.forgetLost(view.Lost)
		}
	}
}

func (p *position) place(place protocol.Place, stream streambed.StreamID) {
	at := slices.IndexFunc(p.readers, func(r *Reader) bool { return r.stated.ID == place.Reader && !r.stated.Placed })
	if at < 0 {
		return
	}
	r := p.readers[at]
	r.stated.Placed, r.cursor, r.scanned = true, place.From, place.From
	floor, reads := place.Floor(stream, r.stated.Start.Skip)
	if !reads {
		r.err = workflowError(place.Err(stream))
		return
	}
	if floor > place.From.Offset {
		r.skipTo(place.From.Offset, floor)
	}
	if !p.placed || floor < p.floor {
		p.floor, p.placed = floor, true
	}
}

// arm brings the readers' selector cases up to date.
func (p *position) arm() error {
	for _, r := range p.readers {
		if err := r.arm(); err != nil {
			return err
		}
	}
	return nil
}

// follow starts a coroutine that looks in every task. A log and a selector need it, since no code of ours runs when they are asked.
func (p *position) follow() {
	if p.following {
		return
	}
	p.following = true
	ctx, _ := workflow.NewDisconnectedContext(p.run.root)
	workflow.GoNamed(ctx, "streambed", func(ctx workflow.Context) {
		for {
			looks := p.moves - p.signalled
			// Waking after a look gives the coroutines that ran before it another round. With this ctx it cannot fail.
			_ = workflow.Await(ctx, func() bool {
				p.look()
				return p.moves-p.signalled != looks
			})
		}
	})
}
