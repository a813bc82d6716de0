package main

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
)

// bareFileBytes is more than one writer fills in a trial.
const bareFileBytes = 64 << 20

// A bareFile is the least that a durable write can cost: an overwrite and a sync, with no size or extent to record.
type bareFile struct {
	file  *os.File
	sizes []int
}

func openBareFile(t *trial) (system, error) {
	file, err := os.Create(filepath.Join(t.Dir, "file"))
	if err != nil {
		return nil, err
	}
	t.later(file.Close)
	// Page by page, since the kernel would write all of a large folio at each sync.
	for page, at := make([]byte, os.Getpagesize()), 0; at < bareFileBytes && err == nil; at += len(page) {
		_, err = file.Write(page)
	}
	return &bareFile{file: file}, errors.Join(err, file.Sync())
}

func (s *bareFile) writer(int) (writer, error) {
	var at int64
	return func(bodies [][]byte) error {
		for _, body := range bodies {
			if _, err := s.file.WriteAt(body, at); err != nil {
				return err
			}
			at, s.sizes = at+int64(len(body)), append(s.sizes, len(body))
		}
		return syscall.Fdatasync(int(s.file.Fd()))
	}, nil
}

func (s *bareFile) read(_ int, visit func([]byte)) error {
	data, err := os.ReadFile(s.file.Name())
	for i := 0; i < len(s.sizes) && err == nil; i++ {
		visit(data[:s.sizes[i]])
		data = data[s.sizes[i]:]
	}
	return err
}

func (s *bareFile) settle() error { return nil }
