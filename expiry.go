package streambed

import (
	"fmt"
	"time"
)

// An Expiry says when a stream is deleted. The zero Expiry is never.
// The store does it in the background, within a few seconds; until then the stream is like any other.
type Expiry struct {
	// Idle is how long the stream may go with no append, write or [Store.Touch]. Reads do not count.
	// It may last longer by an eighth of this, or by a minute if that is less.
	Idle time.Duration `json:"idle,omitempty"`
	// At is a fixed time.
	At time.Time `json:"at,omitzero"`
}

// Equal reports whether e and other mean the same.
func (e Expiry) Equal(other Expiry) bool { return e.Idle == other.Idle && e.At.Equal(other.At) }

// Validate returns an error matching [ErrInvalid] if no stream can have this expiry.
func (e Expiry) Validate() error {
	switch year := e.At.UTC().Year(); {
	case e.Idle < 0:
		return fmt.Errorf("%w: the idle time %v is negative; 0 means none", ErrInvalid, e.Idle)
	case e.Idle > 0 && !e.At.IsZero():
		return fmt.Errorf("%w: a stream expires when idle or at a fixed time, not both", ErrInvalid)
	case year < 1 || year > 9999:
		return fmt.Errorf("%w: a stream cannot expire in the year %d", ErrInvalid, year)
	}
	return nil
}
