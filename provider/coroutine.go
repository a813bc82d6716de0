package provider

import (
	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/workflow"
)

// The SDK offers two things that the provider needs only to data converters, so here they are asked for as one.

// failTask fails the Workflow Task, for the server to retry. It unwinds only the
// workflow's coroutine. A plain panic would fail the workflow under the FailWorkflow policy.
func failTask(cause error) {
	_, err := converter.NewCodecDataConverter(converter.GetDefaultDataConverter(), failingCodec{cause}).ToPayload(nil)
	panic(err)
}

type failingCodec struct{ cause error }

func (c failingCodec) Encode([]*commonpb.Payload) ([]*commonpb.Payload, error) {
	return nil, converter.NewWorkflowTaskFailureError(c.cause)
}

func (c failingCodec) Decode(p []*commonpb.Payload) ([]*commonpb.Payload, error) { return c.Encode(p) }

// unhurried runs f, which waits for the store, with the deadlock detector paused.
func unhurried(ctx workflow.Context, f func()) {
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

// letOthersRun yields without ending the task.
func letOthersRun(ctx workflow.Context) {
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
