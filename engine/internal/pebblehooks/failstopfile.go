package pebblehooks

import "github.com/cockroachdb/pebble/v2/vfs"

// A failStopFile makes no change once the store has failed.
type failStopFile struct {
	// File is an empty stand-in if the real one could not be opened.
	vfs.File
	guard *Guard
	// report turns the outcome of a change, made or skipped, into what Pebble is told.
	report func(error) error
	// room, if set, can refuse a write.
	room func(bytes int) error
	// waits says that opening and writing wait for room on a full disk.
	waits bool
}

func (f *failStopFile) change(try func() error) error {
	if f.waits {
		return f.guard.retryWhileFull(try)
	}
	return try()
}

func (f *failStopFile) open(open func() (vfs.File, error)) (_ vfs.File, err error) {
	if !f.guard.failed() {
		err = f.change(func() (err error) {
			f.File, err = open()
			return err
		})
	}
	if f.File == nil || err != nil {
		f.File = vfs.NewMemFile(nil)
	}
	if err = f.report(err); err != nil {
		return nil, err
	}
	return f, nil
}

func (f *failStopFile) Write(p []byte) (_ int, err error) {
	if f.room != nil {
		err = f.room(len(p))
	}
	if err == nil && !f.guard.failed() {
		rest := p
		err = f.change(func() error {
			// A write that fills the disk is made in part.
			n, err := f.File.Write(rest)
			rest = rest[n:]
			return err
		})
	}
	if err = f.report(err); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (f *failStopFile) Sync() (err error) {
	if !f.guard.failed() {
		err = f.File.Sync()
	}
	return f.report(err)
}

func (f *failStopFile) SyncData() (err error) {
	if !f.guard.failed() {
		err = f.File.SyncData()
	}
	return f.report(err)
}

func (f *failStopFile) SyncTo(length int64) (full bool, err error) {
	if !f.guard.failed() {
		full, err = f.File.SyncTo(length)
	}
	return full, f.report(err)
}

func (f *failStopFile) Stat() (vfs.FileInfo, error) {
	info, err := f.File.Stat()
	if err != nil && f.report(err) == nil {
		return vfs.NewMemFile(nil).Stat()
	}
	return info, err
}

// Close releases the file even after a failure.
func (f *failStopFile) Close() error { return f.report(f.File.Close()) }
