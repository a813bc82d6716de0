// Package lifecycle keeps each owned stream in step with its owner: a chain of workflow
// runs, or an activity. It gives a stream to the owner that it awaited, begins the chain's
// runs in it, applies the verdicts on its activities, closes it, reopens it, and deletes it once the owner's History is gone.
//
// [Reconciler.Reconcile] does all of that but the deleting. It compares the store with what
// Temporal says, and nextStep decides what to change. It can be called at any time, by any
// process, so the rest of the package only finds reasons to call it:
//
//   - a handle is opened (open.go);
//   - a worker has seen a run or an activity end (hint.go);
//   - a long poll returns, or the list of closed workflows names the owner (watch.go, closed.go);
//   - Temporal may have gone back in time (sweep.go), which is then undone (rollback.go);
//   - the stream's review falls due (review.go), which also applies retention (retention.go, archive.go, forget.go).
//
// A workflow also leaves marks in other streams than its own: by its activities (work.go, others.go),
// as a sub-agent (subagent.go, tree.go) and as a reader (readers.go). Its own stream lists them all, as work.
package lifecycle
