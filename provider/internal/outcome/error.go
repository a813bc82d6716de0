package outcome

import (
	sdktemporal "go.temporal.io/sdk/temporal"

	"github.com/streambed/streambed"
)

// Of returns the outcome that the error of an activity's future stands for. It is empty for none.
func Of(err error) streambed.Outcome {
	switch {
	case err == nil:
		return ""
	case sdktemporal.IsCanceledError(err):
		return streambed.Canceled
	case sdktemporal.IsTimeoutError(err):
		return streambed.TimedOut
	}
	return streambed.Failed
}
