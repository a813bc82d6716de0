package upgradetest

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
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
		restored  bool
		scenarios []scenario
	}{
		"in every task on another store":    {current, false, []scenario{publish, next}},
		"in every task on a restored store": {current, true, []scenario{publish, next}},
		"after its own on another store":    {first, false, []scenario{publish, next}},
		"after its own on a restored store": {first, true, []scenario{publish, next}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir, own := newDirectory(t), newDirectory(t)
			var chains []*chain
			w := first.worker(t, dir)
			if c.starter == first {
				chains = open(t, w, c.scenarios...)
			}
			w.stop(t)
			if c.restored {
				require.NoError(t, os.CopyFS(own.location, os.DirFS(dir.location)))
			}
			w = current.worker(t, dir)
			if c.starter == current {
				chains = open(t, w, c.scenarios...)
			}
			play(t, w, roundA, chains...)
			w.stop(t)

			old := first.worker(t, own)
			for _, c := range chains {
				c.requireRefused(t, old, 0, "ErrWrongStore|upgrade streambed")
			}
			old.stop(t)
			own.verify(t, first)
			finish(t, dir, chains)
		})
	}
}

// requireRefused signals "b" to a chain. The first task that the worker ends, after so many events, must fail and match cause.
func (c *chain) requireRefused(t *testing.T, old *worker, after int, cause string) {
	t.Helper()
	require.NoError(t, old.do("signal", c.id, "b", nil))
	var end *historypb.HistoryEvent
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		since := c.events(t)[after:]
		at := slices.IndexFunc(since, func(e *historypb.HistoryEvent) bool {
			identity := cmp.Or(e.GetWorkflowTaskCompletedEventAttributes().GetIdentity(), e.GetWorkflowTaskFailedEventAttributes().GetIdentity())
			return strings.HasPrefix(identity, fmt.Sprint(old.Process.Pid, "@"))
		})
		require.NotEqual(t, -1, at)
		end = since[at]
	}, patience, 100*time.Millisecond)
	require.Empty(t, end.GetWorkflowTaskCompletedEventAttributes().GetIdentity(), "the old worker completed a task of %s", c.id)
	require.Regexp(t, cause, end.GetWorkflowTaskFailedEventAttributes().GetFailure().GetMessage())
}

// open starts a chain of each scenario, and waits for its first task.
func open(t *testing.T, w *worker, scenarios ...scenario) (chains []*chain) {
	c := dial(t)
	for _, s := range scenarios {
		chains = append(chains, s.start(t, c, idle))
	}
	awaitRound(t, w, opening, chains...)
	return chains
}

// begin starts a chain that publishes and one that reads, and gives them "a".
func begin(t *testing.T, w *worker) []*chain {
	chains := open(t, w, publish, next)
	play(t, w, roundA, chains...)
	return chains
}

// checkStopped checks that a worker which is still running can neither append nor commit a task, and says why. It then kills it.
func checkStopped(t *testing.T, old *worker, chains []*chain, cause string) {
	t.Helper()
	publisher, reader := chains[0], chains[1]
	require.ErrorContains(t, old.do("append", reader.id, "refused", nil), cause)
	publisher.requireRefused(t, old, len(publisher.events(t)), cause)
	old.kill()
}

// finish has a new worker take the chains from "a" to their ends.
func finish(t *testing.T, s store, chains []*chain) {
	w := current.worker(t, s)
	for _, c := range chains {
		// A publisher whose task was refused already has "b".
		if c.scenario != publish || len(c.failures(t)) == 0 {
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
