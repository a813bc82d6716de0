// Package provider gives every Temporal workflow a durable stream, kept outside
// its History in a [streambed.Store].
//
// A [Provider] is one plugin for the client; workers built from that client
// inherit it, and a WorkflowReplayer takes the same value. A [Topic] is declared
// once, with its type, and is the way in from everywhere:
//
//   - In a workflow, [Topic.Publish] commits with the Workflow Task, and
//     [Topic.Reader] sees the same records at the same points on every replay.
//   - In an activity, [Topic.Producer] appends, and the records follow the activity's outcome.
//   - Anywhere else, [Topic.Subscribe] follows a [Stream] and [Topic.ProducerOn] appends to one.
//
// [SubscribeChannel], [LinkedChannel] and [Provider.Channels] are notification
// channels, which tell many workflows that a source has moved.
//
// The SDK and the server are unmodified. A task's effects are staged in the store
// before its completion is sent, the completion is stamped, and the stage is
// promoted if History holds the stamp. The stamp also records where the stream stood
// when the task read it, so History is the record of what the run saw. docs/design.md
// has both protocols.
package provider
