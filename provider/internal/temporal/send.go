package temporal

import (
	"context"
	"errors"
	"fmt"
	"time"

	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	failurepb "go.temporal.io/api/failure/v1"
	"go.temporal.io/api/serviceerror"
	updatepb "go.temporal.io/api/update/v1"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/converter"
	"google.golang.org/grpc/codes"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/protocol"
)

const (
	// WakeUpdate is the id and the name of every wake, so a run has at most one in flight, whoever sends it.
	WakeUpdate = "streambed.wake"
	// ReplayUpdate is a wake that only an instance which has just replayed may answer.
	ReplayUpdate = "streambed.replay"
	// These keep runs that have no worker from holding the budget's slots. The server keeps the update after them.
	wakeTimeout, repeatedWakeTimeout = 500 * time.Millisecond, 2 * time.Second
)

// ErrTakesNoUpdate says that a run cannot be woken by an update, though a signal may reach it.
var ErrTakesNoUpdate = errors.New("the run takes no update")

// Wake causes a Workflow Task, by an update that the worker's provider rejects. So it leaves
// no event of its own, cannot fail a task that closes the run, and is not copied by a reset.
// It returns when the task has completed, or has kept it waiting for a while.
// Repeated says that the last wake moved nothing.
func (s Server) Wake(ctx context.Context, run Run, repeated bool) error {
	slots, timeout := s.clients.Budget.wakes, wakeTimeout
	if repeated {
		slots, timeout = s.clients.Budget.repeatedWakes, repeatedWakeTimeout
	}
	release, err := acquire(ctx, slots)
	if err != nil {
		return err
	}
	defer release()
	_, err = s.update(ctx, run, WakeUpdate, timeout)
	return wakeError(err)
}

// AskForReplay has a worker build a run's instance anew from History, and reports whether that has been done.
// The instance then checks all that the run has read, and states its readers and channels to the store.
func (s Server) AskForReplay(ctx context.Context, run Run) (done bool, _ error) {
	release, err := acquire(ctx, s.clients.Budget.repeatedWakes)
	if err != nil {
		return false, err
	}
	defer release()
	resp, err := s.update(ctx, run, ReplayUpdate, repeatedWakeTimeout)
	return resp.GetOutcome() != nil, wakeError(err)
}

// update sends one of the provider's own, whose id is its name.
func (s Server) update(ctx context.Context, run Run, name string, timeout time.Duration) (*workflowservice.UpdateWorkflowExecutionResponse, error) {
	return callOnce(ctx, s, timeout, s.service.UpdateWorkflowExecution, &workflowservice.UpdateWorkflowExecutionRequest{
		Namespace: s.Namespace, WorkflowExecution: run.execution(),
		WaitPolicy: &updatepb.WaitPolicy{LifecycleStage: enumspb.UPDATE_WORKFLOW_EXECUTION_LIFECYCLE_STAGE_ACCEPTED},
		Request:    &updatepb.Request{Meta: &updatepb.Meta{UpdateId: name, Identity: "streambed"}, Input: &updatepb.Input{Name: name}},
	})
}

// wakeError sorts the server's answers to a wake.
func wakeError(err error) error {
	// A task that keeps failing is retried anyway, and looks at the stream when it succeeds.
	if errors.As(err, new(*serviceerror.WorkflowNotReady)) {
		return nil
	}
	if exhausted, ok := errors.AsType[*serviceerror.ResourceExhausted](err); ok {
		switch exhausted.Cause {
		case enumspb.RESOURCE_EXHAUSTED_CAUSE_CONCURRENT_LIMIT:
			return fmt.Errorf("%w: %w", ErrTakesNoUpdate, err)
		case enumspb.RESOURCE_EXHAUSTED_CAUSE_BUSY_WORKFLOW:
			return nil // It is closing.
		}
	}
	switch serviceerror.ToStatus(err).Code() {
	case codes.DeadlineExceeded:
		return nil
	case codes.FailedPrecondition, codes.PermissionDenied, codes.Unimplemented:
		return fmt.Errorf("%w: %w", ErrTakesNoUpdate, err)
	}
	return err
}

// SendBatch signals a batch of notifications to a run, which takes it once however often it is sent.
func (s Server) SendBatch(ctx context.Context, run Run, store streambed.StoreID, batch protocol.ChannelBatch) error {
	return s.signal(ctx, run, store, BatchSignal, fmt.Sprintf("sbn-%s-%d", run.ID, batch.Number), jsonArgument(batch.Data))
}

// MarkUpgraded stops workers that know only version 1 from replaying a run that began with it.
// They read only a run's first stamp, and would miss what later ones say. But they refuse this signal by name.
func (s Server) MarkUpgraded(ctx context.Context, run Run, store streambed.StoreID) error {
	return s.signal(ctx, run, store, BindSignal, "streambed-v2-"+run.ID, jsonArgument([]byte(upgradeMark)))
}

func jsonArgument(data []byte) *commonpb.Payloads {
	metadata := map[string][]byte{converter.MetadataEncoding: []byte(converter.MetadataEncodingJSON)}
	return &commonpb.Payloads{Payloads: []*commonpb.Payload{{Metadata: metadata, Data: data}}}
}

// signal sends one of the provider's signals. The server takes one for each request id.
func (s Server) signal(ctx context.Context, run Run, store streambed.StoreID, name, requestID string, input *commonpb.Payloads) error {
	_, err := call(ctx, s, callTimeout, s.service.SignalWorkflowExecution, &workflowservice.SignalWorkflowExecutionRequest{
		Namespace: s.Namespace, WorkflowExecution: run.execution(), SignalName: name, Input: input,
		RequestId: requestID, Identity: Stamp{Store: store}.Onto("streambed"),
	})
	return err
}

// ErrSignalPending fails a task that would close its run ahead of one of the provider's signals.
var ErrSignalPending = errors.New("streambed: a notification arrived while the run was closing, so the task runs again")

// FailTask fails a Workflow Task, which the server then retries.
func (s Server) FailTask(ctx context.Context, token []byte, identity string, cause error) error {
	kind := enumspb.WORKFLOW_TASK_FAILED_CAUSE_WORKFLOW_WORKER_UNHANDLED_FAILURE
	if errors.Is(cause, ErrSignalPending) {
		// That is what the server itself would record, and what monitoring knows to be harmless.
		kind = enumspb.WORKFLOW_TASK_FAILED_CAUSE_UNHANDLED_COMMAND
	}
	_, err := call(ctx, s, callTimeout, s.service.RespondWorkflowTaskFailed, &workflowservice.RespondWorkflowTaskFailedRequest{
		Namespace: s.Namespace, TaskToken: token, Identity: identity, Cause: kind,
		Failure: &failurepb.Failure{
			Message: cause.Error(), Source: "streambed",
			FailureInfo: &failurepb.Failure_ApplicationFailureInfo{ApplicationFailureInfo: &failurepb.ApplicationFailureInfo{Type: "Streambed"}},
		},
	})
	return err
}
