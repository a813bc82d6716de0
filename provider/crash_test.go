package provider_test

import (
	"context"
	"crypto/rand"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	enumspb "go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

func die() {
	self, _ := os.FindProcess(os.Getpid())
	_ = self.Kill()
	select {}
}

// crashing kills its process at one point in the commit of the task that publishes a value.
type crashing struct {
	protocol.Store
	point, value string
	doomed       atomic.Value
}

func (c *crashing) Stage(ctx context.Context, id streambed.StreamID, task streambed.Task, effects protocol.Effects) error {
	doomed := slices.ContainsFunc(effects.Entries, func(e streambed.Entry) bool { return strings.Contains(string(e.Body), c.value) })
	if doomed && c.point == "before the stage" {
		die()
	}
	err := c.Store.Stage(ctx, id, task, effects)
	if doomed && c.point == "after the stage" {
		die()
	} else if doomed {
		c.doomed.Store(task.ID)
	}
	return err
}

func (c *crashing) Promote(ctx context.Context, id streambed.StreamID, task streambed.Task) (protocol.Receipt, error) {
	if c.doomed.Load() == task.ID {
		die()
	}
	return c.Store.Promote(ctx, id, task)
}

func (c *crashing) AwaitRun(ctx context.Context, req protocol.RunRequest) (protocol.RunStatus, error) {
	status, err := c.Store.AwaitRun(ctx, req)
	if status.Behind && c.point == "before the wake" {
		die()
	}
	return status, err
}

// threeTasks signs what it publishes, so that the test can tell which process's task counted.
func threeTasks(process string) func(workflow.Context) error {
	return func(ctx workflow.Context) error {
		for _, task := range []string{"first", "middle", "last"} {
			must(tokens.Publish(ctx, task+" by "+process))
			must(decisions.Publish(ctx, task+" by "+process))
			if task != "last" {
				nextTask(ctx)
			}
		}
		return nil
	}
}

// crash runs the test's child until it kills itself, and returns what it leaves.
func crash(t *testing.T, test, point, value string) (dir, queue string) {
	dir, queue = t.TempDir(), rand.Text()
	out, err := child(t, test, dir, queue, point, value).CombinedOutput()
	require.ErrorContains(t, err, "killed", "%s", out)
	return dir, queue
}

func crashingRig(t *testing.T, args []string) *rig {
	return newRig(t, inDir(args[0]), onQueue(args[1]), withStore(func(s protocol.Store) protocol.Store {
		return &crashing{Store: s, point: args[2], value: args[3]}
	}))
}

// stored describes the workflow's stream without the provider, which would settle it on the way.
func (r *rig) stored() streambed.Info {
	infos, err := r.store.List(r.ctx, streambed.ListRequest{})
	require.NoError(r.t, err)
	require.Len(r.t, infos, 1)
	return infos[0]
}

func TestCrashAroundCommit(t *testing.T) {
	t.Parallel()
	if args := role(); len(args) > 0 {
		r := crashingRig(t, args).serve(threeTasks("victim"))
		require.NoError(t, r.startWith(client.StartWorkflowOptions{WorkflowTaskTimeout: 5 * time.Second}).Get(r.ctx, nil))
		return
	}
	for _, test := range []struct{ point, task, authors string }{
		{"before the stage", "middle", "victim heir heir"},
		{"after the stage", "middle", "victim heir heir"},
		{"before the promotion", "middle", "victim victim heir"},
		{"before the stage", "last", "victim victim heir"},
		{"after the stage", "last", "victim victim heir"},
		{"before the promotion", "last", "victim victim victim"},
	} {
		t.Run(test.task+" task "+test.point, func(t *testing.T) {
			t.Parallel()
			dir, queue := crash(t, "TestCrashAroundCommit", test.point, test.task)
			r := newRig(t, inDir(dir), onQueue(queue))

			// Starting is enough: with no worker and no reader, the stage is settled.
			r.eventually(func() bool { return len(r.stored().Stages) == 0 }, "the stage is settled")
			require.EqualValues(t, 2*strings.Count(test.authors, "victim"), r.stored().End)
			if test.authors == "victim victim victim" {
				require.Equal(t, streambed.Completed, r.stored().Closed)
			}

			r.serve(threeTasks("heir"))
			require.NoError(t, r.client.GetWorkflow(r.ctx, queue, "").Get(r.ctx, nil))
			var want []string
			for i, author := range strings.Fields(test.authors) {
				value := []string{"first", "middle", "last"}[i] + " by " + author
				want = append(want, value, value)
			}
			require.Equal(t, want, r.all(streambed.Beginning()))
		})
	}
}

func TestCrashWithWakeOwed(t *testing.T) {
	t.Parallel()
	wf := func(ctx workflow.Context) (string, error) {
		record, err := tokens.Reader(ctx).Next(ctx)
		return record.Value, err
	}
	if args := role(); len(args) > 0 {
		r := crashingRig(t, args).serve(wf)
		run := r.start()
		r.awaitReader()
		r.append("owed")
		require.NoError(t, run.Get(r.ctx, nil))
		return
	}
	dir, queue := crash(t, t.Name(), "before the wake", "nothing")
	r := newRig(t, inDir(dir), onQueue(queue)).serve(wf)
	require.Equal(t, "owed", result[string](r, r.client.GetWorkflow(r.ctx, queue, "")))
	require.Equal(t, 2, r.count(enumspb.EVENT_TYPE_WORKFLOW_TASK_COMPLETED))
}

// A stage from a retry that the server has not written down shares its event ids with the next retry.
func TestCrashInRetriedTask(t *testing.T) {
	t.Parallel()
	if args := role(); len(args) > 0 {
		var attempts atomic.Int32
		r := crashingRig(t, args).serve(func(ctx workflow.Context) error {
			if attempts.Add(1) == 1 {
				panic("first attempt")
			}
			return tokens.Publish(ctx, "victim")
		})
		require.NoError(t, r.startWith(client.StartWorkflowOptions{WorkflowTaskTimeout: 2 * time.Minute}).Get(r.ctx, nil))
		return
	}
	dir, queue := crash(t, t.Name(), "after the stage", "victim")
	// The task's timeout is longer than the test's, so only the fence can move this on.
	r := newRig(t, inDir(dir), onQueue(queue)).serve(func(ctx workflow.Context) error { return tokens.Publish(ctx, "heir") })
	require.Equal(t, []string{"heir"}, r.all(streambed.Beginning()))
}
