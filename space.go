package streambed

import "fmt"

// A NoSpaceError refuses new records because the store's disk is nearly full. Nothing was written.
//
// Reading, truncating, deleting and settling tasks still work, and the same call succeeds once there is room.
type NoSpaceError struct {
	// FreeBytes is what the disk has left, and FloorBytes what the store keeps free.
	FreeBytes, FloorBytes int64
}

func (e *NoSpaceError) Error() string {
	return fmt.Sprintf("streambed: the disk has %d bytes free and the store keeps %d free; truncate or delete streams, or make room",
		e.FreeBytes, e.FloorBytes)
}
