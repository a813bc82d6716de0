// Package loss finds what a store that has gone back in time has lost of a workflow.
//
// History is the witness. Its stamps name each task that was staged, each position that the
// run was shown, and the last record of each activity. Whichever of these the store does not
// know is lost. The earliest of them is in the task to which the workflow must be reset.
package loss
