// Package engine is the embedded [streambed.Store]: one directory, on Pebble, held by one process.
//
// Package index decides; the engine persists and notifies. A write runs the
// rules under its stream's lock and joins the open group, and one committer
// turns each group into one synced Pebble batch. Pebble shows a batch before its
// sync ends, so readers never go by Pebble: they go by a snapshot of the stream's
// head, the durable watermark, which the committer moves after the sync.
//
// A large append is first synced to a file of its stream's, and its batch holds
// only pointers: see files.go.
//
// Followers sleep on that snapshot and share a bounded tail of recent records.
// One that falls behind the tail reads from disk. A background pass merges small
// segments and reclaims truncated ones.
//
// After a disk error the store stops: every call returns [streambed.ErrStoreFailed]
// until it is reopened. It never exits or panics. docs/operations.md covers that,
// a full disk, [Store.Verify] and [Store.Backup].
package engine
