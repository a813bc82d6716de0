package streambed

import (
	"cmp"
	"fmt"
	"math"
)

// CreateOptions are the settings of a new stream.
type CreateOptions struct {
	// Policy truncates the stream as it grows. For a standalone stream that exists
	// it must be the same, or the error is [ErrPolicyDiffers]. If set, it
	// replaces the policy of a stream that this call adopts.
	Policy Policy
	// Cluster is, for a stream whose owner has been seen, the id of the namespace
	// that it was seen in. Only that one is believed when it says the owner is gone.
	Cluster string
	// AfterLoss says that the owner's stream was in a store that is lost. A stream that this call makes or adopts
	// gets a [Gap] notice, and a read after a cursor of any older stream starts there. See [DeclareLost].
	AfterLoss bool
	// First says that the owner's History shows no use of a stream, so a new one cannot be in place of one that a restore has lost.
	First bool

	// The rest is for standalone streams alone.

	// ContentType is the media type of the stream's bodies, for package web. It is
	// a name, as [ValidateName] checks. A stream that exists keeps its own.
	ContentType string
	// Expiry, like Policy, must be the same for a standalone stream that exists. A
	// stream that awaits its owner may have one too, until it is adopted or has a record.
	Expiry Expiry
	// Entries are a new stream's first records, and Close, if set, closes it after
	// them: nobody sees it without these. A stream that exists is left as it is.
	Entries []Entry
	Close   Outcome
	// Exclusive refuses a stream that exists, with [ErrExists], even if an earlier try of this call made it.
	Exclusive bool
}

// Validate returns an error matching [ErrInvalid], or a [*LimitError], if a stream of this name cannot have the options.
func (o *CreateOptions) Validate(name Name) error {
	expires := !o.Expiry.Equal(Expiry{}) && (name.Run != "" || name.Channel != "")
	if name.Owner != OwnerNone && (o.ContentType != "" || expires || len(o.Entries) > 0 || o.Close != "" || o.Exclusive) {
		return fmt.Errorf("%w: the stream of %s takes a policy and a cluster; the other options are for standalone streams", ErrInvalid, name)
	}
	return cmp.Or(o.Policy.Validate(), validateOptional("content type", o.ContentType), o.Expiry.Validate(), o.Close.Validate(), validateEntries(o.Entries))
}

// An AppendRequest is a batch of entries from one attempt of one producer.
type AppendRequest struct {
	Stream StreamID
	// Producer is not empty, and at most [MaxIDBytes] of UTF-8.
	Producer string
	// Attempt is 1 or more.
	Attempt int64
	// Sequence is that of the first entry. Each attempt counts from 0.
	Sequence int64
	// Entries is not empty, except to begin a retry: see [Appender].
	Entries []Entry
	// Sent is set by an anonymous [Producer]: when it first tried this append, in Unix milliseconds.
	// It tells a new append from a retry once the stream has forgotten the producer.
	Sent int64
	// After, if set, is the cursor that the producer's last append returned. The
	// request is refused with [ErrRolledBack] if the store has lost that append.
	After Cursor
}

// Validate returns an error matching [ErrInvalid], or a [*LimitError], if no stream would take the request.
func (r *AppendRequest) Validate() error {
	switch {
	case r.Producer == "":
		return fmt.Errorf("%w: an append needs a producer id, so that a retry can be told", ErrInvalid)
	case r.Attempt < 1:
		return fmt.Errorf("%w: attempt %d; attempts count from 1", ErrInvalid, r.Attempt)
	case r.Sequence < 0 || r.Sequence > math.MaxInt64-MaxBatchRecords:
		return fmt.Errorf("%w: sequence %d is out of range", ErrInvalid, r.Sequence)
	case len(r.Entries) == 0 && (r.Attempt == 1 || r.Sequence != 0):
		return fmt.Errorf("%w: an append needs at least one entry", ErrInvalid)
	case !r.After.IsZero() && r.After.Stream != r.Stream:
		return fmt.Errorf("%w: an append cannot come after a cursor of another stream", ErrInvalid)
	}
	if err := validateID("producer", r.Producer); err != nil {
		return err
	}
	return validateEntries(r.Entries)
}

// A ReadRequest selects records of one stream.
type ReadRequest struct {
	Stream StreamID
	Start  Start
	// Topics keeps only these topics, and notices. Empty keeps all.
	Topics []string
	// Limit bounds the records in a page, notices included. 0 means [MaxPageRecords].
	Limit int
	// Pinned lets a replay start below the base, in a range that its run has
	// pinned. A page stops short of records that are no longer on disk, and a
	// read that starts at one gives a [*TruncatedError].
	Pinned bool
	// Reuse lets [Store.Follow] overwrite a page's records and bodies once the loop
	// asks for the next page, which makes catching up about three times as fast.
	Reuse bool
	// AsOf, unless it is 0, makes [Start.SkipSuperseded] go only by the notices up to this offset. A read
	// that will stop there sets it, or a retry between its pages could leave it with part of an attempt.
	AsOf int64
}

// Validate returns an error matching [ErrInvalid], or a [*LimitError], if no stream could answer the request.
func (r *ReadRequest) Validate() error {
	if r.Limit < 0 {
		return fmt.Errorf("%w: the page limit %d is negative", ErrInvalid, r.Limit)
	}
	if r.AsOf < 0 {
		return fmt.Errorf("%w: a read cannot be as of the negative offset %d", ErrInvalid, r.AsOf)
	}
	if r.Start.Origin == FromCarried {
		return fmt.Errorf("%w: only a reader in a workflow can resume from an earlier run; start after a cursor", ErrInvalid)
	}
	if err := r.Start.Validate(); err != nil {
		return err
	}
	return validateTopics(r.Topics)
}

// A Page is a run of records in order. Other readers may share its records and
// their bodies: keep them as long as you like, but do not change them.
type Page struct {
	Records []Record
	// Next is where to go on. It is also past the records that the filter left out.
	Next Cursor
	// Base and End are the stream's, as of this read.
	Base, End int64
	// More says that Next is short of the stream's end.
	More bool
	// Closed is the stream's outcome if it is closed and nothing follows this page, and else empty.
	Closed Outcome
}

// A ListRequest selects streams. The zero ListRequest starts a list of them all.
type ListRequest struct {
	// Prefix, if set, keeps the streams with its Owner and Namespace whose ID starts with its ID.
	Prefix *Name
	// After, if set, is the last name of the previous call.
	After *Name
	// Limit bounds the result. 0, or anything over 1,000, means 1,000.
	Limit int
	// Channels lists the logs of notification channels, which are otherwise left out, and nothing else.
	Channels bool
}
