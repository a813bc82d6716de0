// Package channel is the rules of notification channels, on any [streambed.Store].
// Programs use them through package provider, which adds Temporal.
//
// A program needs only these names from here: [Notification], with its [Payload] and [Execution], to
// decode the body of a callback; [Listener] and [Subscription], which describe a channel; [ErrNotAllowed];
// and the limits [MaxPositionBytes], [MaxMetadataBytes] and [MaxCallbackBytes]. The rest serves
// package provider and the command line, and may change in any release.
//
// A channel says that some source has moved; each listener then reads the source from
// its own cursor. Its notifications are a bounded stream, its log, whose version is the
// latest counter. So a notify is one conditional write, whoever listens.
//
// Listeners pull. For each, the store has the counter that it has been told, and
// whichever process finds the log ahead of that tells it the latest. Nothing is queued,
// so notifications fold by themselves and a crash has nothing to lose. [Hub.TellRun]
// does this for a workflow run, and [Hub.CallBack] for HTTP callbacks.
//
// A stream's appends know nothing of its channel. The log is brought up to date from
// the stream when somebody looks, and follows it while somebody listens.
package channel
