package engine

import "github.com/cockroachdb/pebble/v2/vfs"

// A shieldedFile makes no change once the store has failed.
type shieldedFile struct {
	// File is an empty stand-in if the real one could not be opened.
	vfs.File
	store *Store
	// tell turns the outcome of a change, made or skipped, into what Pebble is told.
	tell func(error) error
	// room, if set, can refuse a write.
	room func(bytes int) error
	// waits says that opening and writing wait for room on a full disk.
	waits bool
}

func (f *shieldedFile) change(try func() error) error {
	if f.waits {
		return f.store.untilRoom(try)
	}
	return try()
}

func (f *shieldedFile) open(open func() (vfs.File, error)) (_ vfs.File, err error) {
	if !f.store.failed() {
		err = f.change(func() (err error) {
			f.File, err = open()
			return err
		})
	}
	if f.File == nil || err != nil {
		f.File = vfs.NewMemFile(nil)
	}
	if err = f.tell(err); err != nil {
		return nil, err
	}
	return f, nil
}

func (f *shieldedFile) Write(p []byte) (_ int, err error) {
	if f.room != nil {
		err = f.room(len(p))
	}
	if err == nil && !f.store.failed() {
		rest := p
		err = f.change(func() error {
			// A write that fills the disk is made in part.
			n, err := f.File.Write(rest)
			rest = rest[n:]
			return err
		})
	}
	if err = f.tell(err); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (f *shieldedFile) Sync() (err error) {
	if !f.store.failed() {
		err = f.File.Sync()
	}
	return f.tell(err)
}

func (f *shieldedFile) SyncData() (err error) {
	if !f.store.failed() {
		err = f.File.SyncData()
	}
	return f.tell(err)
}

func (f *shieldedFile) SyncTo(length int64) (full bool, err error) {
	if !f.store.failed() {
		full, err = f.File.SyncTo(length)
	}
	return full, f.tell(err)
}

func (f *shieldedFile) Stat() (vfs.FileInfo, error) {
	info, err := f.File.Stat()
	if err != nil && f.tell(err) == nil {
		return vfs.NewMemFile(nil).Stat()
	}
	return info, err
}

// Close releases the file even after a failure.
func (f *shieldedFile) Close() error { return f.tell(f.File.Close()) }
