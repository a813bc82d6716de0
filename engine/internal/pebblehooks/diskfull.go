package pebblehooks

import (
	"errors"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// fullPoll is how often a change that a full disk refused is tried again.
const fullPoll = 100 * time.Millisecond

// isDiskFull reports whether err is for lack of space or quota, which can be put right while the store is open.
func isDiskFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || vfs.IsNoSpaceError(err)
}

// retryWhileFull repeats a change for as long as the disk is full. It gives up at Close, and Open does not wait at all.
//
// It is not for a sync. After one has failed the kernel may have dropped the
// data, and a second would report success.
func (g *Guard) retryWhileFull(change func() error) error {
	err := change()
	if err == nil || !isDiskFull(err) || !g.opened.Load() {
		return err
	}
	g.Log.Error("streambed: the disk is full; writes wait until there is room", "error", err)
	for isDiskFull(err) {
		select {
		case <-time.After(fullPoll):
		case <-g.Serving.Done():
			return err
		}
		err = change()
	}
	if err == nil {
		g.Log.Info("streambed: the disk has room again")
	}
	return err
}
