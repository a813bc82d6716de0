// Package index holds the rules of a stream: offsets, dedupe, fencing, stages,
// looks, truncation and pins, and the keys under which they are kept. Every
// store uses it, so that each rule is written once. Programs do not, and its API
// may change in any release.
//
// It does no I/O and reads no clock. An operation takes a [Tx], which carries the
// time and a [View] of the stream's keys, and either refuses, changing nothing,
// or updates the [Stream] and leaves its writes in the Tx. The store applies those
// atomically, runs one operation on a stream at a time, and shows readers the new
// [Head] once the writes are durable.
//
// Segments are the truth. An append writes its segments and nothing else: the
// head and the producers are checkpointed now and then, and [Load] rolls them
// forward over the segments that follow. Writing them with every append was
// rejected because it triples the keys written for a one-token append.
package index
