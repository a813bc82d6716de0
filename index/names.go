package index

import (
	"bytes"
	"cmp"
	"fmt"

	"github.com/streambed/streambed"
)

// The functions here read and write names. A store runs them, and Delete, one
// at a time for names that share an ID.

// Lookup returns the id of the stream with this name, or [streambed.ErrNotFound].
func Lookup(view View, name streambed.Name) (streambed.StreamID, error) {
	if err := name.Validate(); err != nil {
		return streambed.StreamID{}, err
	}
	data, err := view.Get(nameKey(name))
	if err != nil {
		return streambed.StreamID{}, err
	}
	if data == nil {
		return streambed.StreamID{}, fmt.Errorf("%w: %s", cmp.Or(refuseErased(view, name), streambed.ErrNotFound), name)
	}
	return parseID(data)
}

// Create makes a stream, under a name that [Lookup] did not find and an id never used before, from options that have passed their Validate.
func Create(tx *Tx, id streambed.StreamID, name streambed.Name, options streambed.CreateOptions) *Stream {
	head := Head{ID: id, Name: name, Created: tx.Now.UnixMilli(), Policy: options.Policy, Epoch: tx.Epoch}
	if !options.First {
		head.noteRestart(tx, true)
	}
	head.Cluster, head.ContentType = options.Cluster, options.ContentType
	head.Expiry = streambed.Expiry{Idle: options.Expiry.Idle, At: options.Expiry.At.UTC()}
	if at := head.Expiry.At; !at.IsZero() {
		head.ExpiresAt = max(at.UnixMilli()+1, atOnce)
	}
	head.use(tx.Now)
	if options.AfterLoss {
		head.noteLoss(tx)
	}
	head.addRecords(tx, options.Entries, "", 1, 0)
	if options.Close != "" {
		head.close(tx, options.Close)
	}
	head.reviewNow(tx)
	s := new(Stream)
	tx.set(nameKey(name), id[:])
	s.save(tx, head)
	return s
}

// Recreate answers a creation that found the stream there.
func (s *Stream) Recreate(tx *Tx, options streambed.CreateOptions) error {
	switch h := &s.Head; {
	case options.Exclusive:
		return fmt.Errorf("%w: %s", streambed.ErrExists, h.Name)
	case h.Name.Owner != streambed.OwnerNone:
		s.noteUse(tx)
	case !h.Expiry.Equal(options.Expiry):
		return fmt.Errorf("%w: %s has the expiry %+v, not %+v", streambed.ErrPolicyDiffers, h.Name, h.Expiry, options.Expiry)
	case h.Policy != options.Policy:
		return fmt.Errorf("%w: %s has %+v, not %+v", streambed.ErrPolicyDiffers, h.Name, h.Policy, options.Policy)
	}
	return nil
}

// Adopt gives a stream that awaited its owner that owner's run.
func (s *Stream) Adopt(tx *Tx, run string, options streambed.CreateOptions) {
	head := s.Head
	tx.delete(nameKey(head.Name))
	head.Name.Run, head.Cluster = run, options.Cluster
	head.Policy = cmp.Or(options.Policy, head.Policy)
	head.keepLast()
	if options.AfterLoss {
		head.noteLoss(tx)
	}
	// What was learnt of the stream while it had no owner is stale.
	head.Generation++
	head.reviewNow(tx)
	tx.set(nameKey(head.Name), head.ID[:])
	s.save(tx, head)
}

// Listed is one stream in a list.
type Listed struct {
	Name streambed.Name
	ID   streambed.StreamID
}

// List returns the streams that req selects, in order of name.
func List(view View, req streambed.ListRequest) (listed []Listed, err error) {
	if req.Limit < 0 {
		return nil, fmt.Errorf("%w: the list limit %d is negative", streambed.ErrInvalid, req.Limit)
	}
	span := names(req.Channels)
	if req.Prefix != nil {
		span = under(namePrefix(*req.Prefix, req.Channels))
	}
	lo, hi := span.Lo, span.Hi
	if req.After != nil {
		if after := justAfter(nameKey(*req.After)); bytes.Compare(after, lo) > 0 {
			lo = after
		}
	}
	if bytes.Compare(lo, hi) >= 0 {
		return nil, nil
	}
	limit := min(cmp.Or(req.Limit, maxListed), maxListed)
	err = view.Scan(lo, hi, Ascending, func(key, value []byte) (bool, error) {
		name, err := parseNameKey(key)
		if err != nil {
			return false, err
		}
		id, err := parseID(value)
		listed = append(listed, Listed{Name: name, ID: id})
		return len(listed) < limit, err
	})
	return listed, err
}
