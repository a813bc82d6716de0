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

// A position is where a run stands in one stream, with the readers that it has open there.
type position struct {
	run *Run
	// other is nil in the run's own stream.
	other *otherStream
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
	// followed says that it is looked at in every task.
	followed bool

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
	for _, p := range r.positions() {
		if p.looked.task == upcomingTask || !p.selects() {
			continue
		}
		if err := p.lookAt(lookPoint{upcomingTask, p.opened}); err != nil {
			return err
		}
	}
	return nil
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
	if p.isRefused() {
		return p.refuse(p.other.refusal)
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
		p.looks = slices.DeleteFunc(p.looks, func(look temporal.Look) bool { return look.Other != p.number() })
	}
	for err == nil && len(p.looks) > 0 && p.looks[0].Opened <= p.opened {
		look := &p.looks[0]
		p.looks = p.looks[1:]
		if look.Refusal != "" {
			return p.refuse(look.Refusal)
		}
		err = p.checkStream(stamp.Store, &look.View)
		if err == nil {
			err = p.replay(&look.View)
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
	view, err := p.ask(req)
	if refusal := p.refusalFor(err); refusal != "" {
		if !p.record(temporal.Look{Refusal: refusal}) {
			return nil
		}
		return p.refuse(refusal)
	}
	if err == nil && !req.Seen.IsStart() && (view.At.Stream != p.seen.Stream || view.At.Compare(p.seen) < 0) {
		err = fmt.Errorf("%w: the stream no longer reaches offset %d", ErrDiffers, p.seen.Offset)
	}
	if err != nil {
		return p.explain(err)
	}
	if view.At == p.seen && view.Base <= p.base && len(view.Places) == 0 && view.Closed == p.isClosed() {
		return nil
	}
	if !p.record(temporal.Look{View: view}) {
		return nil
	}
	p.seenIn = ""
	p.move(&p.looks[len(p.looks)-1].View)
	return p.arm()
}

// ask has the host look at the position's stream.
func (p *position) ask(req protocol.LookRequest) (protocol.View, error) {
	if p.other == nil {
		p.name = p.run.Name()
	} else if err := p.addressOther(&req); err != nil {
		return protocol.View{}, err
	}
	return callStore(p.run, p.run.host.Look, req)
}

// record adds a look to the task's stamp, with as many of its places as there is room for, and reports whether there was any room.
// The other readers are placed when the task commits or, in another stream, by the next task.
func (p *position) record(look temporal.Look) bool {
	look.Opened, look.Other = p.opened, p.number()
	var earlier []temporal.Look
	for _, each := range p.run.positions() {
		earlier = append(earlier, each.looks...)
	}
	for !temporal.Fits(append(earlier, look)) {
		p.full = true
		if len(look.Places) == 0 {
			return false
		}
		look.Places = look.Places[:len(look.Places)*3/4]
	}
	p.looks = append(p.looks, look)
	return true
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
	if p.other != nil {
		p.other.closed = view.Closed
		p.run.others.moves++
	}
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
	if p.other != nil && r.start.Origin == streambed.FromCarried {
		p.run.others.noteResumed(stream, r)
	}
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

// follow has the position looked at in every task. A log and a selector need it, since no code of ours runs when they are asked.
func (p *position) follow() {
	p.followed = true
	r := p.run
	if r.following {
		return
	}
	r.following = true
	moves := func() int64 { return r.position.moves - r.position.signalled + r.others.moves }
	ctx, _ := workflow.NewDisconnectedContext(r.root)
	workflow.GoNamed(ctx, "streambed", func(ctx workflow.Context) {
		for {
			before := moves()
			// Waking after a look gives the coroutines that ran before it another round. With this ctx it cannot fail.
			_ = workflow.Await(ctx, func() bool {
				for _, each := range r.positions() {
					if each.followed {
						each.look()
					}
				}
				return moves() != before
			})
		}
	})
}
