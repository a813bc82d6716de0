package fuzz

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/require"

	"github.com/streambed/streambed/engine"
)

var (
	crashCuts  = flag.Int("cuts", 600, "power cuts for TestCrashSimulation to check")
	crashSeed  = flag.Uint64("crash-seed", 1, "seed of TestCrashSimulation's choices")
	crashImage = flag.String("crash-image", "", "a disk saved by a failure, for TestCrashSimulation to check again")
)

// A crashCut is a disk after a power cut, and what was known before it.
type crashCut struct {
	disk  *vfs.MemFS
	facts crashFacts
	where string
}

// A crashCutter copies a disk, as a power cut would leave it, before some of the operations that change it.
type crashCutter struct {
	disk   *vfs.MemFS
	ledger *crashLedger
	// nudges asks for a read while the log is yet to be synced, when Pebble shows the most that is not durable.
	nudges chan chan struct{}

	mu     sync.Mutex
	random *rand.Rand
	oneIn  int
	cuts   []crashCut
}

func (c *crashCutter) fs() vfs.FS {
	return errorfs.Wrap(cloneable{c.disk}, errorfs.InjectorFunc(func(op errorfs.Op) error {
		c.mu.Lock()
		chosen := c.oneIn > 0 && op.Kind.ReadOrWrite() == errorfs.OpIsWrite && c.random.IntN(c.oneIn) == 0
		c.mu.Unlock()
		if !chosen {
			return nil
		}
		if done := make(chan struct{}); strings.HasSuffix(op.Path, ".log") {
			select {
			case c.nudges <- done:
				select {
				case <-done:
				case <-time.After(time.Millisecond): // The read may be waiting for this very sync.
				}
			default:
			}
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		// After stop the disk can take writes that the ledger will never hear of.
		if c.oneIn > 0 {
			c.cut(fmt.Sprintf("before operation %d on %s", op.Kind, op.Path))
		}
		return nil
	}))
}

// cut is called with mu held.
func (c *crashCutter) cut(where string) {
	// The facts come first, so that they are never ahead of the disk.
	facts, kept := c.ledger.facts(), []int{0, 0, 20, 50, 80, 100}[c.random.IntN(6)]
	disk := cloneInUse(c.disk, vfs.CrashCloneCfg{UnsyncedDataPercent: kept, RNG: c.random})
	c.cuts = append(c.cuts, crashCut{disk, facts, fmt.Sprintf("%s, keeping %d%% of what was unsynced", where, kept)})
}

// stop makes a last cut.
func (c *crashCutter) stop(where string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.oneIn = 0
	c.cut(where)
}

type crashSimulation struct {
	t      *testing.T
	random *rand.Rand
	// checked counts all cuts, and recoveries those made while recovering from another.
	checked, recoveries int
	// withFiles counts the cuts of a disk that has segment files.
	withFiles int
}

func (s *crashSimulation) cutter(disk *vfs.MemFS, ledger *crashLedger, oneIn int) *crashCutter {
	return &crashCutter{disk: disk, ledger: ledger, nudges: make(chan chan struct{}), random: rand.New(rand.NewPCG(s.random.Uint64(), 0)), oneIn: oneIn}
}

// live runs the load on a disk and checks the cuts made meanwhile. It returns one of them, recovered, to go on with.
func (s *crashSimulation) live(disk *vfs.MemFS, ledger *crashLedger) (*vfs.MemFS, *crashLedger) {
	c := s.cutter(disk, ledger, 6)
	store, err := engine.Open(crashDir, crashOptions(c.fs()))
	require.NoError(s.t, err)
	ctx, cancel := context.WithTimeout(s.t.Context(), time.Minute)
	defer cancel()
	err = crashLoad{ledger, store}.run(ctx, s.random.Uint64(), 12+s.random.IntN(24), c.nudges)
	require.NoError(s.t, errors.Join(err, store.Close()), "with -crash-seed %d", *crashSeed)
	c.stop("after Close")
	s.random.Shuffle(len(c.cuts), func(i, j int) { c.cuts[i], c.cuts[j] = c.cuts[j], c.cuts[i] })
	for _, cut := range c.cuts {
		if s.checked < *crashCuts {
			disk, ledger = cut.disk, s.check(cut, c.ledger, 0)
		}
	}
	return disk, ledger
}

// check reopens a cut's disk, now and then cutting the power again while that recovers.
func (s *crashSimulation) check(cut crashCut, history *crashLedger, depth int) *crashLedger {
	s.checked++
	if diskUsed(cut.disk, diskSegmentDir) > 0 {
		s.withFiles++
	}
	original, ledger := cut.disk.CrashClone(vfs.CrashCloneCfg{}), history.at(cut.facts)
	disk, shown := vfs.FS(cut.disk), func() {}
	c := s.cutter(cut.disk, ledger, 12)
	if depth < 3 && s.random.IntN(12) == 0 {
		disk, shown = c.fs(), func() { c.stop("after recovery") }
	}
	if err := crashReopen(s.t.Context(), disk, crashDir, ledger, s.checked%16 == 0, shown); err != nil {
		s.t.Fatalf("cut %d with -crash-seed %d, %s: %v\n%s", s.checked, *crashSeed, cut.where, err, crashSave(original, history.at(cut.facts)))
	}
	for _, again := range c.cuts {
		if s.checked < *crashCuts {
			s.recoveries++
			again.where = cut.where + "; then " + again.where
			s.check(again, history, depth+1)
		}
	}
	return ledger
}

func TestCrashSimulation(t *testing.T) {
	if *crashImage != "" {
		disk, ledger, err := crashLoadImage(*crashImage)
		require.NoError(t, err)
		require.NoError(t, crashReopen(t.Context(), disk, crashDir, ledger, true, func() {}))
		return
	}
	s := &crashSimulation{t: t, random: rand.New(rand.NewPCG(*crashSeed, 0))}
	lives := 0
	for s.checked < *crashCuts {
		// A store lives through a few cuts, and then a new one keeps the cost of a cut low.
		disk, ledger := vfs.NewCrashableMem(), newCrashLedger()
		for left := 1 + s.random.IntN(4); left > 0 && s.checked < *crashCuts; left-- {
			disk, ledger = s.live(disk, ledger)
			lives++
		}
	}
	t.Logf("checked %d power cuts from %d runs, %d of them during recovery and %d with segment files", s.checked, lives, s.recoveries, s.withFiles)
}
