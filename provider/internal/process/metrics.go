package process

import (
	"context"
	"errors"

	"go.temporal.io/sdk/client"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/provider/internal/fault"
)

// The provider's metrics. docs/deployment.md says what each means.
const (
	CommitLatency      = "streambed_commit_latency"
	TasksRefused       = "streambed_tasks_refused"
	AppendsRefused     = "streambed_appends_refused"
	StagesUnsettled    = "streambed_stages_unsettled"
	OldestStageSeconds = "streambed_oldest_stage_seconds"
	StagesSettled      = "streambed_stages_settled"
	Rollbacks          = "streambed_rollbacks"
	WakesSent          = "streambed_wakes_sent"
	BatchesSent        = "streambed_notify_signals_sent"
	WorkflowsAffected  = "streambed_workflows_affected"
	CallbacksFailed    = "streambed_callbacks_failed"
	BackgroundFailures = "streambed_background_failures"

	Subscribers          = "streambed_subscribers"
	SubscriberLagSeconds = "streambed_subscriber_lag_seconds"
	DecodeFailures       = "streambed_decode_failures"
	Appends              = "streambed_appends"
	RecordsAppended      = "streambed_records_appended"
	AppendLatency        = "streambed_append_latency"
)

// Count adds one to a counter that has a tag.
func Count(handler client.MetricsHandler, name, tag, value string) {
	handler.WithTags(map[string]string{tag: value}).Counter(name).Inc(1)
}

// Reason sorts the causes of a refused task or append into few enough to be a tag.
func Reason(cause error) string {
	switch {
	case errors.Is(cause, fault.ErrWrongStore):
		return "wrong_store"
	case errors.Is(cause, fault.ErrNotDrained):
		return "not_drained"
	case errors.Is(cause, streambed.ErrErased):
		return "erased"
	case errors.Is(cause, streambed.ErrRolledBack):
		return "rolled_back"
	case errors.Is(cause, streambed.ErrStreamClosed):
		return "closed"
	case errors.As(cause, new(*streambed.AbortedError)):
		return "aborted"
	case errors.As(cause, new(*streambed.StaleAttemptError)):
		return "stale_attempt"
	case errors.As(cause, new(*streambed.ConflictError)), errors.As(cause, new(*streambed.SequenceError)):
		return "conflict"
	case errors.As(cause, new(*streambed.NoSpaceError)):
		return "no_space"
	case errors.Is(cause, streambed.ErrStoreFailed), errors.Is(cause, streambed.ErrStoreClosed):
		return "store_stopped"
	case errors.Is(cause, context.DeadlineExceeded):
		return "timeout"
	}
	return "other"
}
