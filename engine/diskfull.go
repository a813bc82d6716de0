package engine

import (
	"errors"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// isDiskFull reports whether err is for lack of space or quota, which can be put right while the store is open.
func isDiskFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) || vfs.IsNoSpaceError(err)
}

// retryWhileFull repeats a change for as long as the disk is full. It gives up at Close, and Open does not wait at all.
//
// It is not for a sync. After one has failed the kernel may have dropped the
// data, and a second would report success.
func (s *Store) retryWhileFull(change func() error) error {
	err := change()
	if err == nil || !isDiskFull(err) || !s.opened.Load() {
		return err
	}
	s.log.Error("streambed: the disk is full; writes wait until there is room", "error", err)
	for isDiskFull(err) {
		select {
		case <-time.After(measureEvery):
		case <-s.serving.Done():
			return err
		}
		err = change()
	}
	if err == nil {
		s.log.Info("streambed: the disk has room again")
	}
	return err
}
