package fuzz

import (
	"slices"
	"testing"

	"github.com/anishathalye/porcupine"
	"github.com/stretchr/testify/require"
)

// A linearCall appends Bodies, or else truncates up to Offset, or else reads from there.
type linearCall struct {
	Bodies   []string
	Truncate bool
	Offset   int64
}

// A linearResult has an append's End, a read's page, or a refusal with the bound that it names.
type linearResult struct {
	Base, End int64
	Bodies    []string
	Refusal   string
}

type linearState struct {
	base   int64
	bodies []string
}

const linearPage = 5

func (s linearState) step(call linearCall) (linearState, linearResult) {
	end := int64(len(s.bodies))
	switch {
	case call.Bodies != nil:
		if at := slices.Index(s.bodies, call.Bodies[0]); at >= 0 {
			return s, linearResult{End: int64(at + len(call.Bodies))}
		}
		s.bodies = slices.Concat(s.bodies, call.Bodies)
		return s, linearResult{End: int64(len(s.bodies))}
	case call.Offset > end:
		return s, linearResult{Refusal: "beyond", End: end}
	case call.Truncate:
		s.base = max(s.base, call.Offset)
		return s, linearResult{}
	case call.Offset < s.base:
		return s, linearResult{Refusal: "truncated", Base: s.base}
	}
	return s, linearResult{Base: s.base, End: end, Bodies: s.bodies[call.Offset:min(call.Offset+linearPage, end)]}
}

var linearModel = porcupine.Model{
	Init: func() any { return linearState{} },
	Step: func(state, input, output any) (bool, any) {
		before, call, got := state.(linearState), input.(linearCall), output.(linearResult)
		after, want := before.step(call)
		// A page may stop short, and the repeat of a truncated record may get an earlier cursor.
		want.Bodies = want.Bodies[:min(len(want.Bodies), max(len(got.Bodies), 1))]
		if call.Bodies != nil && want.End <= before.base {
			want.End = min(want.End, got.End)
		}
		return got.Base == want.Base && got.End == want.End && got.Refusal == want.Refusal && slices.Equal(got.Bodies, want.Bodies), after
	},
	Equal: func(a, b any) bool {
		x, y := a.(linearState), b.(linearState)
		return x.base == y.base && slices.Equal(x.bodies, y.bodies)
	},
}

func TestLinearizabilityRejectsWrongHistories(t *testing.T) {
	ab, truncate := linearCall{Bodies: []string{"a", "b"}}, linearCall{Truncate: true, Offset: 1}
	history := func(call linearCall, result linearResult, began int64) []porcupine.Operation {
		return []porcupine.Operation{
			{Input: ab, Call: 1, Output: linearResult{End: 2}, Return: 10},
			{Input: truncate, Call: 20, Output: linearResult{}, Return: 30},
			{Input: call, Call: began, Output: result, Return: began + 1},
		}
	}
	whole := linearResult{End: 2, Bodies: ab.Bodies}
	for _, right := range [][]porcupine.Operation{history(linearCall{}, linearResult{}, 5), history(linearCall{}, whole, 5), history(linearCall{}, whole, 25)} {
		require.True(t, porcupine.CheckOperations(linearModel, right))
	}
	for name, wrong := range map[string][]porcupine.Operation{
		"a stale read":          history(linearCall{}, linearResult{}, 15),
		"half an append":        history(linearCall{}, linearResult{End: 1, Bodies: []string{"a"}}, 5),
		"records out of order":  history(linearCall{}, linearResult{End: 2, Bodies: []string{"b", "a"}}, 15),
		"an empty page":         history(linearCall{}, linearResult{End: 2}, 15),
		"a truncated record":    history(linearCall{}, whole, 35),
		"an early truncation":   history(linearCall{}, linearResult{Refusal: "truncated", Base: 1}, 15),
		"a repeat that is kept": history(ab, linearResult{End: 4}, 15),
	} {
		require.False(t, porcupine.CheckOperations(linearModel, wrong), name)
	}
}
