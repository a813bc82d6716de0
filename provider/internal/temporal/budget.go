package temporal

import (
	"context"

	"golang.org/x/time/rate"
)

const (
	// DefaultCallsPerSecond is about a fifth of what a server allows a namespace by default.
	DefaultCallsPerSecond = 500
	// MaxOwnerPolls and the next two bound the calls that the server holds open. By default it takes
	// 1,200 for a namespace, from all processes, and users' own waits for results are among them.
	MaxOwnerPolls = 32
	maxWakes      = 32
	// maxRepeatedWakes are apart from those, so that runs with no worker hold up no others.
	maxRepeatedWakes = 8
	// idleTurnsPerSecond bounds the questions about owners that only a timer prompts. Each takes one or two calls.
	idleTurnsPerSecond = 3
	idleTurnBurst      = 20
)

// A Priority says who waits for a call.
type Priority int

// Delivery and background calls get at most two fifths of the budget each, so neither can starve another kind.
const (
	// Foreground calls have a task or a caller waiting.
	Foreground Priority = iota
	Delivery
	Background
)

// A Budget bounds all the calls of one provider: how many begin each second, and how many the server holds open.
type Budget struct {
	total  *rate.Limiter
	shares map[Priority]*rate.Limiter

	ownerPolls, wakes, repeatedWakes chan struct{}

	idle *rate.Limiter
	// idleQueue admits one waiter at a time to the limiter, so that those who give up have reserved nothing.
	idleQueue chan struct{}
}

// NewBudget returns a budget of so many calls a second.
func NewBudget(callsPerSecond int) *Budget {
	limiter := func(share float64) *rate.Limiter {
		perSecond := share * float64(callsPerSecond)
		return rate.NewLimiter(rate.Limit(perSecond), max(int(perSecond), 1))
	}
	return &Budget{
		total:         limiter(1),
		shares:        map[Priority]*rate.Limiter{Delivery: limiter(0.4), Background: limiter(0.4)},
		ownerPolls:    make(chan struct{}, MaxOwnerPolls),
		wakes:         make(chan struct{}, maxWakes),
		repeatedWakes: make(chan struct{}, maxRepeatedWakes),
		idle:          rate.NewLimiter(idleTurnsPerSecond, idleTurnBurst),
		idleQueue:     make(chan struct{}, 1),
	}
}

// spend waits until one call may begin.
func (b *Budget) spend(ctx context.Context, priority Priority) error {
	if share := b.shares[priority]; share != nil {
		if err := wait(ctx, share); err != nil {
			return err
		}
	}
	return wait(ctx, b.total)
}

// AwaitIdleTurn waits for a turn to ask about an owner of which there is no news. The rate does not grow with the owners.
func (b *Budget) AwaitIdleTurn(ctx context.Context) error {
	release, err := acquire(ctx, b.idleQueue)
	if err != nil {
		return err
	}
	defer release()
	return wait(ctx, b.idle)
}

// wait gives the context's own error where the limiter foresees it.
func wait(ctx context.Context, limiter *rate.Limiter) error {
	if limiter.Wait(ctx) == nil {
		return nil
	}
	if ctx.Err() == nil {
		return context.DeadlineExceeded
	}
	return context.Cause(ctx)
}

func acquire(ctx context.Context, slots chan struct{}) (release func(), _ error) {
	select {
	case slots <- struct{}{}:
		return func() { <-slots }, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}
