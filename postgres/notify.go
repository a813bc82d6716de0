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
	// An announcement is a stream's id and its newest commit id, or zeros. This many fit in the 8,000 bytes of a payload.
	announcementBytes, announcementsAtOnce = 32, 180
	// notifyEvery is the least time between a process's notifications. What it commits meanwhile is folded.
	notifyEvery = 2 * time.Millisecond
)

// The notifier tells other processes of commits, once they are durable. It has transactions of
// its own, because one that notifies holds a lock on the whole cluster until its commit has ended.
type notifier struct {
	mu        sync.Mutex
	commitIDs map[streambed.StreamID]commitID
	waking    chan struct{}
}

func (s *Store) announce(id streambed.StreamID, at rowVersion) {
	n := &s.notifier
	n.mu.Lock()
	defer n.mu.Unlock()
	if len(n.commitIDs) == 0 {
		n.commitIDs = map[streambed.StreamID]commitID{}
		flow.Nudge(n.waking)
	}
	n.commitIDs[id] = at.newest()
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
	commitIDs := n.commitIDs
	n.commitIDs = nil
	n.mu.Unlock()
	if len(commitIDs) == 0 {
		return
	}
	all := make([]byte, 0, len(commitIDs)*announcementBytes)
	for id, commit := range commitIDs {
		var announcement [announcementBytes]byte
		copy(announcement[copy(announcement[:], id[:]):], commit)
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

// notified takes a payload, which anyone who can connect may have sent. At worst it causes a stream to be read again.
func (s *Store) notified(payload string) {
	all, _ := base64.RawStdEncoding.DecodeString(payload)
	for ; len(all) >= announcementBytes; all = all[announcementBytes:] {
		if id, commit := streambed.StreamID(all), commitID(all[announcementBytes-commitIDBytes:announcementBytes]); !s.writer.made(commit) {
			s.invalidate(id, commit)
		}
	}
}
