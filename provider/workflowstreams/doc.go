// Package workflowstreams serves the clients of Temporal's Workflow Streams
// library, in any language, from a workflow's Streambed stream. They publish and
// subscribe unchanged, at the offsets that every other reader sees.
//
// [Serve] takes the place of the library's workflow side, and imports the state
// that a run on that library handed on. docs/workflow-streams.md maps its calls to ours.
package workflowstreams
