package main

import (
	"context"
	"strings"
	"sync"

	"go.temporal.io/api/workflowservice/v1"
	"google.golang.org/grpc"
)

// The points at which a workflow can be held, so that its worker ends there. The last two are in the task that takes "b".
const (
	// The provider's signal is never sent.
	signalOwed = "owed"
	// The signal is in History, and its task is lost.
	signalUnacknowledged = "unacknowledged"
	// The task is staged, and its completion is never sent.
	completionUnsent = "unsent"
	// The server takes the completion, and the provider never hears of it.
	completionAccepted = "accepted"
)

// faults stand between the provider and Temporal. Every map's key is a workflow's id, but that of workflows is a task's token.
type faults struct {
	mu        sync.Mutex
	armed     map[string]string
	tookB     map[string]bool
	tripped   map[string]bool
	workflows map[string]string
}

func newFaults() *faults {
	return &faults{armed: map[string]string{}, tookB: map[string]bool{}, tripped: map[string]bool{}, workflows: map[string]string{}}
}

func (f *faults) arm(id, fault string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.armed[id] = fault
}

func (f *faults) observe(id, echo string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.tookB[id] = f.tookB[id] || strings.HasPrefix(echo, "b")
}

func (f *faults) hasTripped(id string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.tripped[id]
}

// trips reports whether a workflow is to be held at this point.
func (f *faults) trips(id, point string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	inTask := point == completionUnsent || point == completionAccepted
	if f.armed[id] != point || (inTask && !f.tookB[id]) {
		return false
	}
	f.tripped[id] = true
	return true
}

func (f *faults) noteTask(task *workflowservice.PollWorkflowTaskQueueResponse) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.workflows[string(task.GetTaskToken())] = task.GetWorkflowExecution().GetWorkflowId()
}

func (f *faults) workflowOf(token []byte) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.workflows[string(token)]
}

// isStaged reports whether a workflow is held, or is about to be, with a stage that this process must not settle.
func (f *faults) isStaged(id string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.tookB[id] && (f.armed[id] == completionUnsent || f.armed[id] == completionAccepted)
}

func (f *faults) intercept(ctx context.Context, method string, req, reply any, conn *grpc.ClientConn, invoke grpc.UnaryInvoker, opts ...grpc.CallOption) error {
	var completes string
	switch req := req.(type) {
	case *workflowservice.SignalWorkflowExecutionRequest:
		if strings.HasPrefix(req.GetSignalName(), "streambed.") && f.trips(req.GetWorkflowExecution().GetWorkflowId(), signalOwed) {
			<-ctx.Done()
			return ctx.Err()
		}
	case *workflowservice.GetWorkflowExecutionHistoryReverseRequest:
		holdIf(f.isStaged(req.GetExecution().GetWorkflowId()))
	case *workflowservice.RespondWorkflowTaskCompletedRequest:
		completes = f.workflowOf(req.GetTaskToken())
		holdIf(f.trips(completes, completionUnsent))
	}
	if err := invoke(ctx, method, req, reply, conn, opts...); err != nil {
		return err
	}
	switch reply := reply.(type) {
	case *workflowservice.PollWorkflowTaskQueueResponse:
		f.noteTask(reply)
		if id := reply.GetWorkflowExecution().GetWorkflowId(); f.isStaged(id) || f.trips(id, signalUnacknowledged) {
			reply.Reset()
		}
	case *workflowservice.RespondWorkflowTaskCompletedResponse:
		f.noteTask(reply.GetWorkflowTask())
		holdIf(f.trips(completes, completionAccepted))
		if reply.GetWorkflowTask() != nil && f.trips(completes, signalUnacknowledged) {
			reply.WorkflowTask = nil
		}
	}
	return nil
}

// holdIf blocks until the process is killed.
func holdIf(held bool) {
	if held {
		select {}
	}
}
