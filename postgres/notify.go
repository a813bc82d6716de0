package postgres

import (
	"context"
	"encoding/base64"
	"slices"
	"sync"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/flow"
)

const (
	// An announcement is a stream's id and its newest seal, or zeros. This many fit in the 8,000 bytes of a payload.
	announcementBytes, announcementsAtOnce = 32, 180
	// notifyEvery is the least time between a process's notifications. What it commits meanwhile is folded.
	notifyEvery = 2 * time.Millisecond
)

// The notifier tells other processes of commits, once they are durable. It has transactions of
// its own, because one that notifies holds a lock on the whole cluster until its commit has ended.
type notifier struct {
	mu     sync.Mutex
	seals  map[streambed.StreamID]stamp
	waking chan struct{}
}

func (s *Store) announce(id streambed.StreamID, at stamp) {
	n := &s.notifier
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.seals) == 0 {
		n.seals = map[streambed.StreamID]stamp{}
		flow.Nudge(n.waking)
	}
	n.seals[id] = at.newest()
}

func (s *Store) notifyLoop() {
	for s.open.Err() == nil {
		select {
		case <-s.notifier.waking:
			s.notify()
			s.pause(s.open, notifyEvery)
		case <-s.open.Done():
		}
	}
}

// notify tries once, and even after Close has begun. Listeners find what is lost for themselves.
func (s *Store) notify() {
	n := &s.notifier
	n.mu.Lock()
	seals := n.seals
	n.seals = nil
	n.mu.Unlock()
	if len(seals) == 0 {
		return
	}
	var all []byte
	for id, seal := range seals {
		var announcement [announcementBytes]byte
		copy(announcement[copy(announcement[:], id[:]):], seal)
		all = append(all, announcement[:]...)
	}
	var payloads []string
	for some := range slices.Chunk(all, announcementsAtOnce*announcementBytes) {
		payloads = append(payloads, base64.RawStdEncoding.EncodeToString(some))
	}
	ctx, cancel := context.WithTimeout(context.Background(), pingTimeout)
	defer cancel()
	_, _ = s.pool.Exec(ctx, "select set_config('synchronous_commit', 'off', true), pg_notify($1, p) from unnest($2::text[]) p", s.schema, payloads)
}

// notified takes a payload, which anyone who can connect may have sent. At worst it causes a look at a stream.
func (s *Store) notified(payload string) {
	all, _ := base64.RawStdEncoding.DecodeString(payload)
	for ; len(all) >= announcementBytes; all = all[announcementBytes:] {
		if id, seal := streambed.StreamID(all), stamp(all[announcementBytes-sealBytes:announcementBytes]); !s.writer.made(seal) {
			s.hear(id, seal)
		}
	}
}
