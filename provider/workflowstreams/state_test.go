package workflowstreams_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
	"github.com/streambed/streambed/provider/workflowstreams"
)

func TestImportKeepsOffsetsAndPublishers(t *testing.T) {
	for library, publishers := range map[string]string{
		"Go, Java and TypeScript": `"publisher_sequences": {"p": 4}, "publisher_last_seen": {"p": 1798761600.25}`,
		"Python":                  `"publishers": {"p": {"sequence": 4, "last_seen": "2027-01-01T00:00:00+00:00"}}`,
	} {
		t.Run(library, func(t *testing.T) {
			r := newRig(t, host)
			list := items("t:a", "u:b")
			r.start(json.RawMessage(fmt.Sprintf(`{"state": {"base_offset": 40, %s, "log": [
				{"topic": "t", "data": %q, "offset": 0}, {"topic": "u", "data": %q, "offset": 0}]}}`, publishers, list[0].Data, list[1].Data)))
			require.EqualValues(t, 42, r.offset())
			require.Equal(t, []string{"41=u:b"}, r.subscribe(41, 42))
			require.Equal(t, provider.TruncatedOffset, r.refusal(r.park(39)).Type())
			first := r.continueAsNew()
			r.publish("p", 4, "t:again")
			r.publish("p", 5, "t:c")
			all := []string{"40=t:a", "41=u:b", "42=t:c"}
			require.Equal(t, all, r.subscribe(0, 43))
			r.do(command{End: true})
			require.Equal(t, all, r.stored(r.id))
			r.replays(first, "")
		})
	}
}

func TestImportOfAnEmptyLog(t *testing.T) {
	r := newRig(t, host)
	r.start(input{&workflowstreams.State{BaseOffset: 9}})
	parked := r.park(0)
	r.publish("p", 1, "t:a")
	require.Equal(t, []string{"9=t:a"}, r.shown(r.answer(parked)))
}

// So much fits in a workflow's input only with a codec that compresses, or stores it elsewhere.
func TestImportLargerThanATask(t *testing.T) {
	const n = streambed.MaxBatchBytes>>20 + 2
	log := slices.Repeat(items("t:a"+strings.Repeat(".", 1<<20)), n)
	r := newLoneRig(t, func(ctx workflow.Context, _ input) error {
		return host(ctx, input{&workflowstreams.State{BaseOffset: 100, Log: log}})
	})
	r.start(input{})
	r.publish("p", 1, "t:signal")
	for _, err := range r.streams.Workflow(r.id).Subscribe(r.ctx, streambed.Beginning().SkipTruncated()) {
		require.NoError(t, err)
		break
	}
	p, err := Status.ProducerOn(r.ctx, r.streams.Workflow(r.id), streambed.ProducerOptions{})
	require.NoError(t, err)
	cursor, err := p.Append(r.ctx, "outside")
	require.NoError(t, err)
	require.Greater(t, cursor.Offset, int64(100+n), "it waits for the import")
	r.do(command{End: true})
	stored := r.stored(r.id)
	require.Len(t, stored, n+2)
	for i, word := range stored[:n] {
		require.Equal(t, fmt.Sprintf("%d=t:a", 100+i), word)
	}
	r.replays("")
}

func TestAnImportThatCannotKeepItsOffsetsFailsTheTask(t *testing.T) {
	state := input{&workflowstreams.State{BaseOffset: 5, Log: items("t:a")}}
	fails := func(r *rig, in input, why string) {
		r.start(in)
		_, failed := r.awaitEvent("", why)
		require.True(r.t, failed)
	}
	t.Run("the stream has records", func(t *testing.T) {
		fails(newRig(t, func(ctx workflow.Context, in input) error {
			_ = Status.Publish(ctx, "early")
			log, _ := provider.Watch(ctx)
			_ = log.Flush(ctx)
			return host(ctx, in)
		}), state, "already has records")
	})
	t.Run("the task has published", func(t *testing.T) {
		fails(newRig(t, func(ctx workflow.Context, in input) error {
			_ = Status.Publish(ctx, "early")
			return host(ctx, in)
		}), state, "before anything that publishes")
	})
	t.Run("an item is bad", func(t *testing.T) {
		fails(newRig(t, host), input{&workflowstreams.State{BaseOffset: 5, Log: items("t:a", "bad\ntopic:b")}}, "item at offset 6")
	})
}

func TestAResetOfTheImportingRunGoesOn(t *testing.T) {
	r := newRig(t, host)
	run := r.start(input{&workflowstreams.State{BaseOffset: 5, Log: items("t:a")}})
	require.Equal(t, []string{"5=t:a"}, r.subscribe(0, 6))
	history, _ := r.awaitEvent("", "WORKFLOW_TASK_COMPLETED")
	_, err := r.client.ResetWorkflowExecution(r.ctx, &workflowservice.ResetWorkflowExecutionRequest{
		Namespace: temporalServer.Namespace, WorkflowExecution: &commonpb.WorkflowExecution{WorkflowId: r.id, RunId: run.GetRunID()},
		WorkflowTaskFinishEventId: int64(len(history.GetEvents())), RequestId: r.id,
	})
	require.NoError(t, err)
	require.Equal(t, []string{"6=t:a"}, r.subscribe(6, 7))
}
