// Package protocol is what package provider asks of a store, beyond [streambed.Store].
// It is for those who implement or wrap a store, and may change in any release.
//
// A Workflow Task's [Effects] are staged before its completion is sent, and promoted
// once Temporal has accepted it. A task that reads first takes a [View] of its
// stream, which History records; its effects then carry a [Watch], which pins what
// the run has read and says what it is waiting for. [TaskStore.AwaitRun] tells a
// process when the run is behind and needs another task.
//
// Each method touches one stream and is safe to call again, and whatever one process
// begins, any other on the same store can finish. Package storetest checks all this.
package protocol
