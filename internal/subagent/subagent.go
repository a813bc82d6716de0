// Package subagent makes and reads the producer ids of sub-agents: workflows that write to the stream of an ancestor.
// A producer id is the one label that records and notices both have, so it is where they name their workflow.
package subagent

import "strings"

// mark is in stored records. A workflow id is any text, so it comes last and needs no escaping.
const mark = ";workflow="

// Label returns a producer id that also names its workflow.
func Label(producer, workflowID string) string { return producer + mark + workflowID }

// Split undoes [Label]. The workflow id is empty for a producer that has none.
func Split(labelled string) (producer, workflowID string) {
	producer, workflowID, _ = strings.Cut(labelled, mark)
	return producer, workflowID
}

// Producer returns the id under which a run's own code publishes.
func Producer(run, workflowID string) string { return Label(run+"/tasks", workflowID) }
