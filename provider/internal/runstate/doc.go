// Package runstate holds what the provider keeps in one instance of a workflow run: the
// buffer of its task, its position in its stream, its readers and its channels.
//
// All of it is deterministic: a replay builds the same state at the same points. The SDK
// runs one coroutine at a time, so nothing has a lock. The store and Temporal are behind a [Host].
//
// The position moves only by a look. The first time that code needs the position in a task,
// the run asks the store where the stream stands, and the task's stamp records the answer.
// A replay takes the answer from the stamp. Records below a position never change, so
// the rest of a read is the same whenever it is made.
//
// A run has one more position for each other stream that it reads (others.go). A sub-agent reads the stream that it shares in that way.
package runstate
