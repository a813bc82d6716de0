package fuzz

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/cockroachdb/pebble/v2/vfs/errorfs"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"golang.org/x/sync/errgroup"

	"github.com/streambed/streambed/engine"
)

var diskStride = flag.Int("fault-stride", 7, "TestDiskFaults fails every n-th filesystem operation; 1 is all of them")

const diskBackupDir = "backups/one"

// A diskFault fails the at-th operation and, if it is lasting, later ones.
type diskFault struct {
	at int
	// lasts says whether an operation after the first to fail does too.
	lasts func(first, op errorfs.Op) bool

	mu    sync.Mutex
	count int
	first errorfs.Op
}

func (f *diskFault) inject(op errorfs.Op) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.count++; f.count == f.at {
		f.first = op
	} else if f.count < f.at || !f.lasts(f.first, op) {
		return nil
	}
	return errorfs.ErrInjected
}

var diskFaultKinds = map[string]func(first, op errorfs.Op) bool{
	"once":     func(_, _ errorfs.Op) bool { return false },
	"for good": func(_, _ errorfs.Op) bool { return true },
	// This leaves the log working while flushes or compactions fail, or the reverse.
	"for good on such files": func(first, op errorfs.Op) bool {
		return op.Kind == first.Kind && op.Path[max(len(op.Path)-4, 0):] == first.Path[max(len(first.Path)-4, 0):]
	},
}

// diskLife takes a store through its first open, writes, flushes, compactions,
// a backup, recovery and Close. It stops at the first error, and returns the facts that the backup must hold.
func diskLife(ctx context.Context, disk vfs.FS, ledger *crashLedger) (backedUp *crashFacts, err error) {
	for life := range 2 {
		store, err := engine.Open(crashDir, crashOptions(disk))
		if err != nil {
			return backedUp, err
		}
		l := crashLoad{ledger, store}
		steps := []func() error{func() error { return l.check(ctx) }, func() error { return l.create(ctx) }}
		for round := range 4 {
			stream := round % crashStreams
			steps = append(steps,
				func() error { return l.append(ctx, stream, 0, false) },
				func() error { return l.task(ctx, stream) },
				func() error { return l.append(ctx, stream, 1, false) },
				func() error { return l.truncate(ctx, stream, 4) },
				func() error { return store.Tidy(ctx) },
				func() error { return l.pass(ctx) },
			)
			// Both flush, which in time brings compactions.
			if life == 0 && round == 3 {
				steps = append(steps, func() error {
					facts := l.facts()
					err := store.Backup(ctx, diskBackupDir)
					if err == nil {
						backedUp = &facts
					}
					return err
				})
			} else if round%2 == 1 {
				steps = append(steps, func() error {
					found, err := store.Verify(ctx)
					if len(found) > 0 {
						return found[0]
					}
					return err
				})
			}
		}
		for _, step := range steps {
			if err == nil {
				err = step()
			}
		}
		if err = errors.Join(err, store.Close()); err != nil {
			return backedUp, err
		}
	}
	return backedUp, nil
}

// diskTrial lives one life with a fault, then checks the disk as a power cut would leave it, and as it is.
func diskTrial(ctx context.Context, fault *diskFault) error {
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	disk, ledger := vfs.NewCrashableMem(), newCrashLedger()
	backedUp, err := diskLife(ctx, errorfs.Wrap(disk, errorfs.InjectorFunc(fault.inject)), ledger)
	if ctx.Err() != nil {
		return fmt.Errorf("it hung: %w", err)
	} else if err != nil && (!errors.Is(err, errorfs.ErrInjected) || errors.Is(err, engine.ErrDamaged)) {
		return fmt.Errorf("the error is not the disk's: %w", err)
	}
	check := func(what string, disk *vfs.MemFS, dir string, ledger *crashLedger) error {
		original, expected := disk.CrashClone(vfs.CrashCloneCfg{}), ledger.at(ledger.facts())
		if err := crashReopen(ctx, disk, dir, ledger, false, func() {}); err != nil {
			return fmt.Errorf("%s: %w\n%s", what, err, crashSave(original, expected))
		}
		return nil
	}
	if backedUp != nil {
		err := crashReopen(ctx, disk.CrashClone(vfs.CrashCloneCfg{}), diskBackupDir, ledger.at(*backedUp), false, func() {})
		if err != nil {
			return fmt.Errorf("the backup: %w", err)
		}
	}
	if err := check("after a power cut", disk.CrashClone(vfs.CrashCloneCfg{}), crashDir, ledger.at(ledger.facts())); err != nil {
		return err
	}
	// Reopened without a cut, the store can read what was never synced. Once it has shown that, it must keep it.
	if err := check("reopened", disk, crashDir, ledger); err != nil {
		return err
	}
	return check("reopened, then after a power cut", disk.CrashClone(vfs.CrashCloneCfg{}), crashDir, ledger)
}

func TestDiskFaults(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	var mu sync.Mutex
	var ops []errorfs.Op
	_, err := diskLife(t.Context(), errorfs.Wrap(vfs.NewMem(), errorfs.InjectorFunc(func(op errorfs.Op) error {
		mu.Lock()
		defer mu.Unlock()
		ops = append(ops, op)
		return nil
	})), newCrashLedger())
	require.NoError(t, err)
	for kind, suffix := range map[errorfs.OpKind]string{errorfs.OpReuseForWrite: ".log", errorfs.OpRemove: ".sst", errorfs.OpLink: ".sst"} {
		require.True(t, slices.ContainsFunc(ops, func(op errorfs.Op) bool { return op.Kind == kind && strings.HasSuffix(op.Path, suffix) }),
			"a life must recycle a log, compact and back up")
	}
	for name, lasts := range diskFaultKinds {
		t.Run(name, func(t *testing.T) {
			// Many trials only wait for a retry.
			var trials errgroup.Group
			trials.SetLimit(8)
			for at := 1 + len(name)%*diskStride; at <= len(ops); at += *diskStride {
				trials.Go(func() error {
					fault := &diskFault{at: at, lasts: lasts}
					if err := diskTrial(t.Context(), fault); err != nil {
						t.Errorf("failing operation %d, of kind %d on %s: %v", at, fault.first.Kind, fault.first.Path, err)
					}
					return nil
				})
			}
			require.NoError(t, trials.Wait())
		})
	}
	t.Logf("a life has %d filesystem operations", len(ops))
}
