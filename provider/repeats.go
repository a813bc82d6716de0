package provider

import (
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/streambed/streambed"
)

// The store tells a repeat by its bytes, but encryption may give other bytes each time. So repeats are compared before the codec.

// withStoredBytes returns a request's entries, with those that repeat a stored record replaced by that record's.
// At one whose content differs it moves the conflict there, and returns it.
func (w *writer) withStoredBytes(req *streambed.AppendRequest, page []streambed.Record, conflict *streambed.ConflictError) ([]streambed.Entry, error) {
	var repeated []*streambed.Record
	var stored, sent []streambed.Entry
	for i := range page {
		r := &page[i]
		at := r.Sequence - req.Sequence
		if !r.Kind.IsNotice() && r.Producer == req.Producer && r.Attempt == req.Attempt && at >= 0 && at < int64(len(req.Entries)) {
			repeated, stored, sent = append(repeated, r), append(stored, r.Entry), append(sent, req.Entries[at])
		}
	}
	var codecs []*codec
	for _, c := range w.codecs.Range {
		codecs = append(codecs, c.(*codec))
	}
	same, err := sameContent(codecs, stored, sent)
	if err != nil {
		return nil, fmt.Errorf("streambed: comparing a repeat with offset %d: %w", repeated[same].Offset, err)
	}
	if same < len(repeated) {
		conflict.Sequence, conflict.Offset = repeated[same].Sequence, repeated[same].Offset
		return nil, conflict
	}
	entries := slices.Clone(req.Entries)
	for _, r := range repeated {
		entries[r.Sequence-req.Sequence] = r.Entry
	}
	return entries, nil
}

// sameContent returns how many pairs at the start of a and b hold the same content by any of the codecs,
// and the codecs' failures on the next. Where codecs alternate it takes short steps, so as not to decode all the rest each time.
func sameContent(codecs []*codec, a, b []streambed.Entry) (same int, _ error) {
	for step := len(a); same < len(a); {
		var failures error
		end, count := min(same+step, len(a)), 0
		for i := 0; i < len(codecs) && count == 0; i++ {
			var err error
			count, err = codecs[i].sameContent(a[same:end], b[same:end])
			failures = errors.Join(failures, err)
		}
		if count == 0 {
			return same, failures
		}
		same, step = same+count, 2*count
	}
	return same, nil
}

// sameContent returns how many pairs at the start of a and b hold the same content, and any failure on the next.
func (c *codec) sameContent(a, b []streambed.Entry) (same int, _ error) {
	var pairs []streambed.Entry
	alike := 0
	for ; alike < len(a) && a[alike].Kind == b[alike].Kind && a[alike].Topic == b[alike].Topic; alike++ {
		if a[alike].Kind == streambed.Data {
			pairs = append(pairs, a[alike], b[alike])
		}
	}
	plain, err := c.plainPayloads(pairs)
	for ; same < alike; same++ {
		if a[same].Kind != streambed.Data {
			continue
		}
		if len(plain) < 2 {
			return same, err
		}
		if !proto.Equal(plain[0], plain[1]) {
			break
		}
		plain = plain[2:]
	}
	return same, nil
}
