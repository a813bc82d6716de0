package engine

import "github.com/cockroachdb/pebble/v2/vfs"

// A shieldedFile passes every change through do, which may skip it or hide its error.
type shieldedFile struct {
	// File is an empty stand-in if the real one could not be opened.
	vfs.File
	do func(change func() error) error
	// room, if set, can refuse a write.
	room func(bytes int) error
}

func (f *shieldedFile) open(open func() (vfs.File, error)) error {
	return f.do(func() error {
		file, err := open()
		if err == nil {
			f.File = file
		}
		return err
	})
}

func (f *shieldedFile) Write(p []byte) (int, error) {
	err := f.do(func() (err error) {
		if f.room != nil {
			err = f.room(len(p))
		}
		if err == nil {
			_, err = f.File.Write(p)
		}
		return err
	})
	if err != nil {
		return 0, err
	}
	return len(p), nil
}

func (f *shieldedFile) Sync() error     { return f.do(f.File.Sync) }
func (f *shieldedFile) SyncData() error { return f.do(f.File.SyncData) }

func (f *shieldedFile) SyncTo(length int64) (full bool, err error) {
	err = f.do(func() (err error) {
		full, err = f.File.SyncTo(length)
		return err
	})
	return full, err
}

func (f *shieldedFile) Stat() (vfs.FileInfo, error) {
	info, err := f.File.Stat()
	if err != nil && f.do(func() error { return err }) == nil {
		return vfs.NewMemFile(nil).Stat()
	}
	return info, err
}

// Close releases the file even after a failure.
func (f *shieldedFile) Close() error {
	err := f.File.Close()
	return f.do(func() error { return err })
}
