package pebblehooks

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	"golang.org/x/time/rate"
)

// reportEvery is how often a failure that goes on is logged.
const reportEvery = time.Minute

// A Guard keeps one database from exiting, panicking or hanging its host. An error
// that Pebble cannot survive stops the store instead. Set every exported field.
type Guard struct {
	Log *slog.Logger
	// Healthy ends at a failure, NotClosed at Close and Serving at either. Each has its error as cause.
	Serving, Healthy, NotClosed context.Context
	// Fail ends Healthy.
	Fail func(cause error)
	// TableRoom returns a check that can refuse the writes of one table.
	TableRoom func() func(bytes int) error

	opened  atomic.Bool
	retries retries
}

// Install sets the options by which Pebble reaches the disk and reports errors. dir is the database's.
func (g *Guard) Install(options *pebble.Options, disk vfs.FS, dir string) {
	options.FS = &failStopFS{FS: disk, guard: g, dir: dir}
	options.Logger = logger{g}
	options.EventListener = g.listener()
	// Out of reach: see Stall.
	options.L0StopWritesThreshold = 1000
}

// Opened says that recovery is over. Until then nothing waits for a full disk, and no flush is tried again.
func (g *Guard) Opened() { g.opened.Store(true) }

// Run runs f, which writes to Pebble, turning Pebble's panics and fatal errors into the store's failure.
func (g *Guard) Run(f func() error) (err error) {
	defer func() {
		if p := recover(); p != nil {
			g.Fail(fmt.Errorf("pebble: %v", p))
		}
		err = cmp.Or(context.Cause(g.Healthy), err)
	}()
	return f()
}

func (g *Guard) failed() bool { return g.Healthy.Err() != nil }

// FailOnError stops the store if err is set, and returns nil. It is for changes that the store cannot go on without.
func (g *Guard) FailOnError(err error) error {
	if err != nil {
		g.Fail(err)
	}
	return nil
}

func (g *Guard) listener() *pebble.EventListener {
	damage, failure := rate.Sometimes{Interval: reportEvery}, rate.Sometimes{Interval: reportEvery}
	return &pebble.EventListener{
		// The default ends the process. The read that met the damage returns it as an error.
		DataCorruption: func(info pebble.DataCorruptionInfo) {
			damage.Do(func() { g.Log.Error("streambed: damaged file", "path", info.Path, "error", info.Details.Error()) })
		},
		BackgroundError: func(err error) {
			if g.Serving.Err() == nil {
				failure.Do(func() { g.Log.Error("streambed: background work failed", "error", err.Error()) })
			}
		},
		FlushEnd:      g.retries.flushEnded,
		CompactionEnd: g.retries.compactionEnded,
	}
}

type logger struct{ guard *Guard }

func (l logger) Infof(format string, args ...any) {
	l.guard.Log.Debug("pebble: " + fmt.Sprintf(format, args...))
}

func (l logger) Errorf(format string, args ...any) {
	l.guard.Log.Error("pebble: " + fmt.Sprintf(format, args...))
}

// Fatalf stops the store, not the process. Pebble then carries on as if nothing
// had happened, so whoever acknowledges a write checks for failure first, as [Guard.Run] does.
func (l logger) Fatalf(format string, args ...any) { l.guard.Fail(fmt.Errorf(format, args...)) }
