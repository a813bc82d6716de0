// Package inflight bounds the memory of the requests that a process is serving.
//
// A [Budget] has one [Share] for each step of a request. A request takes a [Hold]
// on a share before it allocates, and waits if there is no room. One pool for all
// steps would deadlock, since a request learns what the next step costs only after
// the one before. It would also let readers that stall keep writers out.
//
// Nothing deadlocks, because a request that waits for Writing holds at most
// Receiving, one that waits for Reading holds at most Sending, and one that waits
// for Receiving or Sending holds nothing.
package inflight

import (
	"context"
	"sync"
)

const (
	// DefaultBytes is the size of a budget that is given none.
	DefaultBytes = 160 << 20
	leastBytes   = 16 << 20

	// PageBytes is what reading one page from the store and encoding it usually costs.
	PageBytes = 3 << 20
	// RecordBytes is what a write costs for each record, besides its body: an entry, and the store's record.
	RecordBytes = 256
	// BodyCopies is how often a write has each body in memory: as sent, as parsed, in a segment and in the store's batch.
	BodyCopies = 4
)

// A Budget is the memory for requests in flight.
type Budget struct {
	// Receiving is for requests as they arrive, and Writing for those that are being parsed and stored.
	Receiving, Writing *Share
	// Reading is for pages that are being read and encoded, and Sending for responses that a client has yet to take.
	Reading, Sending *Share
	// Caching is for encoded pages that live readers share.
	Caching *Share
}

// budgets holds the process's budget of each size.
var budgets sync.Map

// Shared returns the process's budget of this size, so that servers with the same setting share one.
//
// For 0 it returns a new one of the default size. A server that was not told to share may
// be the store of another, whose requests hold their room while they wait for its own.
func Shared(bytes int64) *Budget {
	if bytes == 0 {
		return newBudget(DefaultBytes)
	}
	bytes = max(bytes, leastBytes)
	budget, _ := budgets.LoadOrStore(bytes, newBudget(bytes))
	return budget.(*Budget)
}

func newBudget(bytes int64) *Budget {
	part := bytes / 16
	return &Budget{
		Receiving: newShare(part, 4*part), Writing: newShare(part, 2*part),
		Reading: newShare(0, 3*part), Sending: newShare(part, 3*part),
		Caching: newShare(0, part),
	}
}

// Load returns a response, and its hold on Sending. The function makes the response and
// returns its size; it may shrink the hold on Reading that it is given.
//
// A response that finds no room is thrown away, and made again once there is some,
// so a reader that waits holds no memory. The context bounds only the waits.
func Load[T any](ctx context.Context, b *Budget, load func(reading *Hold) (_ T, bytes int, _ error)) (none T, _ *Hold, _ error) {
	var room *Hold
	for reserved := 0; ; {
		reading, err := b.Reading.Hold(ctx, PageBytes)
		if err != nil {
			room.Release()
			return none, nil, err
		}
		response, bytes, err := load(reading)
		reading.Release()
		if err == nil && bytes <= reserved {
			return response, room, nil
		}
		room.Release()
		if err != nil {
			return none, nil, err
		}
		if room, ok := b.Sending.TryHold(bytes); ok {
			return response, room, nil
		}
		if room, err = b.Sending.Hold(ctx, bytes); err != nil {
			return none, nil, err
		}
		reserved = bytes
	}
}
