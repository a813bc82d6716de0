package engine

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
	"github.com/streambed/streambed/internal/flow"
)

const (
	defaultScrubEvery = time.Hour
	// firstScrub is how soon a store is scrubbed after it is opened, since the last process may have left something.
	// It is also the wait after a scrub that failed.
	firstScrub = 5 * time.Minute
	// scrubPoll is how often a scrub looks again at what Pebble does in the background.
	scrubPoll = 10 * time.Millisecond
)

// A scrubber is the state of the passes that take deleted bytes out of the store's files.
//
// A pass keeps no list of what was deleted, since Pebble's tombstones are that list. So it needs
// nothing from the process that deleted, and one that is cut short is finished by the next.
type scrubber struct {
	// due says that something may have been deleted since the last pass began.
	due atomic.Bool
	// begun numbers the passes, and succeeded is the last that has.
	begun, succeeded atomic.Int64

	logs logRemover
	// manifest is the path of the current one.
	manifest atomic.Pointer[string]
	// undeleted is why Pebble last failed to delete a file.
	undeleted atomic.Pointer[error]
}

// install adds what a pass needs to options that are otherwise complete.
func (c *scrubber) install(options *pebble.Options) {
	// Pebble then starts a new manifest whenever the edits in the old one outnumber the tables.
	options.MaxManifestFileSize = 1
	options.Experimental.SpanPolicyFunc = splitFillers(options.Experimental.SpanPolicyFunc)
	options.AddEventListener(pebble.EventListener{
		ManifestCreated: func(info pebble.ManifestCreateInfo) {
			if info.Err == nil {
				c.manifest.Store(&info.Path)
			}
		},
		TableDeleted: func(info pebble.TableDeleteInfo) {
			if info.Err != nil {
				c.undeleted.Store(&info.Err)
			}
		},
	})
}

// Scrub returns once no file in the directory has anything that was deleted before the call, while the store serves.
// Programs need not call it: Erase does, and so does the store itself, as [Options.ScrubEvery] says.
func (s *Store) Scrub(ctx context.Context) error {
	c := &s.scrubber
	earlier := c.begun.Load()
	err := s.longRunning(ctx, func(ctx context.Context) error {
		// Backup copies files that a pass removes, and Verify has a snapshot, which keeps deleted keys.
		if err := s.files.keep.Acquire(ctx, allKeepers); err != nil {
			return err
		}
		defer s.compactor.Wake()
		defer s.files.keep.Release(allKeepers)
		// Calls that waited together share a pass.
		if c.succeeded.Load() > earlier {
			return nil
		}
		pass := c.begun.Add(1)
		c.due.Store(false)
		// Tables come before the manifest, since rewriting them enters their first and last keys there.
		for _, step := range []func(context.Context) error{s.scrubSegmentFiles, s.scrubLogs, s.scrubTables, s.scrubManifest, s.awaitObsolete} {
			if err := step(ctx); err != nil {
				return err
			}
		}
		c.succeeded.Store(pass)
		return nil
	})
	if err != nil {
		c.due.Store(true)
		if pebble.IsCorruptionError(err) {
			err = fmt.Errorf("%w: %w", ErrDamaged, err)
		}
		return fmt.Errorf("removing deleted data from the files in %s: %w", s.dir, err)
	}
	return nil
}

// Erase implements [streambed.Store].
func (s *Store) Erase(ctx context.Context, req streambed.EraseRequest) (streambed.EraseResult, error) {
	result, err := s.methods.Erase(ctx, req)
	if err != nil {
		// It may have deleted some streams.
		s.scrubber.due.Store(true)
	}
	return result, err
}

func (s backend) Scrub(ctx context.Context) (bool, error) { return true, s.Store.Scrub(ctx) }

func (s *Store) scrubLoop(every time.Duration) {
	soon := min(firstScrub, every)
	for wait := soon; flow.Pause(s.serving, wait, nil) == nil; {
		wait = every
		if !s.scrubber.due.Load() {
			continue
		}
		if err := s.Scrub(s.serving); err != nil && s.serving.Err() == nil {
			s.log.Error("streambed: deleted data is still on disk; this will be tried again", "error", err.Error())
			wait = soon
		}
	}
}

// flushTombstones deletes keys that do not exist, and flushes that to tables. It is called inside the gate.
func (s *Store) flushTombstones(ctx context.Context, keys [][]byte) error {
	writes := make([]index.Write, len(keys))
	for i, key := range keys {
		writes[i].Key = key
	}
	if err := s.applyRaw(ctx, writes); err != nil {
		return err
	}
	return s.flush(ctx)
}
