package reply

import (
	"encoding/json"
	"maps"
	"unicode/utf8"
)

// maxDeltaBytes bounds the text in one event. AG-UI's client refuses an event of over 10 MiB, and is slow well before that.
const maxDeltaBytes = 256 << 10

// stillOpen is the closedAt of a block that can grow.
const stillOpen = -1

// A block is one value of a reply, or a run of one producer's deltas.
type block struct {
	id, producer string
	offset       int64
	// value is as in a [Piece], or else a [failure] or a [streambed.Outcome]. For a run it is a Text or an Event, whose delta is in text.
	value any

	// run is the same for the deltas that can be merged, and is empty if the block is a single value.
	run  string
	text []byte
	// marks say where each record's delta starts, since a retry from a checkpoint takes back only some.
	marks []mark
	// closedAt is the offset of the record that ended the run.
	closedAt int64

	// sent is how much of text the client has, and shown says that it has been given the block at all.
	sent  int
	shown bool
	// queued says that the block is among the fold's changes, and gone that it has been taken back.
	queued, gone bool
}

type mark struct {
	offset int64
	start  int
}

// A failure is the text that a failed reply ends with.
type failure string

// deltaMember returns the member of an event that adds to a text, if it has one.
func deltaMember(event Event) string {
	for _, name := range [...]string{"delta", "inputTextDelta"} {
		if event.Get(name) != "" {
			return name
		}
	}
	return ""
}

// runOf returns what must be the same for two events' deltas to be merged.
func runOf(event Event, member string) string {
	rest := maps.Clone(event)
	delete(rest, member)
	delete(rest, "timestamp")
	text, _ := json.Marshal(rest) // It came from JSON.
	return string(text)
}

// cut drops what the records from an offset on did to a block that began before it, and reports whether they did anything.
func (b *block) cut(from int64) (changed bool) {
	for len(b.marks) > 0 && b.marks[len(b.marks)-1].offset >= from {
		last := len(b.marks) - 1
		b.text, b.marks = b.text[:b.marks[last].start], b.marks[:last]
		changed = true
	}
	if b.run != "" && b.closedAt >= from {
		b.closedAt = stillOpen
		changed = true
	}
	return changed
}

// appendNew appends what the client lacks of the block.
func (b *block) appendNew(pieces []Piece) []Piece {
	piece := Piece{ID: b.id, Producer: b.producer, Value: b.value, Repeat: b.shown && b.sent == 0}
	b.shown = true
	if b.run == "" {
		return append(pieces, piece)
	}
	for b.sent < len(b.text) {
		piece.Value = b.withDelta(b.nextDelta())
		pieces = append(pieces, piece)
	}
	if text, ok := b.value.(Text); ok && b.closedAt != stillOpen {
		text.Ends = true
		piece.Value = text
		pieces = append(pieces, piece)
	}
	return pieces
}

func (b *block) nextDelta() string {
	from := b.sent
	b.sent = min(from+maxDeltaBytes, len(b.text))
	for b.sent < len(b.text) && !utf8.RuneStart(b.text[b.sent]) {
		b.sent++
	}
	return string(b.text[from:b.sent])
}

func (b *block) withDelta(delta string) any {
	if event, ok := b.value.(Event); ok {
		return maps.Clone(event).With(deltaMember(event), delta)
	}
	text := b.value.(Text)
	text.Delta = delta
	return text
}
