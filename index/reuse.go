package index

import (
	"bytes"

	"github.com/streambed/streambed"
)

// A reader that follows a workflow id goes from each stream to the next oldest. It must not pass over one that has been deleted in silence.

// Previous returns the id of the newest stream that is older than this one and has its name but for the run, or the zero id.
func Previous(view View, stream Listed) (previous streambed.StreamID, _ error) {
	stream.Name.Run = ""
	key := nameKey(stream.Name)
	span := under(key[:len(key)-len(textEnd)])
	err := view.Scan(span.Lo, span.Hi, Ascending, func(_, value []byte) (bool, error) {
		id, err := parseID(value)
		// Ids sort by age.
		if bytes.Compare(previous[:], id[:]) < 0 && bytes.Compare(id[:], stream.ID[:]) < 0 {
			previous = id
		}
		return true, err
	})
	return previous, err
}

// NoteNextDeleted sets [streambed.Info.NextDeleted].
func (s *Stream) NoteNextDeleted(tx *Tx) {
	if head := s.Head; !head.NextDeleted {
		head.NextDeleted = true
		s.save(tx, head)
	}
}
