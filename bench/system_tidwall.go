package main

import (
	"errors"
	"path/filepath"
	"strconv"
	"sync"

	"github.com/tidwall/wal"
)

// tidwallSystem has a log for each stream.
type tidwallSystem struct {
	t    *trial
	mu   sync.Mutex
	logs map[int]*wal.Log
}

func openTidwall(t *trial) (system, error) {
	return &tidwallSystem{t: t, logs: map[int]*wal.Log{}}, nil
}

func (s *tidwallSystem) log(stream int) (*wal.Log, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.logs[stream] == nil {
		log, err := wal.Open(filepath.Join(s.t.Dir, strconv.Itoa(stream)), &wal.Options{NoCopy: true})
		if err != nil {
			return nil, err
		}
		s.logs[stream] = log
		s.t.later(log.Close)
	}
	return s.logs[stream], nil
}

func (s *tidwallSystem) writer(stream int) (writer, error) {
	log, err := s.log(stream)
	var batch wal.Batch
	var last uint64
	return func(bodies [][]byte) error {
		for _, body := range bodies {
			last++
			batch.Write(last, body)
		}
		return log.WriteBatch(&batch)
	}, err
}

func (s *tidwallSystem) read(stream int, visit func([]byte)) error {
	log, err := s.log(stream)
	if err != nil {
		return err
	}
	for i := uint64(1); ; i++ {
		body, err := log.Read(i)
		if errors.Is(err, wal.ErrNotFound) {
			return nil
		} else if err != nil {
			return err
		}
		visit(body)
	}
}

func (s *tidwallSystem) settle() error { return nil }
