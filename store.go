package streambed

import (
	"context"
	"iter"
)

// A Store keeps streams. Package storetest is its conformance suite.
// A type that wraps one embeds the Store of package protocol, which has the provider's methods too.
//
// Every method is safe for concurrent use, touches one stream, and is safe to
// call again when its outcome is unknown, as after a cancelled context; but see
// Write. A change returns once it is durable, and no method shows anything that is
// not. A method given the id of no stream returns [ErrNotFound]. Errors match
// the context's own, and this package's with their fields, through any transport.
type Store interface {
	Appender

	// ID returns the store's identity, without waiting. It is empty while a store in another process has
	// yet to be reached for the first time. It is set once any call has succeeded, and never changes.
	ID() StoreID

	// Create returns the stream with this name, making it if there is none.
	//
	// Readers and producers may come before a workflow has a run id, so they use
	// its name without Run. The first Create with a Run adopts that stream: it
	// keeps its id and records, and answers to the new name only.
	Create(ctx context.Context, name Name, options CreateOptions) (Info, error)
	// Lookup returns the stream with exactly this name, or [ErrNotFound].
	Lookup(ctx context.Context, name Name) (Info, error)
	// Describe returns where a stream stands.
	Describe(ctx context.Context, stream StreamID) (Info, error)
	// DescribeProducer returns where a producer stands; the zero ProducerInfo if it never wrote.
	DescribeProducer(ctx context.Context, stream StreamID, producer string) (ProducerInfo, error)
	// Inspect returns a stream's producers and pins and, if asked, its topics and size. It is for operators.
	Inspect(ctx context.Context, req InspectRequest) (Inspection, error)
	// List returns streams ordered by owner, namespace, id, activity and run. An empty result is the end.
	List(ctx context.Context, req ListRequest) ([]Info, error)

	// Read returns the next page without waiting. The page may be empty short of
	// the end, when a topic filter or [Start.SkipSuperseded] has passed over much; go on
	// from its Next, with [Start.After].
	//
	// A start below the base is a [*TruncatedError], an offset past the end a [*BeyondEndError],
	// another stream's cursor [ErrForeignCursor], and a cursor after lost records [ErrRolledBack].
	// With [Start.SkipTruncated] the first is a page that holds one [Gap] notice.
	Read(ctx context.Context, req ReadRequest) (Page, error)
	// Follow yields the page that Read would return, then each page that has
	// records, waiting for them. It ends after yielding a page with Closed set,
	// or an error. A slow follower never holds up a writer.
	Follow(ctx context.Context, req ReadRequest) iter.Seq2[Page, error]

	// Write adds entries to a standalone stream or a channel, closes it, or both, atomically. It is
	// for writers that number their requests and not their records, or number nothing.
	//
	// Only a request that is [WriteRequest.Repeatable] is safe to send again. Closing a
	// closed stream, with no entries and no producer, does nothing. The refusals, in order,
	// are [*StaleAttemptError], [ErrStreamClosed], [*SequenceError] and [*VersionError];
	// also [*LimitError], [*NoSpaceError] and [ErrInvalid]. Write does not keep the entries.
	// A channel takes writes even when closed, since it may have yet to tell of its owner's last records.
	Write(ctx context.Context, req WriteRequest) (WriteResult, error)
	// Touch starts a stream's [Expiry.Idle] time again, if it has one. It also sets a workflow's [Info.Restart], if that is due.
	Touch(ctx context.Context, stream StreamID) error

	// Truncate hides the records below upTo at once; their space returns later.
	// At or below the base it does nothing. Past the end it is a [*BeyondEndError].
	Truncate(ctx context.Context, stream StreamID, upTo int64) error
	// CloseStream refuses further appends and lets followers end. A closed stream
	// keeps its first outcome. It is refused while the stream has a stage.
	CloseStream(ctx context.Context, stream StreamID, outcome Outcome) error
	// Delete removes a stream and frees its name. Its followers get [ErrNotFound].
	// Deleting a stream that does not exist does nothing.
	//
	// A standalone stream that a workflow has read is only closed and truncated at once. It goes when that History does.
	Delete(ctx context.Context, stream StreamID) error
	// Erase deletes the streams that req selects, whatever state they are in, and returns once no file of
	// the store has their records or names, nor those of streams deleted earlier; but see [EraseResult.Scrubbed].
	// It is the one method that touches many streams, and can take long. If it is cut short, call it again.
	//
	// From then on, an erased stream whose name has a Run answers [ErrErased], and so does Create with that name.
	Erase(ctx context.Context, req EraseRequest) (EraseResult, error)

	// Close releases the store. Calls that are waiting for records, and all later
	// ones, get [ErrStoreClosed]. Closing again does nothing.
	Close() error
}

// An Appender is the part of a [Store] that a [Producer] needs.
type Appender interface {
	// Append writes all the entries or none, and returns the cursor after the last.
	//
	// Entries whose sequence the attempt has already written are repeats: they
	// are compared, not written, however they were batched before and even if the
	// stream has closed. If all are repeats the cursor is the original one. A
	// repeat of a truncated record cannot be compared and is taken on trust; its
	// cursor is never later than the original.
	//
	// The first append of a newer attempt puts a [Superseded] notice before its
	// records, if any of the earlier ones stand. That append may have no entries, so
	// that a retry supersedes though it writes nothing; it returns the latest cursor.
	//
	// A stream with over 256 anonymous producers forgets those that have been idle for ten minutes.
	// Such a producer goes on as before, but its retry of an append from that long ago gets [ErrProducerForgotten].
	//
	// The refusals are [*ConflictError], [*StaleAttemptError], [*AbortedError],
	// [*SequenceError], [*LimitError], [*NoSpaceError], [ErrInvalid], [ErrRolledBack] and [ErrStreamClosed];
	// it is also refused while a workflow imports its earlier records.
	// Append does not keep the entries after it returns.
	Append(ctx context.Context, req AppendRequest) (Cursor, error)
}
