package provider_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider"
)

// decider reads tokens until "end". What it reads chooses its commands, so a replay given anything else fails.
func decider(s subject) func(workflow.Context) ([]string, error) {
	return func(ctx workflow.Context) (read []string, _ error) {
		must(workflow.SetQueryHandler(ctx, "read", func() ([]string, error) { return read, nil }))
		for {
			token := s.read(ctx)
			read = append(read, token)
			s.publish(ctx, decisions, "saw "+token)
			if token == "end" {
				return read, nil
			}
			if strings.HasSuffix(token, "?") {
				workflow.SideEffect(ctx, func(workflow.Context) any { return token })
			}
		}
	}
}

func (r *rig) query(name string) (answer []string, err error) {
	value, err := r.client.QueryWorkflow(r.ctx, r.queue, "", name)
	if err == nil {
		err = value.Get(&answer)
	}
	return answer, err
}

func (r *rig) awaitRead(n int) {
	r.t.Helper()
	r.eventually(func() bool {
		read, _ := r.query("read")
		return len(read) == n
	}, "the workflow reads what was appended")
}

func TestReplayResuppliesRecords(t *testing.T) {
	t.Parallel()
	s := theSubject()
	read := []string{"a", "b?", "c", "d?", "end"}
	stream := []string{"a", "b?", "saw a", "saw b?", "c", "saw c", "d?", "saw d?", "end", "saw end"}
	if args := role(); len(args) > 0 {
		r := newRig(t, inDir(args[1]), onQueue(args[2]))
		require.NoError(t, r.replay("", decider(s)), "the History does not replay in a new process")
		r.serve(decider(s))
		if args[0] == "carry on" {
			for i := 2; i < len(read); i++ {
				s.append(r, read[i])
				r.awaitRead(i + 1)
			}
			require.Equal(t, read, result[[]string](r, r.client.GetWorkflow(r.ctx, r.queue, "")))
		}
		answer, err := r.query("read")
		require.NoError(t, err)
		require.Equal(t, read, answer)
		require.Equal(t, stream, s.all(r), "nothing is published again")
		require.Zero(t, r.count(enumspb.EVENT_TYPE_WORKFLOW_TASK_FAILED))
		return
	}

	r := newRig(t).serve(decider(s))
	r.start()
	s.append(r, read[:2]...)
	r.awaitRead(2)
	r.close()
	mustPass(t, withoutCache(child(t, t.Name(), "carry on", r.dir, r.queue)))
	mustPass(t, child(t, t.Name(), "look back", r.dir, r.queue))

	require.NoError(t, os.RemoveAll(r.dir))
	gone := newRig(t, inDir(r.dir), onQueue(r.queue)).serve(decider(s))
	err := gone.replay("", decider(s))
	require.ErrorIs(t, err, provider.ErrWrongStore)
	require.ErrorContains(t, err, "removed or replaced")
	_, err = gone.query("read")
	require.ErrorContains(t, err, "ErrWrongStore")
	_, err = first(tokens.Subscribe(gone.ctx, gone.stream()))
	require.ErrorIs(t, err, provider.ErrWrongStore)
}

func TestReplayAgainstChangedStore(t *testing.T) {
	t.Parallel()
	wf := decider(streambedSubject{})
	// The backup is of the same store, with the same stream, taken before its last records.
	r := newRig(t)
	r.append("a")
	id := r.describe().ID
	r.close()
	backup := filepath.Join(t.TempDir(), "backup")
	require.NoError(t, os.CopyFS(backup, os.DirFS(r.dir)))
	r = newRig(t, inDir(r.dir), onQueue(r.queue)).serve(wf)
	r.append("b")
	run := r.start()
	r.awaitRead(2)
	r.stopWorkers()

	restored := newRig(t, inDir(backup), onQueue(r.queue), withWorker(worker.Options{WorkflowPanicPolicy: worker.FailWorkflow}))
	restored.describe()
	require.ErrorIs(t, restored.replay("", wf), provider.ErrReplayMismatch, "records are missing")
	restored.append("other")
	err := restored.replay("", wf)
	require.ErrorIs(t, err, provider.ErrReplayMismatch, "the offsets are there, with other records")
	require.ErrorContains(t, err, "not those that were read")

	// On a worker it fails the task, even under FailWorkflow, and the right store then carries on.
	restored.serve(wf).signal("poke")
	r.awaitFailedTask("ErrReplayMismatch")
	require.NoError(t, restored.store.Delete(r.ctx, id))
	require.ErrorIs(t, restored.replay("", wf), provider.ErrReplayMismatch, "the stream is deleted")
	restored.close()
	r.serve(wf).append("end")
	require.Equal(t, []string{"a", "b", "end"}, result[[]string](r, run))
	require.Equal(t, []string{"a", "b", "saw a", "saw b", "end", "saw end"}, r.all(streambed.Beginning()))

	require.ErrorContains(t, replay(t, r.history(""), wf, worker.WorkflowReplayerOptions{}), "ErrNoProvider")
}
