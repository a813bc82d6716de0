package process

import (
	"context"
	"errors"

	"github.com/streambed/streambed"
)

// Parked is what background work returns in order to wait with no goroutine.
// A worker can have thousands of idle workflows, and a stack costs more than all else that is kept for one.
type Parked struct {
	// Notify arranges for a function, which does not block, to be called once there is something to do.
	Notify func(ready func())
	// Resume then carries on, unless the process has closed. If it fails, the work is retried from its start.
	Resume func() error
}

func (*Parked) Error() string { return "the work is waiting" }

// Background is work that is retried, as by [Process.Retry], and that can be [Parked].
type Background struct {
	Context context.Context
	// What and Stream name the work in logs and metrics.
	What   string
	Stream streambed.StreamID
	Work   func() error
	// Done is given the result.
	Done func(error)
}

// Begin starts work, unless the process has closed.
func (p *Process) Begin(b *Background) { p.carryOn(b, b.Work) }

func (p *Process) carryOn(b *Background, next func() error) {
	p.Go(func() {
		var parked *Parked
		err := p.Retry(b.Context, b.What, b.Stream, func() error {
			err := next()
			next = b.Work
			if errors.As(err, &parked) {
				return nil
			}
			return err
		})
		if parked == nil {
			b.Done(err)
			return
		}
		parked.Notify(func() { p.carryOn(b, parked.Resume) })
	})
}
