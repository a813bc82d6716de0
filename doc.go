// Package streambed is the vocabulary of a durable, offset-addressed stream store.
//
// A stream is one log. Its records have dense offsets from 0, across all its
// topics: Base is the oldest retained offset and End is one past the newest. A
// [Name] says whose stream it is; a [Store] resolves that name once to a
// [StreamID], which no other stream ever has. A [Cursor] is a position in one
// stream.
//
// Records arrive in two ways. A [Producer] appends them: each carries the
// producer's id, attempt and sequence, so that a retry lands once. Or a Temporal
// Workflow Task stages them, and they appear when the task is promoted. Either
// way no reader sees a record before it is on disk.
//
// Package engine is a Store embedded in the process. Package provider connects
// a Store to Temporal, and is where most programs start.
//
// # What a program uses
//
// With Temporal, only [Start], [Cursor], [Kind], [Policy], [Name], [Info],
// [ProducerOptions] and the errors. Without it, also [Producer] and the methods
// of [Store].
//
// Package protocol has the rest of what the provider asks of a store. Only code that
// implements or wraps a store needs it.
package streambed
