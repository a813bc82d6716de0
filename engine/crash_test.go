package engine

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/streambed/streambed"
)

// A cut is the disk after a power cut, and what had been acknowledged before it.
type cut struct {
	disk           *vfs.MemFS
	appends, tasks int64
}

func TestAPowerCutKeepsWhatWasAcknowledged(t *testing.T) {
	const rounds = 24
	memory := vfs.NewCrashableMem()
	disk := &walDisk{FS: memory}
	r := newRig(t, disk)
	// A task is larger than a block of the disk, so that a cut can tear it.
	noise := make([]byte, 3000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	effects := streambed.Effects{Entries: bodies(string(noise[:1500]), string(noise[1500:]), strings.ToUpper(string(noise)))}
	task := func(n int64) streambed.Task { return streambed.Task{ID: fmt.Sprint(n), Run: "r", Started: n} }

	var appends, tasks atomic.Int64
	var mu sync.Mutex
	var cuts []cut
	random := rand.New(rand.NewPCG(1, 1))
	cutPower := func() error {
		mu.Lock()
		defer mu.Unlock()
		c := cut{appends: appends.Load(), tasks: tasks.Load()}
		c.disk = memory.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: len(cuts) % 3 * 50, RNG: random})
		cuts = append(cuts, c)
		return nil
	}
	disk.beforeSync.Store(&cutPower)
	var group errgroup.Group
	repeat := func(count *atomic.Int64, write func(n int64) error) {
		group.Go(func() error {
			for n := range int64(rounds) {
				if err := write(n); err != nil {
					return err
				}
				count.Add(1)
			}
			return nil
		})
	}
	repeat(&appends, func(n int64) error { return r.put("p", 1, n, fmt.Sprint(n)) })
	repeat(&tasks, func(n int64) error { return r.commit(task(n), effects) })
	r.ok(group.Wait())
	r.ok(cutPower())
	final, identity := r.all(), r.ID()
	r.ok(r.Close())

	for _, c := range cuts {
		r.start(c.disk)
		require.Equal(t, identity, r.ID())
		records, count := r.all(), map[string]int64{}
		for i, record := range records {
			require.Equal(t, final[i], record)
			count[record.Producer]++
		}
		require.GreaterOrEqual(t, count["p"], c.appends)
		require.GreaterOrEqual(t, count[""], 3*c.tasks)
		require.Zero(t, count[""]%3, "a task is whole or absent")

		// Whatever was in doubt can be sent again, and lands once.
		r.ok(r.put("p", 1, c.appends, fmt.Sprint(c.appends)))
		r.ok(r.commit(task(c.tasks), effects))
		require.Equal(t, c.appends+1+3*(c.tasks+1), r.info().End)
		r.ok(r.Close())
	}
}
