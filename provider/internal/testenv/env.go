// Package testenv stands in for a Temporal server in the SDK's test environments, which have no
// connection and no task completions. Package providertest gives it to a provider as its store.
//
// Each effect commits as it is made. Wakes go through the environment's own loop, so that its clock never skips past one.
package testenv

import (
	"context"
	"sync"

	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/testsuite"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/channel"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/lifecycle"
	"github.com/streambed/streambed/provider/internal/process"
	"github.com/streambed/streambed/provider/internal/temporal"
)

// The test environment's defaults. The first workflow to start has this id's stream, whatever its own id.
const (
	Namespace  = "default-test-namespace"
	WorkflowID = "default-test-workflow-id"
)

// An Env is a store that wakes the workflows under test when it changes.
type Env struct {
	protocol.Store
	// Workflows is nil in an activity's test.
	Workflows *testsuite.TestWorkflowEnvironment

	converter converter.DataConverter
	process   *process.Process
	hub       *channel.Hub

	mu sync.Mutex
	// root is the id of the first workflow to start.
	root  string
	hosts map[streambed.Name]*host
	// activities are by the key in their header.
	activities map[string]*activityRun
}

// New returns an environment on a store.
func New(store protocol.Store, dc converter.DataConverter) *Env {
	return &Env{Store: store, converter: dc, hosts: map[streambed.Name]*host{}, activities: map[string]*activityRun{}}
}

// Orchestrate is called by the provider that is given the environment.
func (e *Env) Orchestrate(p *process.Process, hub *channel.Hub) lifecycle.Owners {
	e.process, e.hub = p, hub
	p.Clients.Add(&temporal.Client{Namespace: Namespace, Converter: func() converter.DataConverter { return e.converter }})
	return owners{e}
}

// rename returns the name that a stream has in the test.
func (e *Env) rename(name streambed.Name) streambed.Name {
	e.mu.Lock()
	defer e.mu.Unlock()
	name.Namespace, name.Run = Namespace, "test"
	if name.ID == e.root {
		name.ID = WorkflowID
	}
	return name
}

// Append implements [streambed.Store].
func (e *Env) Append(ctx context.Context, req streambed.AppendRequest) (streambed.Cursor, error) {
	defer e.changed()
	return e.Store.Append(ctx, req)
}

// Write implements [streambed.Store]. A notification is one.
func (e *Env) Write(ctx context.Context, req streambed.WriteRequest) (streambed.WriteResult, error) {
	defer e.changed()
	return e.Store.Write(ctx, req)
}

// Truncate implements [streambed.Store].
func (e *Env) Truncate(ctx context.Context, stream streambed.StreamID, upTo int64) error {
	defer e.changed()
	return e.Store.Truncate(ctx, stream, upTo)
}

// CloseStream implements [streambed.Store].
func (e *Env) CloseStream(ctx context.Context, stream streambed.StreamID, outcome streambed.Outcome) error {
	defer e.changed()
	return e.Store.CloseStream(ctx, stream, outcome)
}

// changed wakes the runs that read or listen.
func (e *Env) changed() {
	var due []*host
	e.mu.Lock()
	for _, h := range e.hosts {
		if h.receives.Load() {
			due = append(due, h)
		}
	}
	e.mu.Unlock()
	for _, h := range due {
		h.postWake()
	}
}

// owners are always running, and always here.
type owners struct{ env *Env }

func (o owners) Open(ctx context.Context, _ *temporal.Client, req lifecycle.OpenRequest) (streambed.Info, error) {
	return o.env.Create(ctx, o.env.rename(req.Name), streambed.CreateOptions{})
}

func (o owners) Status(_ context.Context, _ *temporal.Client, name streambed.Name) (lifecycle.Status, error) {
	status := lifecycle.Status{Name: o.env.rename(name)}
	o.env.mu.Lock()
	defer o.env.mu.Unlock()
	if h := o.env.hosts[status.Name]; h != nil {
		status.Run = h.runID
	}
	return status, nil
}

func (owners) Cluster(context.Context, *temporal.Client) string { return "" }

func (owners) RunBounds(context.Context, *temporal.Client, *streambed.Info, string) (protocol.Range, error) {
	return protocol.Range{To: lifecycle.Unbounded}, nil
}

func (o owners) Watch(streambed.StreamID) (context.Context, func()) {
	return o.env.process.Context, func() {}
}

func (owners) Guard(*temporal.Client, streambed.StreamID) func(context.Context) error { return nil }

func (owners) OpenedByActivity([]byte, streambed.Name) {}
