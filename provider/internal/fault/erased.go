package fault

import (
	"errors"
	"fmt"

	"github.com/streambed/streambed"
)

var errRunErased = fmt.Errorf("%w; this workflow cannot go on without its stream, so terminate it, and start it again if it is still wanted", streambed.ErrErased)

// ExplainErased returns the cause of a task's failure, which says what to do if the workflow's stream was erased.
func ExplainErased(cause error) error {
	if errors.Is(cause, streambed.ErrErased) {
		return errRunErased
	}
	return cause
}
