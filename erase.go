package streambed

import "fmt"

// ErrErased says that an owned stream was erased, and that its owner can have no other. It matches [ErrNotFound] too.
// It reaches History as text, so it has its name in its message.
var ErrErased = fmt.Errorf("%w: it was erased (ErrErased)", ErrNotFound)

// An EraseRequest selects the streams of one id, or of all the ids with a prefix. It sets ID or Prefix.
type EraseRequest struct {
	// Owner, Namespace and ID are as in a [Name]. They select every stream that the id has had, with its
	// linked channels. For a workflow that includes its activities' own streams.
	Owner     Owner
	Namespace string
	ID        string
	// Prefix selects by the start of the ID, among the streams of every kind of owner and independent
	// channels. With a Namespace it keeps to that one, and so leaves out the streams that have none.
	Prefix string
}

// Validate returns an error matching [ErrInvalid], or a [*LimitError], if the request selects by nothing or in two ways.
func (r EraseRequest) Validate() error {
	switch {
	case r.ID == "" && r.Prefix == "":
		return fmt.Errorf("%w: an erasure needs an ID or a Prefix that is not empty", ErrInvalid)
	case r.Prefix != "" && (r.ID != "" || r.Owner != OwnerNone):
		return fmt.Errorf("%w: an erasure by Prefix covers every kind of owner; leave out the ID and the Owner", ErrInvalid)
	case r.Owner == OwnerWorkflowActivity:
		return fmt.Errorf("%w: the stream of a workflow's activity is erased with its workflow; use OwnerWorkflow", ErrInvalid)
	case r.Owner != OwnerNone && r.Namespace == "":
		return fmt.Errorf("%w: name the Namespace of the %s to erase", ErrInvalid, r.Owner)
	}
	return Name{Owner: r.Owner, Namespace: r.Namespace, ID: r.ID + r.Prefix}.Validate()
}

// An EraseResult says what one call of [Store.Erase] did.
type EraseResult struct {
	// Streams counts the streams and channels that the call found and deleted.
	Streams int
	// Scrubbed says that none of the store's files has their bytes any more.
	// It is false on PostgreSQL, whose files are the server's.
	Scrubbed bool
}
