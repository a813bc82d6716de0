package runstate

import (
	"errors"

	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed/provider/internal/fault"
)

// AddToSelector adds a case that calls take whenever [Reader.Take] would not wait.
func (r *Reader) AddToSelector(ctx workflow.Context, selector workflow.Selector, take func()) {
	if r.ready == nil {
		r.ready = workflow.NewBufferedChannel(ctx, 1)
	}
	r.selected = !errors.Is(r.err, fault.ErrReaderClosed)
	r.rearm(ctx)
	selector.AddReceive(r.ready, func(token workflow.ReceiveChannel, _ bool) {
		token.ReceiveAsync(nil)
		r.yieldSometimes(ctx)
		r.refill(ctx)
		// Another coroutine may have taken the record since the case became ready.
		if r.selected && r.canTake() {
			take()
		}
	})
	if r.err == nil {
		r.position.follow()
	}
}

// arm brings the selectors' token up to date.
func (r *Reader) arm() error {
	if !r.selected {
		return nil
	}
	// Only a coroutine can record a page, so that reader's case is ready whenever it may have one.
	if !r.recorded {
		if err := r.fill(); err != nil {
			return err
		}
	}
	if r.starved() || r.canTake() {
		r.ready.SendAsync(true)
	} else {
		r.ready.ReceiveAsync(nil)
	}
	return nil
}

// rearm is arm for a coroutine.
func (r *Reader) rearm(ctx workflow.Context) {
	if r.selected {
		r.refill(ctx)
		_ = r.arm() // Once filled, it cannot fail.
	}
}
