// Package reply reads a conversation's replies and streams them, for the packages that each speak one protocol.
//
// A [Log] reads the stream. A [Fold] takes one reply's records and notices, and knows what stands and how the
// reply has ended. It gives what has changed, as [Piece] values, to the protocol's [Encoder], which sends
// events to a [Response]. Nothing is kept between requests, so any process on the store can answer any of them.
package reply

import (
	"bytes"
	"encoding/json"
	"strings"

	"github.com/streambed/streambed"
)

// IDPrefix starts the id of each [Piece].
const IDPrefix = "reply-"

// A Piece is something new for a client to show.
type Piece struct {
	// ID is the same for every reader, and for all the pieces of one text.
	ID string
	// Producer wrote it. The ids in an [Event] are that producer's own, and another may use the same.
	Producer string
	// Value is a [Text], an [Event], or a pointer to package chat's Turn, ToolCall, ApprovalRequest, ToolResult or Data.
	Value any
	// Repeat says that the client was sent this before a restart.
	Repeat bool
}

// A Text is more of a text, or of reasoning.
type Text struct {
	Reasoning bool
	// Delta is empty only if Ends is set.
	Delta string
	Ends  bool
}

// An Ending says how a reply ended.
type Ending struct {
	// Outcome is Completed, Canceled or Failed.
	Outcome streambed.Outcome
	// Message is fit to show to the user. A completed reply has none.
	Message string
}

// An Encoder puts a reply into one protocol.
type Encoder interface {
	Add(Piece)
	// Restart replaces all the pieces so far, since some have been taken back.
	Restart(standing []Piece)
	End(Ending)
}

// An Event is a JSON object of either protocol. An encoder must not change one that it is given.
type Event map[string]any

// Get returns a member if it is a string.
func (e Event) Get(name string) string {
	value, _ := e[name].(string)
	return value
}

// Type returns the member that says what kind of event this is.
func (e Event) Type() string { return e.Get("type") }

// IsAGUI reports whether the event is AG-UI's, whose types are in upper case, and not the AI SDK's.
func (e Event) IsAGUI() bool { return e.Type() == strings.ToUpper(e.Type()) }

// With sets a member unless the value is empty, and returns the event.
func (e Event) With(name, value string) Event {
	if value != "" {
		e[name] = value
	}
	return e
}

// Copy sets those of the named members that another event has, and returns the event.
func (e Event) Copy(from Event, names ...string) Event {
	for _, name := range names {
		if value, ok := from[name]; ok {
			e[name] = value
		}
	}
	return e
}

// Append adds to a member that is text, without copying what is there. After that, only JSON shows the member as a string.
func (e Event) Append(name, more string) {
	text, ok := e[name].(*growingText)
	if !ok {
		text = new(growingText)
		text.WriteString(e.Get(name))
		e[name] = text
	}
	text.WriteString(more)
}

type growingText struct{ strings.Builder }

func (t *growingText) MarshalText() ([]byte, error) { return []byte(t.String()), nil }

// parseEvent keeps numbers as they were written.
func parseEvent(data []byte) (event Event, _ error) {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	err := decoder.Decode(&event)
	return event, err
}
