package runstate

import (
	"errors"
	"fmt"

	sdktemporal "go.temporal.io/sdk/temporal"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/internal/flow"
	"github.com/streambed/streambed/protocol"
	"github.com/streambed/streambed/provider/internal/fault"
)

// The types of the application errors for an offset out of range. Package provider exports them.
const (
	TruncatedOffset    = "TruncatedOffset"
	TruncateOutOfRange = "TruncateOutOfRange"
)

// ErrDiffers is a [Source]'s way to say that it lacks what History read.
var ErrDiffers = errors.New("different data")

var errOtherStream = fmt.Errorf("%w: History names the stream of another workflow", fault.ErrReplayMismatch)

// checkStream makes sure that a view from History is of the stream that it should be, in this store.
func (p *position) checkStream(store streambed.StoreID, view *protocol.View) error {
	p.seenIn = store
	if !p.needsSource {
		return nil
	}
	ctx, cancel := p.run.storeContext()
	defer cancel()
	if err := p.run.config.Process.CheckStore(ctx, store, p.run.info.WorkflowExecution.ID); err != nil {
		return err
	}
	if p.run.config.Process.IsKnownLost(store) {
		p.lostStream = view.At.Stream
		return nil
	}
	err := p.identify(view.At.Stream)
	if view.At.IsStart() {
		// The run has lost nothing if a restore has taken the stream that it found empty.
		return flow.Ignore(err, streambed.ErrNotFound)
	}
	return err
}

// identify learns the stream's name, which its codec needs.
func (p *position) identify(id streambed.StreamID) error {
	if p.name.ID != "" {
		return nil
	}
	ctx, cancel := p.run.storeContext()
	defer cancel()
	info, err := p.run.config.Source.Describe(ctx, id)
	if err != nil {
		return p.explain(err)
	}
	if p.other == nil && info.Name.Run != p.run.Name().Run {
		return errOtherStream
	}
	p.name = info.Name
	return nil
}

// Vouches reports whether a view's digest covers a record that a run reading from floor could be given.
// Otherwise the record that it ends with may be gone.
func Vouches(view *protocol.View, floor int64) bool { return view.At.Offset > max(floor, view.Base) }

func (p *position) verify(view *protocol.View) error {
	offset := view.At.Offset
	if !p.needsSource || !p.placed || !Vouches(view, p.floor) || view.At.Stream == p.lostStream {
		return nil
	}
	if offset < p.digestsAt || offset >= p.digestsAt+int64(len(p.digests)) {
		ctx, cancel := p.run.storeContext()
		defer cancel()
		digests, err := p.run.config.Source.Digests(ctx, view.At.Stream, offset)
		if err != nil {
			return p.explain(err)
		}
		p.digests, p.digestsAt = digests, offset
	}
	if p.digests[offset-p.digestsAt] != view.Digest {
		return p.explain(fmt.Errorf("%w: the records below offset %d are not those that were read", ErrDiffers, offset))
	}
	return nil
}

// read returns a page from a cursor short of until, which the run has been shown. It may go past until.
func (p *position) read(from, until streambed.Cursor, topics []string) (streambed.Page, error) {
	if until.Stream == p.lostStream {
		return streambed.Page{}, p.refuseLostRead()
	}
	page, err := callStore(p.run, p.run.config.Source.Read, streambed.ReadRequest{Stream: until.Stream, Start: streambed.After(from), Topics: topics, Pinned: true})
	if err == nil && !page.More && page.Next.Compare(until) < 0 {
		err = &streambed.BeyondEndError{Offset: until.Offset, End: page.End}
	}
	if err != nil {
		return page, p.explain(err)
	}
	return page, nil
}

// explain names the failure of a read that History says must succeed.
func (p *position) explain(err error) error {
	if errors.Is(err, streambed.ErrErased) {
		return fault.ExplainErased(err)
	}
	missing := errors.Is(err, ErrDiffers) || errors.Is(err, streambed.ErrNotFound) || errors.Is(err, streambed.ErrRolledBack) ||
		errors.As(err, new(*streambed.TruncatedError)) || errors.As(err, new(*streambed.BeyondEndError))
	if missing {
		return fmt.Errorf("%w: workflow %q read records that are missing or changed; "+
			"was the stream deleted, or the export made from another History? If the store was restored, `streambed affected` says which event to reset to: %w",
			fault.ErrReplayMismatch, p.run.info.WorkflowExecution.ID, err)
	}
	return fmt.Errorf("streambed: reading the workflow's stream: %w", err)
}

// workflowError gives a truncated offset a type that survives being returned from the workflow.
func workflowError(err error) error {
	if truncated, ok := errors.AsType[*streambed.TruncatedError](err); ok {
		return sdktemporal.NewNonRetryableApplicationError(fmt.Sprintf("the stream's base is %d", truncated.Base), TruncatedOffset, err, truncated.Base)
	}
	return err
}
