package reply

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/web/chat"
)

// workflow is the producer of a workflow's own records.
const workflow = ""

// A tape gives a fold records with their offsets, and keeps those that stand.
type tape struct {
	*Fold
	t        *testing.T
	end      int64
	standing []streambed.Record
}

func newTape(t *testing.T) *tape {
	p := &tape{Fold: NewFold("t"), t: t}
	p.write(workflow, chat.Part{Turn: &chat.Turn{ID: "t"}})
	return p
}

func (p *tape) append(producer string, entry streambed.Entry) {
	r := streambed.Record{Entry: entry, Offset: p.end, Producer: producer}
	p.end, p.standing = p.end+1, append(p.standing, r)
	require.NoError(p.t, p.Apply(&r))
}

func (p *tape) write(producer string, values ...any) {
	for _, value := range values {
		body, err := json.Marshal(value)
		require.NoError(p.t, err)
		p.append(producer, streambed.Entry{Body: body})
	}
}

func (p *tape) finish(producer string) { p.append(producer, streambed.Entry{Kind: streambed.Finish}) }

func (p *tape) notice(kind streambed.Kind, producer string, from int64, outcome streambed.Outcome) {
	require.NoError(p.t, p.Apply(&streambed.Record{Entry: streambed.Entry{Kind: kind, Body: []byte(outcome)}, Producer: producer, From: from, Offset: p.end}))
}

func (p *tape) abort(producer string, outcome streambed.Outcome) {
	p.notice(streambed.Aborted, producer, 0, outcome)
}

func (p *tape) supersede(producer string, from int64) {
	p.notice(streambed.Superseded, producer, from, "")
	p.standing = slices.DeleteFunc(p.standing, func(r streambed.Record) bool { return r.Producer == producer && r.Offset >= from })
}

// A screen is an encoder that shows each piece as a line.
type screen struct {
	ids      []string
	lines    map[string]string
	restarts int
}

func (s *screen) Add(piece Piece) {
	if _, ok := s.lines[piece.ID]; !ok {
		s.ids = append(s.ids, piece.ID)
	}
	switch value := piece.Value.(type) {
	case Text:
		s.lines[piece.ID] += value.Delta + map[bool]string{true: "."}[value.Ends]
	case Event:
		s.lines[piece.ID] += value.Get("delta")
	case *chat.Data:
		s.lines[piece.ID] += value.Name
	default:
		s.lines[piece.ID] += "turn"
	}
}

func (s *screen) Restart(standing []Piece) {
	*s = screen{lines: map[string]string{}, restarts: s.restarts + 1}
	for _, piece := range standing {
		s.Add(piece)
	}
}

func (s *screen) End(Ending) {}

func (s *screen) after(f *Fold) (lines []string) {
	if s.lines == nil {
		s.lines = map[string]string{}
	}
	f.Update(s)
	for _, id := range s.ids {
		lines = append(lines, s.lines[id])
	}
	return lines
}

func TestTextsOfParallelActivitiesStayApart(t *testing.T) {
	p := newTape(t)
	p.write(workflow, "w1")
	p.write("a", "a1")
	p.write("b", "b1")
	p.write(workflow, "w2")
	p.write("a", "a2", chat.Part{Reasoning: "why", Text: "a3"})
	p.write("b", "", nil, "b2")
	p.finish("b")
	require.Equal(t, []string{"turn", "w1.", "a1a2.", "b1b2.", "w2.", "why.", "a3"}, new(screen).after(p.Fold))
}

func TestOnlyWhatWasShownCausesARestart(t *testing.T) {
	p, s := newTape(t), new(screen)
	p.write("a", "kept", " lost")
	p.finish("a")
	require.Equal(t, []string{"turn", "kept lost."}, s.after(p.Fold))

	p.supersede("other topic's", 0)
	p.write("b", "never shown")
	p.supersede("b", 0)
	s.after(p.Fold)
	require.Zero(t, s.restarts)

	p.supersede("a", 2)
	p.write("a", " from a checkpoint")
	require.Equal(t, []string{"turn", "kept from a checkpoint"}, s.after(p.Fold))
	require.Equal(t, 1, s.restarts)
}

func TestLongTextIsCutBetweenCharacters(t *testing.T) {
	p, text := newTape(t), strings.Repeat("語", maxDeltaBytes)
	p.write("a", text)
	pieces, _ := p.Changes()
	require.Len(t, pieces, 4)
	var joined string
	for _, piece := range pieces[1:] {
		delta := piece.Value.(Text).Delta
		require.True(t, utf8.ValidString(delta))
		joined += delta
	}
	require.True(t, text == joined)
}

