// Package stack spares a short-lived goroutine the cost of growing its stack.
package stack

// frameBytes takes a new goroutine's stack to 8 KiB, which an append to the embedded store fits in.
const frameBytes = 5 << 10

// Grow enlarges the calling goroutine's stack. Call it first: the runtime adjusts
// every frame when it moves a stack, so that costs far less now than deep in a call.
//
//go:noinline
func Grow() {
	var frame [frameBytes]byte
	use(&frame)
}

//go:noinline
func use(*[frameBytes]byte) {}
