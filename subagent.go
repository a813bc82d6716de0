package streambed

import "github.com/streambed/streambed/internal/subagent"

// Workflow returns the id of the sub-agent that the record or notice is of: a workflow that shares
// the stream of an ancestor, or one of its activities. It is empty for all other producers.
func (r *Record) Workflow() string {
	_, workflowID := subagent.Split(r.Producer)
	return workflowID
}
