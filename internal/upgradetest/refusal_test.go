package upgradetest

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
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

// The old worker's store is a copy from before the upgrade, so it has the very id that the stamps name.
func TestFirstReleaseStopsAtANewStamp(t *testing.T) {
	t.Parallel()
	for name, starter := range map[string]release{"in every task": current, "after its own": first} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			dir, copied := newDirectory(t), newDirectory(t)
			first.worker(t, dir).stop(t)
			copyStore := func() { require.NoError(t, os.CopyFS(copied.location, os.DirFS(dir.location))) }
			if starter == current {
				copyStore()
			}
			w := starter.worker(t, dir)
			c := publish.start(t, dial(t), idle)
			awaitRound(t, w, opening, c)
			w.stop(t)
			if starter == first {
				copyStore()
			}
			w = current.worker(t, dir)
			play(t, w, roundA, c)
			w.stop(t)

			old := first.worker(t, copied)
			give(t, old, roundB, c)
			c.awaitFailure(t, "ErrWrongStore")
			old.stop(t)
			copied.verify(t, first)
			finish(t, dir, []*chain{c})
		})
	}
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
	give(t, old, roundB, publisher)
	publisher.awaitFailure(t, cause)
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
