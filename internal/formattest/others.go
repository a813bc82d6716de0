package formattest

import (
	"time"

	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/subagent"
	"github.com/streambed/streambed/protocol"
)

var (
	agent = workflow("agent")
	// helper is the own stream of agent's sub-agent, whose run is "h".
	helper = streambed.Name{Owner: streambed.OwnerWorkflow, Namespace: "default", ID: "helper", Run: "h"}
)

func helperTask(started int64) streambed.Task {
	t := task("h", started)
	t.Workflow = helper.ID
	return t
}

// fillAgent leaves a sub-agent that reads the stream which it shares, with a task staged in both. The shared one is closing,
// and a later stream of its id has been deleted.
func (s sample) fillAgent() {
	shared, home := s.create(agent, streambed.CreateOptions{}), s.create(helper, streambed.CreateOptions{})
	reused := agent
	reused.Run = "b"
	s.ok(nil, s.Delete(s.ctx, s.create(reused, streambed.CreateOptions{})))
	producer := subagent.Producer("h", helper.ID)
	s.ok(nil, s.AddWork(s.ctx, home, protocol.Work{Producer: producer, Workflow: helper.ID, Run: "h", Target: shared, Tasks: true}))
	s.ok(nil, s.AddWork(s.ctx, home, protocol.Work{Producer: "h/reads", Workflow: helper.ID, Run: "h", Target: shared, Reads: true}))
	s.commit(shared, helperTask(3), protocol.Effects{Entries: []streambed.Entry{entry("rows", "a"), entry("rows", "b")}})
	view, err := s.Look(s.ctx, protocol.LookRequest{Stream: shared, Home: home, Run: "h", Readers: []protocol.RunReader{{Start: streambed.At(1)}}})
	s.ok(nil, err)
	watch := &protocol.OtherWatch{Streams: []protocol.OtherStream{{Seen: view.At, Topics: []string{"rows"}, Idle: true}}, Lineage: "h", Pace: time.Second, Load: 9}
	s.commit(home, task("h", 7), protocol.Effects{OtherWatch: watch})
	s.ok(nil, s.Stage(s.ctx, home, task("h", 11), protocol.Effects{
		OtherWatch: watch, Carry: []protocol.Carried{{Topic: "rows", At: view.At, Other: true}},
		Verdicts: []protocol.Verdict{{Producer: "h/reads", Target: shared, Reader: "h"}, {Producer: producer, Target: shared, Keep: 1}},
	}))
	s.ok(nil, s.Stage(s.ctx, shared, helperTask(11), protocol.Effects{Entries: []streambed.Entry{entry("rows", "c")}, Since: 4}))
	require.ErrorIs(s.t, s.Reconcile(s.ctx, shared, s.lookup(agent).Generation, streambed.Terminated), protocol.ErrEarlierStage)
}

func (s sample) useAgent() {
	t, shared, home := s.t, s.lookup(agent).ID, s.lookup(helper).ID
	require.True(t, s.lookup(agent).NextDeleted)
	require.Equal(t, shared, s.status(home).Others[0].Seen.Stream)
	require.Equal(t, []streambed.Pin{{Run: "h", From: 1, To: 2, Live: true, Home: home}}, s.pins(shared))
	require.ErrorIs(t, s.Stage(s.ctx, shared, helperTask(15), protocol.Effects{}), streambed.ErrStreamClosed)
	require.Equal(t, protocol.Receipt{From: 2, To: 3}, s.promote(shared, helperTask(11)))
	s.promote(home, task("h", 11))
	carried, err := s.ListCarried(s.ctx, protocol.CarriedRequest{Stream: home, Other: shared})
	s.ok(nil, err)
	require.Equal(t, int64(2), carried[0].At.Offset)
	require.Equal(t, 1, s.lookup(helper).OpenWork)
}
