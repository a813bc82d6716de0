package core

import (
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
)

const (
	maxLookaheads = 32
	// A lookahead of fewer notices costs less to make again than its page does.
	minLookaheadNotices = 256
)

// lookaheads keeps an [index.Lookahead] from one Read to the Read of the next page.
// Otherwise each page that skips superseded records would read all the notices after it again.
type lookaheads struct {
	mu    sync.Mutex
	byKey *simplelru.LRU[lookaheadKey, index.Lookahead]
}

type lookaheadKey struct {
	next streambed.Cursor
	asOf int64
}

func newLookaheads() *lookaheads {
	byKey, _ := simplelru.NewLRU[lookaheadKey, index.Lookahead](maxLookaheads, nil) // It fails only for a size below 1.
	return &lookaheads{byKey: byKey}
}

// take returns the lookahead for a request, or an empty one. It is then the caller's alone.
func (l *lookaheads) take(req *streambed.ReadRequest) index.Lookahead {
	if !req.Start.Standing || req.Start.Origin != streambed.FromCursor {
		return index.Lookahead{}
	}
	key := lookaheadKey{req.Start.Cursor, req.AsOf}
	l.mu.Lock()
	defer l.mu.Unlock()
	ahead, _ := l.byKey.Peek(key)
	l.byKey.Remove(key)
	return ahead
}

// keep saves a lookahead for the request that goes on from a page.
func (l *lookaheads) keep(req *streambed.ReadRequest, page *streambed.Page, ahead index.Lookahead) {
	if !page.More || ahead.Notices() < minLookaheadNotices {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.byKey.Add(lookaheadKey{page.Next, req.AsOf}, ahead)
}
