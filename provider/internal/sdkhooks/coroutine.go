package sdkhooks

import (
	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/workflow"
)

// TaskID returns the id of the event that started the current Workflow Task, in a replay too.
// The id of a task that the server discards is used again.
func TaskID(info *workflow.Info) int64 { return int64(info.GetCurrentHistoryLength()) }

// FailTask fails the Workflow Task, for the server to retry. It unwinds only the
// workflow's coroutine. A plain panic would fail the workflow under the FailWorkflow policy.
//
// The SDK offers this only to codecs, so it is asked for as one.
func FailTask(cause error) {
	_, err := converter.NewCodecDataConverter(converter.GetDefaultDataConverter(), failingCodec{cause}).ToPayload(nil)
	panic(err)
}

type failingCodec struct{ cause error }

func (c failingCodec) Encode([]*commonpb.Payload) ([]*commonpb.Payload, error) {
	return nil, converter.NewWorkflowTaskFailureError(c.cause)
}

func (c failingCodec) Decode(p []*commonpb.Payload) ([]*commonpb.Payload, error) { return c.Encode(p) }

// WithoutDeadlockDetection runs f, which may block, with the deadlock detector paused.
// The context can be that of any of the workflow's coroutines.
//
// The SDK offers this only to data converters, so it is asked for as one.
func WithoutDeadlockDetection(ctx workflow.Context, f func()) {
	paused := workflow.DataConverterWithoutDeadlockDetection(callingConverter{f: f})
	paused.(workflow.ContextAware).WithWorkflowContext(ctx).ToString(nil)
}

type callingConverter struct {
	converter.DataConverter
	f func()
}

func (c callingConverter) ToString(*commonpb.Payload) string {
	c.f()
	return ""
}

// Yield lets the other coroutines run, which restarts the deadlock detector. It does not end the task.
func Yield(ctx workflow.Context) {
	// In a selector's callback the SDK still counts the coroutine as blocked, and
	// would end the task at a yield. An Await that holds at once marks progress.
	_ = workflow.Await(ctx, func() bool { return true })
	asked := 0
	// The one error is a cancelled ctx, which the caller meets next.
	_ = workflow.Await(ctx, func() bool {
		asked++
		return asked > 1
	})
}
