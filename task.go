package streambed

import "time"

// A Task is one attempt at a Workflow Task. [Info] lists those that are staged.
type Task struct {
	// ID is unique to the attempt, and is its stamp in History.
	ID string `json:"id"`
	// Run and Started, the id of its WorkflowTaskStarted event, say where to look for that stamp.
	Run     string `json:"run"`
	Started int64  `json:"started"`
	// Workflow is set if the run is not of the stream's owner, but of a sub-agent in the same namespace.
	Workflow string `json:"workflow,omitempty"`
	// Token lets another process fail the attempt, so that its fate is certain.
	Token []byte `json:"token,omitempty"`
	// Staged is when the store took the stage. The store sets it.
	Staged time.Time `json:"staged,omitzero"`
}