func TestEndings(t *testing.T) {
	completed, stopped, failed := &Ending{Outcome: streambed.Completed}, &Ending{streambed.Canceled, stoppedText}, &Ending{streambed.Failed, failedText}
	state := func(p *tape, outcome streambed.Outcome) {
		p.write(workflow, chat.Part{Outcome: outcome})
		p.finish(workflow)
	}
	for name, c := range map[string]struct {
		then func(*tape)
		want *Ending
	}{
		"an activity's Finish":           {func(p *tape) { p.finish("a") }, nil},
		"an activity's failure":          {func(p *tape) { p.abort("a", streambed.Failed) }, nil},
		"the workflow's Finish":          {func(p *tape) { p.finish(workflow) }, completed},
		"Finish after a cancellation":    {func(p *tape) { p.abort("a", streambed.Canceled); p.finish(workflow) }, stopped},
		"Finish after a timeout":         {func(p *tape) { p.abort("a", streambed.TimedOut); p.finish(workflow) }, failed},
		"Finish after a fallback":        {func(p *tape) { p.abort("a", streambed.Failed); p.write("b", "x"); p.finish(workflow) }, completed},
		"Finish after another's failure": {func(p *tape) { p.abort("other topic's", streambed.Failed); p.finish(workflow) }, completed},
		"the workflow's word wins":       {func(p *tape) { p.abort("a", streambed.Failed); state(p, streambed.Completed) }, completed},
		"a stop":                         {func(p *tape) { state(p, streambed.Canceled) }, stopped},
		"an activity states no outcome":  {func(p *tape) { p.write("a", chat.Part{Outcome: streambed.Failed}); p.finish(workflow) }, completed},
		"an error of the writer's":       {func(p *tape) { p.write("a", chat.Part{Error: "No credit."}); state(p, streambed.Completed) }, &Ending{streambed.Failed, "No credit."}},
		"an error that is taken back":    {func(p *tape) { p.write("a", chat.Part{Error: "x"}); p.supersede("a", 0); p.finish(workflow) }, completed},
		"a reset takes back the Finish":  {func(p *tape) { state(p, streambed.Failed); p.supersede(workflow, 2) }, nil},
		"and the reply ends again":       {func(p *tape) { state(p, streambed.Failed); p.supersede(workflow, 2); p.finish(workflow) }, completed},
		"the workflow is retried":        {func(p *tape) { p.supersede(workflow, 0) }, failed},
		"the workflow is cancelled":      {func(p *tape) { p.closed = streambed.Canceled }, stopped},
		"the workflow completes":         {func(p *tape) { p.closed = streambed.Completed }, failed},
		"records are lost":               {func(p *tape) { p.notice(streambed.Gap, "", p.end, "") }, failed},
	} {
		p := newTape(t)
		p.write("a", "text")
		c.then(p)
		require.Equal(t, c.want != nil, p.Ended(), name)
		if c.want != nil {
			require.Equal(t, *c.want, p.Ending(), name)
		}
	}
}

func TestASubAgentCanOwnAReply(t *testing.T) {
	for want, end := range map[Ending]func(*tape){
		{Outcome: streambed.Completed}:    func(p *tape) { p.finish("child") },
		{streambed.Failed, failedText}:    func(p *tape) { p.abort("child", streambed.Terminated) },
		{streambed.Canceled, stoppedText}: func(p *tape) { p.write("child", chat.Part{Outcome: streambed.Canceled}); p.finish("child") },
	} {
		p := &tape{Fold: NewFold("t"), t: t}
		p.write("child", chat.Part{Turn: &chat.Turn{ID: "t"}})
		p.finish(workflow)
		require.False(t, p.Ended())
		end(p)
		require.True(t, p.Ended())
		require.Equal(t, want, p.Ending())
	}
}

// A live reader, whenever it was updated, has what a reader gets who is given only the records that stand.
func TestLiveAndLateReadersAgree(t *testing.T) {
	for seed := range uint64(300) {
		random, p, live := rand.New(rand.NewPCG(seed, 0)), newTape(t), new(screen)
		for range 80 {
			producer, word := fmt.Sprint("p", random.IntN(3)), fmt.Sprint(" ", p.end)
			switch random.IntN(12) {
			case 0:
				p.supersede(producer, random.Int64N(p.end+1))
			case 1:
				p.finish(producer)
			case 2:
				p.write(producer, chat.Part{Data: &chat.Data{Name: word}})
			case 3:
				p.write(producer, chat.Part{Reasoning: word, Text: word})
			case 4, 5:
				p.write(producer, Event{"type": "text-delta", "id": producer, "delta": word})
			case 6, 7:
				live.after(p.Fold)
			default:
				p.write(producer, word)
			}
		}
		fold, late := NewFold("t"), new(screen)
		for i := range p.standing {
			require.NoError(t, fold.Apply(&p.standing[i]))
		}
		lines := late.after(fold)
		require.Equal(t, lines, live.after(p.Fold), "seed %d", seed)
		require.Equal(t, late.ids, live.ids, "seed %d", seed)

		var want, got []string
		for _, r := range p.standing[1:] {
			want = append(want, strings.FieldsFunc(strings.ReplaceAll(string(r.Body), `"p`+r.Producer[1:], ""), isNoDigit)...)
		}
		got = strings.FieldsFunc(strings.Join(lines, " "), isNoDigit)
		require.ElementsMatch(t, want, got, "seed %d", seed)
	}
}

func isNoDigit(r rune) bool { return r < '0' || r > '9' }

func TestRetriesLeaveNothingBehind(t *testing.T) {
	p, s := newTape(t), new(screen)
	for range 1000 {
		p.write("a", "a", chat.Part{Reasoning: "b"})
		s.after(p.Fold)
		p.supersede("a", 0)
	}
	require.Equal(t, []string{"turn"}, s.after(p.Fold))
	require.Len(t, p.blocks, 1)
}
