package web

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/streambed/streambed/internal/lag"
)

const (
	// pieceBytes is how much of a body, either way, must move within the time allowed for a stall.
	pieceBytes = 64 << 10
	// shutdownGrace is how long a write may take once the handler has closed.
	shutdownGrace = time.Second
	// crowdedStall is the time allowed for a stall while other requests wait for the client's memory.
	crowdedStall = time.Second
)

// An output writes a response, and gives up on a client that stalls. Its first error is kept, and stops the rest.
type output struct {
	c       *call
	control *http.ResponseController
	err     error
	// extended is when the deadline was last set.
	extended time.Time
	unhook   func() bool
	// subscriber is set during a live read, if the provider keeps track of those.
	subscriber *lag.Subscriber

	mu              sync.Mutex
	closed, dropped bool
}

func (c *call) output() *output {
	o := &output{c: c, control: http.NewResponseController(c.w)}
	// The server's own deadline would cut a long poll short.
	_ = o.control.SetWriteDeadline(time.Time{})
	o.unhook = context.AfterFunc(c.serving, o.setDeadline)
	return o
}

// setDeadline leaves a writer that has no deadlines to its server's.
func (o *output) setDeadline() {
	o.mu.Lock()
	defer o.mu.Unlock()
	allowed := o.c.stall
	if o.c.serving.Err() != nil {
		allowed = shutdownGrace
	}
	if !o.closed && !o.dropped {
		_ = o.control.SetWriteDeadline(time.Now().Add(allowed))
	}
}

// drop ends the write that is under way, and those after it.
func (o *output) drop() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if !o.closed {
		o.dropped = true
		_ = o.control.SetWriteDeadline(time.Now())
	}
}

// holding runs writes of what the call has room for, and then releases that.
func (o *output) holding(writes func()) {
	defer o.c.hold(nil)
	if o.c.room != nil {
		o.c.room.Watch(crowdedStall, o.drop)
	}
	writes()
}

// extend gives the client time for the next piece. Doing so for every small write would cost more than it.
func (o *output) extend() {
	if time.Since(o.extended) > o.c.stall/32 {
		o.extended = time.Now()
		o.setDeadline()
	}
}

func (o *output) write(data []byte) {
	for len(data) > 0 && o.err == nil {
		o.extend()
		piece := data[:min(len(data), pieceBytes)]
		_, o.err = o.c.w.Write(piece)
		o.c.room.Moved()
		data = data[len(piece):]
	}
}

func (o *output) flush() {
	if o.err == nil {
		o.err = o.control.Flush()
	}
}

// close leaves a deadline for what is still to be sent. The writer may not be used once its handler has returned.
func (o *output) close() {
	o.extend()
	o.unhook()
	o.mu.Lock()
	defer o.mu.Unlock()
	o.closed = true
}
