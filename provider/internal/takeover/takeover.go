// Package takeover joins package workflowstreams to package provider, so that neither exports the joint.
package takeover

import (
	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/workflow"

	"github.com/streambed/streambed"
)

// A Run is what package workflowstreams needs of a workflow run.
type Run interface {
	// Header returns a field of the header that the run was started with, or nil.
	Header(key string) *commonpb.Payload
	// AtReturn has f run, on the workflow's own coroutine, after the workflow function has
	// returned err. It takes one function, and reports false for another.
	AtReturn(f func(ctx workflow.Context, err error)) bool
	// Import has the records that publish publishes, with this very ctx, take these offsets.
	// If they cannot, or publish fails, so does the task.
	Import(ctx workflow.Context, offsets streambed.Range, publish func() error)
	// Unhurried runs f with the deadlock detector paused.
	Unhurried(ctx workflow.Context, f func())
	// Yield lets other coroutines run, which restarts the deadlock detector.
	Yield(ctx workflow.Context)
}

// Of returns the run of a workflow's context. Package provider sets it.
var Of func(workflow.Context) Run
