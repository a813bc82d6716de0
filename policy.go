package streambed

import (
	"fmt"
	"time"
)

// A Policy truncates a stream as it grows, keeping the newest records within
// every limit that is set. The zero Policy keeps all.
//
// MaxRecords is applied with each append; the others in the background, within a few seconds.
type Policy struct {
	MaxRecords int64 `json:"maxRecords,omitempty"`
	// MaxBytes bounds the sum of the records' bodies.
	MaxBytes int64         `json:"maxBytes,omitempty"`
	MaxAge   time.Duration `json:"maxAge,omitempty"`
}

// Validate returns an error matching [ErrInvalid] if a limit is negative.
func (p Policy) Validate() error {
	if min(p.MaxRecords, p.MaxBytes, int64(p.MaxAge)) < 0 {
		return fmt.Errorf("%w: the policy %+v has a negative limit; 0 means none", ErrInvalid, p)
	}
	return nil
}
