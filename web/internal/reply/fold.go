package reply

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/web/chat"
)

// A Fold is what stands of one reply. It does no I/O.
//
// A notice always takes back the newest records of one producer. So each producer's
// blocks are a stack, and a retry costs only as much as it takes back.
type Fold struct {
	turnID string
	// owner is the producer that began the reply, and that alone can end it. It is empty for the stream's own workflow, but can be a sub-agent.
	owner string
	// next is the cursor after the records so far.
	next streambed.Cursor

	// blocks are in order of their first records. Those that are gone stay until the next restart.
	blocks     []*block
	byProducer map[string][]*block
	// changed has the blocks with something new. restart says that something which the client has was taken back.
	changed []*block
	restart bool
	// stepStarts has the offset of each producer's last start-step chunk.
	stepStarts map[string]int64

	progress
}

// NewFold returns the fold of a turn's reply, with no records.
func NewFold(turnID string) *Fold {
	return &Fold{turnID: turnID, byProducer: map[string][]*block{}, stepStarts: map[string]int64{}}
}

// Apply takes the next record of the reply's topic, with its value decoded, or the next notice.
func (f *Fold) Apply(r *streambed.Record) error {
	switch {
	case r.Kind == streambed.Superseded:
		f.takeBack(r.Producer, r.From)
	case f.finished:
		// An activity that the workflow has left running may still write.
	case r.Kind == streambed.Data:
		return f.addRecord(r)
	case r.Kind == streambed.Finish && r.Producer == f.owner:
		f.finished, f.finishedAt = true, r.Offset
	case r.Kind == streambed.Finish:
		// An activity or a sub-agent can still be retried, or be followed by another.
		f.close(r.Producer, r.Offset)
	case r.Kind == streambed.Aborted && r.Producer == f.owner && f.turn != nil:
		f.abandoned = r.Outcome()
	case r.Kind == streambed.Aborted && len(f.byProducer[r.Producer]) > 0:
		f.close(r.Producer, r.Offset)
		f.aborted = r.Outcome()
	case r.Kind == streambed.Gap && len(f.blocks) > 0:
		f.lost = true
	}
	return nil
}

func (f *Fold) addRecord(r *streambed.Record) error {
	var part chat.Part
	// A nil value has no body.
	if len(r.Body) > 0 {
		if err := part.UnmarshalJSON(r.Body); err != nil {
			return fmt.Errorf("the record at offset %d of topic %q: %w", r.Offset, r.Topic, err)
		}
	}
	if part.Chunk != nil {
		event, err := parseEvent(part.Chunk)
		f.addEvent(r, event)
		return err
	}
	f.addDelta(r, "reasoning", Text{Reasoning: true}, part.Reasoning)
	f.addDelta(r, "text", Text{}, part.Text)
	addIfSet(f, r, part.ToolCall)
	addIfSet(f, r, part.ApprovalRequest)
	addIfSet(f, r, part.ToolResult)
	addIfSet(f, r, part.Data)
	if part.Error != "" {
		f.add(r, failure(part.Error))
	}
	if part.Turn != nil && f.turn == nil {
		f.owner, f.abandoned = r.Producer, ""
		f.turn = f.add(r, part.Turn)
	}
	if part.Outcome != "" && r.Producer == f.owner {
		f.add(r, part.Outcome)
	}
	return nil
}

func addIfSet[T any](f *Fold, r *streambed.Record, value *T) {
	if value != nil {
		f.add(r, value)
	}
}

// addEvent acts on the chunks that would otherwise end or clear the whole reply, where they mean only their producer's share.
func (f *Fold) addEvent(r *streambed.Record, event Event) {
	switch member := deltaMember(event); {
	case event.Type() == "error", event.Type() == "RUN_ERROR":
		f.add(r, failure(cmp.Or(event.Get("errorText"), event.Get("message"), failedText)))
	case event.Type() == "start-step":
		f.stepStarts[r.Producer] = r.Offset
	case event.Type() == "reset-step":
		f.cutProducer(r.Producer, max(f.stepStarts[r.Producer], f.firstOffset()+1))
	case member != "":
		f.addDelta(r, runOf(event, member), event, event.Get(member))
	default:
		f.add(r, event)
	}
}

