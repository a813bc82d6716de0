package provider

import (
	"encoding/json"
	"fmt"
	"slices"

	commonpb "go.temporal.io/api/common/v1"

	"github.com/streambed/streambed"
)

// wakeSignal and wakeMessage are in recorded Histories.
const (
	wakeSignal  = "streambed.wake"
	wakeVersion = 1
)

// A wakeMessage is the signal's one argument. It holds positions only, so it passes no codec.
type wakeMessage struct {
	Version int               `json:"v"`
	Store   streambed.StoreID `json:"store"`
	streambed.Wake
}

// parseWake returns nil for a signal that holds no wake. One only gives a run its
// home; any other is in History for good, so failing on it would stop the run for good.
func parseWake(arg *commonpb.Payloads) (*wakeMessage, error) {
	wake := new(wakeMessage)
	if len(arg.GetPayloads()) == 0 {
		return nil, nil
	}
	err := json.Unmarshal(arg.GetPayloads()[0].GetData(), wake)
	switch {
	case wake.Version > wakeVersion:
		return nil, fmt.Errorf("%w: History has a wake of version %d, and this release reads %d; upgrade streambed", streambed.ErrInvalid, wake.Version, wakeVersion)
	case err != nil || wake.Version < 1 || wake.At.IsZero() || wake.Number < 1 || wake.Base < 0 || wake.Base > wake.At.Offset || wake.Lost.To > wake.Base:
		return nil, nil
	}
	return wake, nil
}

// isFor is false for a wake that a reset has copied from a later run of the chain, whose readers and pins are other ones.
func (w *wakeMessage) isFor(lineage string) bool { return w.Lineage == "" || w.Lineage == lineage }

// vouches reports whether a wake's digest covers a record that a run reading from floor could be given.
// Otherwise the record that it ends with may be gone.
func vouches(wake *streambed.Wake, floor int64) bool { return wake.At.Offset > max(floor, wake.Base) }

func (l *runLog) handleWake(arg *commonpb.Payloads) error {
	wake, err := parseWake(arg)
	if wake == nil || !wake.isFor(l.run.info.OriginalRunID) {
		return err
	}
	if l.stored {
		if err := l.run.link.p.checkHome(wake.Store, l.run.info.WorkflowExecution.ID); err != nil {
			return err
		}
		if mine, err := l.identify(wake.At.Stream); !mine {
			return err
		}
	}
	return l.show(&wake.Wake)
}

// show moves the run's view of its stream to a wake.
func (l *runLog) show(wake *streambed.Wake) error {
	if !l.seen.IsZero() && wake.At.Stream != l.seen.Stream {
		return nil
	}
	for _, place := range wake.Places {
		l.place(place, wake.At.Stream)
	}
	if l.seen.IsZero() || wake.At.Compare(l.seen) > 0 {
		l.seen = wake.At
	}
	l.base, l.acked, l.changed = max(l.base, wake.Base), max(l.acked, wake.Number), true
	if l.shown++; wake.Lost.From < wake.Lost.To && !slices.Contains(l.lost, wake.Lost) {
		l.lost = append(l.lost, wake.Lost)
		for _, r := range l.readers {
			if !slices.ContainsFunc(wake.Places, func(p streambed.Place) bool { return p.Reader == r.ID }) {
				r.unreadLost(wake.Lost)
			}
		}
	}
	if err := l.verify(wake); err != nil {
		return err
	}
	for _, r := range l.readers {
		if err := r.arm(); err != nil {
			return err
		}
	}
	return nil
}

// identify reports whether a stream is the run's own. Anyone who can signal could name another.
func (l *runLog) identify(id streambed.StreamID) (bool, error) {
	if l.name.Run != "" {
		return true, nil
	}
	ctx, cancel := l.storeContext()
	defer cancel()
	info, err := l.run.link.p.source.Describe(ctx, id)
	if err != nil {
		return false, l.explain(err)
	}
	if info.Name.Run != l.run.name().Run {
		return false, nil
	}
	l.name = info.Name
	return true, nil
}

func (l *runLog) place(place streambed.Place, stream streambed.StreamID) {
	at := slices.IndexFunc(l.readers, func(r *reader) bool { return r.ID == place.Reader && !r.Placed })
	if at < 0 {
		return
	}
	r := l.readers[at]
	r.Placed, r.position, r.scanned = true, place.From, place.From
	floor, reads := place.Floor(stream, r.Start.Skip)
	switch {
	case !reads:
		r.err = workflowError(place.Err(stream))
		return
	case floor > place.From.Offset:
		r.skipTo(place.From.Offset, floor)
	}
	if !l.placed || floor < l.floor {
		l.floor, l.placed = floor, true
	}
}

// verify checks that the store has the very records that the wake was made from.
func (l *runLog) verify(wake *streambed.Wake) error {
	offset := wake.At.Offset
	if !l.stored || !l.placed || !vouches(wake, l.floor) {
		return nil
	}
	if offset < l.digestsAt || offset >= l.digestsAt+int64(len(l.digests)) {
		ctx, cancel := l.storeContext()
		defer cancel()
		digests, err := l.run.link.p.source.Digests(ctx, wake.At.Stream, offset)
		if err != nil {
			return l.explain(err)
		}
		l.digests, l.digestsAt = digests, offset
	}
	if l.digests[offset-l.digestsAt] != wake.Digest {
		return l.explain(fmt.Errorf("%w: the records below offset %d are not those that were read", errDiffers, offset))
	}
	return nil
}
