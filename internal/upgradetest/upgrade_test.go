package upgradetest

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	historypb "go.temporal.io/api/history/v1"
)

// Where a chain stands when the old worker ends. An idle one is given "b" by the new worker.
const (
	idle           = "idle"
	owed           = "owed"
	unacknowledged = "unacknowledged"
	unsent         = "unsent"
	accepted       = "accepted"
)

var everyFault = []string{idle, owed, unacknowledged, unsent, accepted}

func TestUpgradeFromFirstRelease(t *testing.T) {
	t.Parallel()
	t.Run("stopped on a directory", func(t *testing.T) {
		t.Parallel()
		dir := newDirectory(t)
		old := first.worker(t, dir)
		chains := runToUpgrade(t, old, idle, owed)
		old.stop(t)
		takeOver(t, dir, chains)
	})
	t.Run("killed on a directory", func(t *testing.T) {
		t.Parallel()
		dir := newDirectory(t)
		old := first.worker(t, dir)
		chains := runToUpgrade(t, old, everyFault...)
		old.kill()
		takeOver(t, dir, chains)
	})
	t.Run("killed on a shared store", func(t *testing.T) {
		t.Parallel()
		dir := newDirectory(t)
		server, shared := first.serve(t, dir, "127.0.0.1:0")
		old := first.worker(t, shared)
		chains := runToUpgrade(t, old, everyFault...)
		old.kill()
		server.kill()
		_, shared = current.serve(t, dir, "127.0.0.1:0")
		takeOver(t, shared, chains)
	})
}

// runToUpgrade has the old worker run every scenario up to each of the faults.
func runToUpgrade(t *testing.T, old *worker, faults ...string) (chains []*chain) {
	c := dial(t)
	for _, fault := range faults {
		for _, s := range scenarios {
			// The provider sends nothing to a workflow that only publishes.
			if s != publish || fault != owed {
				chains = append(chains, s.start(t, c, fault))
			}
		}
	}
	awaitRound(t, old, opening, chains...)
	play(t, old, roundA, chains...)
	for _, c := range chains {
		if c.workflow == "FromEnd" {
			require.False(t, slices.ContainsFunc(c.events(t), isSignal), "%s is meant to have had no wake", c.id)
		}
	}

	held := slices.DeleteFunc(slices.Clone(chains), isIdle)
	for _, c := range held {
		require.NoError(t, old.do("arm", c.id, c.fault, nil))
	}
	give(t, old, roundB, held...)
	awaitStatus(t, old, held, "the faults", func(c *chain, now status) bool {
		end := len(c.recordsTo(roundA))
		if c.verb == "append" || c.verb == "produce" {
			end++
		}
		isStaged := c.fault == unsent || c.fault == accepted
		return now.Tripped && now.End == end && (now.Stages == 1) == isStaged
	})
	return chains
}

func isSignal(e *historypb.HistoryEvent) bool {
	return e.GetWorkflowExecutionSignaledEventAttributes() != nil
}

func isIdle(c *chain) bool { return c.fault == idle }

// takeOver has a new worker finish the chains. Those that the old one had given "b" must get to it unprompted.
func takeOver(t *testing.T, s store, chains []*chain) {
	w := current.worker(t, s)
	for _, c := range chains {
		if isIdle(c) {
			give(t, w, roundB, c)
		}
	}
	awaitRound(t, w, roundB, chains...)
	play(t, w, roundC, chains...)
	for _, c := range chains {
		c.checkFinished(t, w)
		// A task that was retried could hide a replay that failed. Only the lost completion is meant to fail.
		for _, failure := range c.failures(t) {
			assert.Contains(t, failure, "the worker stopped before the server took", c.id)
		}
	}
	w.stop(t)
	s.verify(t, current)
}
