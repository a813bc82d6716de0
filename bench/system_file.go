package main

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
)

// A bareFile is the least that a durable write can cost. While it has zeros to overwrite, a sync has no size or extent to record.
type bareFile struct {
	*os.File
	end int64
}

func (t *trial) createBareFile(name string, zeros int) (*bareFile, error) {
	file, err := os.Create(filepath.Join(t.Dir, name))
	if err != nil {
		return nil, err
	}
	t.later(file.Close)
	// Page by page, since the kernel would write all of a large folio at each sync.
	for page, at := make([]byte, os.Getpagesize()), 0; at < zeros && err == nil; at += len(page) {
		_, err = file.Write(page)
	}
	return &bareFile{File: file}, errors.Join(err, file.Sync())
}

// append returns once the parts are durable.
func (f *bareFile) append(parts ...[]byte) error {
	for _, part := range parts {
		if _, err := f.WriteAt(part, f.end); err != nil {
			return err
		}
		f.end += int64(len(part))
	}
	return syscall.Fdatasync(int(f.Fd()))
}

// diskLimitZeros is more than one writer of small records fills in a trial.
const diskLimitZeros = 64 << 20

// A filesSystem has a bareFile for each stream, and keeps the sizes of the bodies in memory.
type filesSystem struct {
	t     *trial
	zeros int
	// sizes has a *[]int for each stream.
	sizes sync.Map
}

func openDiskLimit(t *trial) (system, error) { return &filesSystem{t: t, zeros: diskLimitZeros}, nil }
func openBareFiles(t *trial) (system, error) { return &filesSystem{t: t}, nil }

func (s *filesSystem) writer(stream int) (writer, error) {
	file, err := s.t.createBareFile(strconv.Itoa(stream), s.zeros)
	sizes := new([]int)
	s.sizes.Store(stream, sizes)
	return func(bodies [][]byte) error {
		for _, body := range bodies {
			*sizes = append(*sizes, len(body))
		}
		return file.append(bodies...)
	}, err
}

func (s *filesSystem) read(stream int, visit func([]byte)) error {
	data, err := s.t.mapFile(strconv.Itoa(stream))
	if err != nil {
		return err
	}
	sizes, _ := s.sizes.Load(stream)
	for _, size := range *sizes.(*[]int) {
		visit(data[:size])
		data = data[size:]
	}
	return nil
}

func (s *filesSystem) settle() error { return nil }

// mapFile maps a file of the trial's directory, for as long as the process lasts. That keeps it off the heap.
func (t *trial) mapFile(name string) ([]byte, error) {
	file, err := os.Open(filepath.Join(t.Dir, name))
	if err != nil {
		return nil, err
	}
	info, err := file.Stat()
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	data, err := syscall.Mmap(int(file.Fd()), 0, int(info.Size()), syscall.PROT_READ, syscall.MAP_SHARED|syscall.MAP_POPULATE)
	return data, errors.Join(err, file.Close())
}
