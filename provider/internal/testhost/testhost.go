// Package testhost joins package providertest to package provider, so that neither exports the joint.
package testhost

import (
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/worker"
)

// The test environment's defaults. The first workflow to start has this id's stream, whatever its own id.
const (
	Namespace  = "default-test-namespace"
	WorkflowID = "default-test-workflow-id"
)

// A Host is what a provider needs of a test environment.
type Host struct {
	Converter converter.DataConverter
	// Post runs f on the environment's loop, between workflow tasks. It is safe from any goroutine.
	Post func(f func())
	// Signal signals a workflow, from that loop.
	Signal func(workflowID, name string)
}

// Attach puts a provider in a test environment, and returns the interceptor to give it. Package provider sets it.
var Attach func(provider worker.Plugin, host Host) interceptor.WorkerInterceptor
