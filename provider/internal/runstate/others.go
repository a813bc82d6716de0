package runstate

import (
	"bytes"
	"cmp"
	"maps"
	"reflect"
	"slices"

	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

// others are a run's positions in other streams than its own. Each lasts while it has a reader.
// After that its name is looked up afresh, so a workflow id that has been used again means the newer stream.
type others struct {
	positions []*position
	// opened counts the positions so far, and numbers them. Moves counts all their views.
	opened int
	moves  int64
	// resumed are the newest readers that started by resuming.
	resumed map[streamTopic]*Reader
	// stated is as in [position].
	stated *protocol.OtherWatch
}

type streamTopic struct {
	stream streambed.StreamID
	topic  string
}

// positions returns all that the run has, its own first.
func (r *Run) positions() []*position { return append([]*position{&r.position}, r.others.positions...) }

// positionIn returns the run's position in a stream. The zero name is that of the stream which it publishes to.
func (r *Run) positionIn(name streambed.Name) (*position, error) {
	name = cmp.Or(name, r.sharing.name)
	if name == (streambed.Name{}) {
		return &r.position, nil
	}
	o := &r.others
	if r.root != nil && workflow.IsReplaying(r.root) {
		// A replay has no drain to do this.
		o.positions = slices.DeleteFunc(o.positions, (*position).isLeft)
	}
	open := 0
	for _, p := range o.positions {
		if p.isLeft() || p.isRefused() {
			continue
		}
		if p.other.name == name {
			return p, nil
		}
		open++
	}
	if open >= protocol.MaxOtherStreams {
		return nil, &streambed.LimitError{What: "other streams being read", Size: open + 1, Limit: protocol.MaxOtherStreams}
	}
	o.opened++
	p := &position{run: r, other: &otherStream{number: o.opened, name: name}}
	o.positions = append(o.positions, p)
	return p, nil
}

func (p *position) isLeft() bool { return len(p.readers) == 0 }

func (o *others) noteResumed(stream streambed.StreamID, r *Reader) {
	if o.resumed == nil {
		o.resumed = map[streamTopic]*Reader{}
	}
	o.resumed[streamTopic{stream, r.stated.Topics[0]}] = r
}

// drainOthers is [position.drain] for the other streams.
func (r *Run) drainOthers(result *Result) {
	o := &r.others
	if o.opened == 0 {
		return
	}
	ownLooks := len(result.Looks)
	watch := &protocol.OtherWatch{Lineage: r.info.OriginalRunID}
	for _, p := range o.positions {
		p.report(result)
		p.addTo(watch)
		p.endTask()
	}
	// Only a staged task has its looks recorded, and can ask for another.
	if len(result.Looks) > ownLooks || result.NeedsTask || !reflect.DeepEqual(watch, o.stated) {
		stated := *watch
		stated.Load = r.load()
		result.Effects.OtherWatch = &stated
	}
	o.stated, result.Receives = watch, true
	result.Stopped = o.dropLeft()
	if r.handsOn {
		result.Effects.Carry = append(result.Effects.Carry, o.carried()...)
	}
}

// addTo adds the position to a statement, if the run could be woken for it.
func (p *position) addTo(watch *protocol.OtherWatch) {
	if p.seen.IsZero() || p.isLeft() || p.isRefused() || p.isClosed() {
		return
	}
	stream := protocol.OtherStream{Seen: p.seen, Idle: true}
	allTopics := false
	for _, r := range p.readers {
		if r.err == nil && r.isAwaited() {
			stream.Idle, allTopics = false, allTopics || r.stated.Topics == nil
			stream.Topics = append(stream.Topics, r.stated.Topics...)
			watch.Pace = r.quicken(watch.Pace)
		}
	}
	if allTopics {
		stream.Topics = nil
	}
	watch.Streams = append(watch.Streams, stream)
}

// dropLeft forgets the positions that have no reader, and returns the streams that the run no longer reads.
func (o *others) dropLeft() (stopped []streambed.StreamID) {
	for _, p := range o.positions {
		stillRead := slices.ContainsFunc(o.positions, func(open *position) bool { return !open.isLeft() && open.seen.Stream == p.seen.Stream })
		if !stillRead && !p.seen.IsZero() {
			stopped = append(stopped, p.seen.Stream)
		}
	}
	o.positions = slices.DeleteFunc(o.positions, (*position).isLeft)
	return stopped
}

func (o *others) carried() (all []protocol.Carried) {
	inOrder := func(a, b streamTopic) int {
		return cmp.Or(bytes.Compare(a.stream[:], b.stream[:]), cmp.Compare(a.topic, b.topic))
	}
	for _, key := range slices.SortedFunc(maps.Keys(o.resumed), inOrder) {
		if at := o.resumed[key].resumeAt(); at.Stream == key.stream {
			all = append(all, protocol.Carried{Topic: key.topic, At: at, Other: true})
		}
	}
	return all
}
