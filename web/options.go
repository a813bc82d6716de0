package web

import (
	"cmp"
	"fmt"
	"log/slog"
	"time"

	"github.com/streambed/streambed"
)

// Options are a [Handler]'s settings. The zero Options are safe.
type Options struct {
	// Origins are the other origins, such as "https://app.example.com", whose pages
	// may use the handler, with their cookies. "*" is every origin, without cookies.
	Origins []string
	// LongPollTimeout is how long a long poll waits for a record. 0 means 20 seconds.
	LongPollTimeout time.Duration
	// MaxBodyBytes bounds a request's body. 0 means 16 MiB; the most is [streambed.MaxBatchBytes].
	MaxBodyBytes int
	// MemoryBytes is the budget for requests and responses in flight. Past it a request waits, and
	// after 20 seconds is answered 503. 0 means 160 MiB, and less than 16 MiB counts as that.
	// The handlers and gRPC servers of a process that set the same value share one budget, so none of those may be another's store.
	MemoryBytes int64
	// Console adds a page at / for operators, the list of streams at /v1/streams, and the page's own routes below /v1/console/.
	Console bool
	// Activities lets activities in any language append to their workflows' streams, if the
	// authorizer allows [AppendAsActivity]. It needs a Provider.
	Activities bool
	// LinkKeys, if set, let in a read that has a [Link] which they accept. The authorizer is not asked about a request that has a link.
	LinkKeys *LinkKeys
	// Namespace is that of the workflows and activities in requests that name none, and of the client
	// whose codec standalone streams use. Empty means the provider's, or else "default".
	Namespace string
	// Logger gets the failures that are not the client's. Nil means [slog.Default].
	Logger *slog.Logger
	// Provider is set by a provider's Handler method. Nil means the store alone.
	Provider Provider
}

func (o *Options) complete() error {
	switch {
	case o.LongPollTimeout < 0:
		return fmt.Errorf("%w: the long-poll timeout %v is negative", streambed.ErrInvalid, o.LongPollTimeout)
	case o.MemoryBytes < 0:
		return fmt.Errorf("%w: MemoryBytes is negative", streambed.ErrInvalid)
	case o.MaxBodyBytes < 0 || o.MaxBodyBytes > streambed.MaxBatchBytes:
		return fmt.Errorf("%w: MaxBodyBytes is %d; it can be from 0 to %d", streambed.ErrInvalid, o.MaxBodyBytes, streambed.MaxBatchBytes)
	}
	o.LongPollTimeout = cmp.Or(o.LongPollTimeout, 20*time.Second)
	o.MaxBodyBytes = cmp.Or(o.MaxBodyBytes, 16<<20)
	o.Logger = cmp.Or(o.Logger, slog.Default())
	return nil
}