// firstOffset is that of the record which began the reply, or -1.
func (f *Fold) firstOffset() int64 {
	if f.turn == nil {
		return -1
	}
	return f.turn.offset
}

func (f *Fold) last(producer string) *block {
	if stack := f.byProducer[producer]; len(stack) > 0 {
		return stack[len(stack)-1]
	}
	return nil
}

func (f *Fold) addDelta(r *streambed.Record, run string, value any, delta string) {
	if delta == "" {
		return
	}
	b := f.last(r.Producer)
	if b == nil || b.run != run || b.closedAt != stillOpen {
		b = f.add(r, value)
		b.run, b.closedAt = run, stillOpen
	}
	b.marks = append(b.marks, mark{r.Offset, len(b.text)})
	b.text = append(b.text, delta...)
	f.aborted = ""
	f.queue(b)
}

// add starts a block. Activities may write at once, so one's text goes on past another's blocks. The owner's does not.
func (f *Fold) add(r *streambed.Record, value any) *block {
	b := &block{id: fmt.Sprintf("%s%s-%d", IDPrefix, f.turnID, r.Offset), producer: r.Producer, offset: r.Offset, value: value}
	if last := f.last(r.Producer); last != nil && last.offset == r.Offset {
		b.id = last.id + "+"
	}
	f.close(r.Producer, r.Offset)
	f.close(f.owner, r.Offset)
	f.blocks = append(f.blocks, b)
	f.byProducer[r.Producer] = append(f.byProducer[r.Producer], b)
	f.aborted = ""
	f.queue(b)
	return b
}

// close ends the producer's run of deltas, if it has one.
func (f *Fold) close(producer string, offset int64) {
	if b := f.last(producer); b != nil && b.closedAt == stillOpen {
		b.closedAt = offset
		f.queue(b)
	}
}

func (f *Fold) queue(b *block) {
	if !b.queued {
		b.queued = true
		f.changed = append(f.changed, b)
	}
}

func (f *Fold) takeBack(producer string, from int64) {
	if producer == f.owner && f.finishedAt >= from {
		f.finished = false
	}
	if producer == f.owner && f.firstOffset() >= from {
		f.turn, f.undone = nil, true
	}
	f.cutProducer(producer, from)
}

// cutProducer drops what a producer wrote from an offset on.
func (f *Fold) cutProducer(producer string, from int64) {
	b := f.last(producer)
	for ; b != nil && b.offset >= from; b = f.last(producer) {
		f.restart = f.restart || b.shown
		*b = block{gone: true}
		f.byProducer[producer] = f.byProducer[producer][:len(f.byProducer[producer])-1]
	}
	if b != nil && b.cut(from) {
		f.restart = f.restart || b.shown
	}
}

// Changes returns what is new since it was last called. If some of what it
// returned before has been taken back, it returns all that stands, and true.
func (f *Fold) Changes() (pieces []Piece, restart bool) {
	changed, restart := f.changed, f.restart
	if restart {
		f.blocks = slices.DeleteFunc(f.blocks, func(b *block) bool { return b.gone })
		changed = f.blocks
	}
	for _, b := range changed {
		b.queued = false
		if restart {
			b.sent = 0
		}
		switch b.value.(type) {
		case nil, failure, streambed.Outcome:
		default:
			pieces = b.appendNew(pieces)
		}
	}
	f.changed, f.restart = f.changed[:0], false
	return pieces, restart
}

// Update gives the changes to an encoder.
func (f *Fold) Update(e Encoder) {
	pieces, restart := f.Changes()
	if restart {
		e.Restart(pieces)
		return
	}
	for _, piece := range pieces {
		e.Add(piece)
	}
}
