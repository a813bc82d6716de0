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
}

func (f *shieldedFile) open(open func() (vfs.File, error)) (_ vfs.File, err error) {
	if !f.store.failed() {
		f.File, err = open()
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
		_, err = f.File.Write(p)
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
