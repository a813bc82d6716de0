package upgradetest

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	historypb "go.temporal.io/api/history/v1"
)

func TestFirstReleaseRefusesANewDirectory(t *testing.T) {
	t.Parallel()
	dir := newDirectory(t)
	old := first.worker(t, dir)
	chains := begin(t, old)
	old.stop(t)
	current.worker(t, dir).stop(t)

	before := filesIn(t, dir.location)
	_, err := first.tryWorker(t, dir)
	require.ErrorContains(t, err, "the directory has format 2 and this release reads 1; upgrade streambed")
	require.Equal(t, before, filesIn(t, dir.location))
	finish(t, dir, chains)
}

func TestFirstReleaseStopsAtANewServer(t *testing.T) {
	t.Parallel()
	dir := newDirectory(t)
	server, shared := first.serve(t, dir, "127.0.0.1:0")
	old := first.worker(t, shared)
	chains := begin(t, old)
	server.kill()
	current.serve(t, dir, shared.location)

	_, err := first.tryWorker(t, shared)
	require.ErrorContains(t, err, "upgrade the client")
	checkStopped(t, old, chains, "upgrade the client")
	finish(t, shared, chains)
}

func TestFirstReleaseStopsAtANewStamp(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		// starter runs the first task.
		starter release
		// restored gives the old worker a copy from before the upgrade, which has the very id that the stamps name.
		restored bool
	}{
		"in every task on another store":    {current, false},
		"in every task on a restored store": {current, true},
		"after its own on another store":    {first, false},
		"after its own on a restored store": {first, true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir, own := newDirectory(t), newDirectory(t)
			w := first.worker(t, dir)
			var publisher *chain
			if c.starter == first {
				publisher = publish.start(t, dial(t), idle)
				awaitRound(t, w, opening, publisher)
			}
			w.stop(t)
			if c.restored {
				require.NoError(t, os.CopyFS(own.location, os.DirFS(dir.location)))
			}
			w = current.worker(t, dir)
			if c.starter == current {
				publisher = publish.start(t, dial(t), idle)
			}
			awaitRound(t, w, opening, publisher)
			play(t, w, roundA, publisher)
			w.stop(t)

			old := first.worker(t, own)
			publisher.requireRefused(t, old, "ErrWrongStore|upgrade streambed")
			old.stop(t)
			own.verify(t, first)
			finish(t, dir, []*chain{publisher})
		})
	}
}

// requireRefused signals "b" to a chain. The task that follows must fail, with a message that matches cause.
func (c *chain) requireRefused(t *testing.T, old *worker, cause string) {
	t.Helper()
	before := len(c.events(t))
	give(t, old, roundB, c)
	var end *historypb.HistoryEvent
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		since := c.events(t)[before:]
		at := slices.IndexFunc(since, func(e *historypb.HistoryEvent) bool {
			return e.GetWorkflowTaskCompletedEventAttributes() != nil || e.GetWorkflowTaskFailedEventAttributes() != nil
		})
		require.NotEqual(t, -1, at)
		end = since[at]
	}, patience, 100*time.Millisecond)
	require.Empty(t, end.GetWorkflowTaskCompletedEventAttributes().GetIdentity(), "the old worker completed the task")
	require.Regexp(t, cause, end.GetWorkflowTaskFailedEventAttributes().GetFailure().GetMessage())
}

// begin starts a chain that publishes and one that reads, and gives them "a".
func begin(t *testing.T, w *worker) []*chain {
	c := dial(t)
	chains := []*chain{publish.start(t, c, idle), next.start(t, c, idle)}
	awaitRound(t, w, opening, chains...)
	play(t, w, roundA, chains...)
	return chains
}

// checkStopped checks that a worker which is still running can neither append nor commit a task, and says why. It then kills it.
func checkStopped(t *testing.T, old *worker, chains []*chain, cause string) {
	t.Helper()
	publisher, reader := chains[0], chains[1]
	require.ErrorContains(t, old.do("append", reader.id, "refused", nil), cause)
	publisher.requireRefused(t, old, cause)
	old.kill()
}

// finish has a new worker take the chains from "a" to their ends.
func finish(t *testing.T, s store, chains []*chain) {
	w := current.worker(t, s)
	for _, c := range chains {
		// A chain whose task has failed has been given "b".
		if len(c.failures(t)) == 0 {
			give(t, w, roundB, c)
		}
	}
	awaitRound(t, w, roundB, chains...)
	play(t, w, roundC, chains...)
	for _, c := range chains {
		c.checkFinished(t, w)
	}
	w.stop(t)
	s.verify(t, current)
}

func filesIn(t *testing.T, dir string) map[string]string {
	files := map[string]string{}
	require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(path)
		files[path] = string(data)
		return err
	}))
	return files
}
