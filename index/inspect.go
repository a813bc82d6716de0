package index

import (
	"maps"
	"slices"
	"time"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/segment"
)

// Inspect implements [streambed.Store.Inspect], but for the contents. It reads a
// bounded number of small values, since a store runs it in place of a write.
func (s *Stream) Inspect(view View) (in streambed.Inspection, err error) {
	in.Info = s.Head.Info()
	if s.Head.End > 0 {
		in.Newest = time.UnixMilli(s.Head.Newest)
	}
	producers, err := s.listProducers(view)
	if err != nil {
		return in, err
	}
	pins, err := s.Head.listPins(view)
	in.Producers, in.MoreProducers = bound(producers)
	in.Pins, in.MorePins = bound(pins)
	return in, err
}

func (s *Stream) listProducers(view View) (listed []streambed.InspectedProducer, err error) {
	byID := map[string]*producer{}
	err = scanNamed(view, s.Head.ID, tagProducer, func(id string, p *producer) bool {
		byID[id] = p
		return len(byID) <= streambed.MaxInspected
	})
	for _, id := range s.unsaved {
		byID[id] = s.producers[id]
	}
	for _, id := range slices.Sorted(maps.Keys(byID)) {
		listed = append(listed, streambed.InspectedProducer{ID: id, ProducerInfo: byID[id].info()})
	}
	return listed, err
}

func (h *Head) listPins(view View) (pins []streambed.Pin, err error) {
	w := h.Watch
	if w != nil {
		pins = append(pins, streambed.Pin{Run: w.Run, From: w.Floor, To: max(w.Floor, w.shown()), Live: true})
	}
	err = scanNamed(view, h.ID, tagPin, func(run string, p *pin) bool {
		// A watch takes over its run's earlier pin. One that showed nothing left a pin that ends before it starts.
		if (w == nil || w.Run != run) && p.From <= p.To {
			pins = append(pins, streambed.Pin{Run: run, From: p.From, To: p.To})
		}
		return len(pins) <= streambed.MaxInspected
	})
	if err != nil || h.OtherPins == 0 {
		return pins, err
	}
	err = scanNamed(view, h.ID, tagOtherPin, func(run string, p *otherPin) bool {
		pins = append(pins, streambed.Pin{Run: run, From: p.From, To: p.To, Live: p.Live, Home: p.Home})
		return len(pins) <= streambed.MaxInspected
	})
	return pins, err
}

// Contents reads the header of every stored segment below info.End. It minds no
// hole, so reclaims and merges may overtake it.
func Contents(view View, info *streambed.Info) (c streambed.Contents, err error) {
	h, sized, topics := Head{ID: info.ID, End: info.End}, &sizedView{View: view}, map[string]bool{}
	err = h.segments(sized, 0, h.End+segment.MaxRecords, Ascending, func(seg *segment.Segment) (bool, error) {
		if seg.First >= h.End {
			return false, nil
		}
		c.StoredBytes += sized.last
		if min(seg.End, h.End) <= info.Base {
			c.TruncatedBytes += sized.last
		} else if len(topics) <= streambed.MaxInspected {
			for _, topic := range seg.Topics() {
				topics[topic] = true
			}
		}
		return true, nil
	})
	c.Topics, c.MoreTopics = bound(slices.Sorted(maps.Keys(topics)))
	return c, err
}

// A sizedView knows the size of the value that a scan is visiting.
type sizedView struct {
	View
	last int64
}

func (v *sizedView) Scan(lo, hi []byte, order Order, visit func(key, value []byte) (bool, error)) error {
	return v.View.Scan(lo, hi, order, func(key, value []byte) (bool, error) {
		v.last = int64(len(value))
		return visit(key, value)
	})
}

// scanNamed visits a stream's values under a tag, with the text that ends each key.
func scanNamed[T stored](view View, stream streambed.StreamID, tag byte, visit func(name string, value *T) bool) error {
	prefix := streamKey(stream, tag)
	return view.Scan(prefix, prefixEnd(prefix), Ascending, func(key, data []byte) (bool, error) {
		value, err := parse[T](stream, data)
		return err == nil && visit(string(key[len(prefix):]), value), err
	})
}

func bound[T any](list []T) (_ []T, more bool) {
	return list[:min(len(list), streambed.MaxInspected)], len(list) > streambed.MaxInspected
}
