package protocol

import (
	"time"

	"github.com/streambed/streambed"
)

// StreamChannelPrefix starts the names of streams' channels, and no others. That of a standalone stream ends with its id, so it is erased with it.
const StreamChannelPrefix = "stream/"

// A StrandedError is [streambed.ErrErased] for a stream on which a run may still be waiting. Such a stream is
// listed by [TaskStore.Pending] as watched, until CloseStream says that the run has been told.
type StrandedError struct {
	// The workflow's id was erased, so these are all that is known of the run.
	Cluster, Namespace, Run string
	ErasedAt                time.Time
}

func (e *StrandedError) Error() string { return streambed.ErrErased.Error() }
func (e *StrandedError) Unwrap() error { return streambed.ErrErased }
