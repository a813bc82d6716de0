package temporal

import (
	"context"
	"fmt"

	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/streambed/streambed"
)

// ErasedSignal has no argument, and tells a run that was waiting on its stream that this has been erased.
// A wake would not do: the server can lose it, and a run that only listens to channels would not notice it.
const ErasedSignal = "streambed.erased"

// SendErased sends [ErasedSignal]. The run takes it once, however often it is sent.
func (s Server) SendErased(ctx context.Context, run Run, store streambed.StoreID) error {
	return s.signal(ctx, run, store, ErasedSignal, "streambed-erased-"+run.ID, nil)
}

// CheckErased returns [streambed.ErrErased] if an event is [ErasedSignal], from a provider.
func CheckErased(event *historypb.HistoryEvent) error {
	signal := event.GetWorkflowExecutionSignaledEventAttributes()
	if signal.GetSignalName() == ErasedSignal && StampOf(signal.GetIdentity()).Store != "" {
		return streambed.ErrErased
	}
	return nil
}

// WorkflowOf returns the id of the workflow that has a run, or "" if the server's list has none.
func (s Server) WorkflowOf(ctx context.Context, runID string) (string, error) {
	resp, err := call(ctx, s, callTimeout, s.service.ListWorkflowExecutions,
		&workflowservice.ListWorkflowExecutionsRequest{Namespace: s.Namespace, Query: fmt.Sprintf("RunId = %q", runID), PageSize: 1})
	if len(resp.GetExecutions()) == 0 {
		return "", err
	}
	return resp.GetExecutions()[0].GetExecution().GetWorkflowId(), nil
}
