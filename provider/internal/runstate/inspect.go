package runstate

import "go.temporal.io/sdk/workflow"

// Host returns the run's host, which is nil until its workflow function starts.
func (r *Run) Host() Host { return r.host }

// Root returns the context of the workflow function, inside the user's interceptors.
func (r *Run) Root() workflow.Context { return r.root }

// Published returns how many entries the present task has to commit so far.
func (r *Run) Published() int { return r.buffer.count() }
