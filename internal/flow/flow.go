// Package flow holds the small steps that loops which wait and retry have in common.
package flow

import (
	"context"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// Ignore returns nil for an error that matches the expected one.
func Ignore(err, expected error) error {
	if errors.Is(err, expected) {
		return nil
	}
	return err
}

// BackOff returns delays that grow from about first to about longest.
func BackOff(first, longest time.Duration) backoff.BackOff {
	b := backoff.NewExponentialBackOff()
	b.InitialInterval, b.MaxInterval = first, longest
	return b
}

// Pause waits for d, or until early, which may be nil, is ready. It returns the cause if ctx has ended.
func Pause(ctx context.Context, d time.Duration, early <-chan struct{}) error {
	select {
	case <-time.After(d):
	case <-early:
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}

// Nudge makes a channel of capacity 1 ready.
func Nudge(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
