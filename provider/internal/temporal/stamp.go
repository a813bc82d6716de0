package temporal

import (
	"fmt"
	"slices"
	"strings"

	"github.com/streambed/streambed"
)

// These are in recorded Histories. docs/format.md has the whole of a stamp's text.
const (
	stampMark = " sb1:"
	// versionMark comes before the store's id. A worker that knows only version 1 takes it for
	// part of the id, and so stops with ErrWrongStore. Another stampMark would be invisible to it.
	versionMark = "v2."
	lookField   = "r"
	// otherLookField is a look at another stream than the run's own.
	otherLookField = "o"
	selectsField   = "s"
	writesField    = "w"
	outputField    = "c"
	// unlistedField is an outputField for an [Output] that is Unlisted.
	unlistedField = "u"
)

const (
	// maxIdentityBytes is the server's default limit.
	maxIdentityBytes = 1000
	// maxLookBytes bounds the looks of one stamp, and leaves room for the worker's own identity.
	maxLookBytes = 600
	// maxOutputs is how many cursors fit in that room.
	maxOutputs = 8
)

// A Stamp is a suffix on the identity of a task's completion. It adds no event
// and is no command, so a publish can be added to a running workflow's code.
type Stamp struct {
	// Store keeps the chain's stream. Every task repeats it, so that a worker
	// can tell from any part of History that it has another store.
	Store streambed.StoreID
	// Task is the id of the task's stage, if it has one.
	Task string
	// Version is that of a stamp that was read, or 0 if there was none. In a task of version 1, only signals moved the run's position.
	Version int
	// fields has the looks, still encoded, and whatever a later release adds.
	fields string
}

// WithReads returns the stamp with the looks of its task, and with whether its run has a reader in a selector.
func (s Stamp) WithReads(looks []Look, selects bool) Stamp {
	s.fields = encodeLooks(looks)
	if selects {
		return s.with(selectsField)
	}
	return s
}

// Selects reports whether the task left its run with a reader in a selector.
func (s Stamp) Selects() bool {
	return s.Version == 2 && slices.Contains(strings.Split(s.fields, ":"), selectsField)
}

// WithWrites returns the stamp, saying that its stage has something which the run would not state again.
func (s Stamp) WithWrites() Stamp { return s.with(writesField) }

// Writes reports whether the task's stage may have had records, or cursors for the next run. Version 1 does not say.
func (s Stamp) Writes() bool {
	return s.Version == 1 || slices.Contains(strings.Split(s.fields, ":"), writesField)
}

// An Output is where an activity's records end in one stream.
type Output struct {
	Last streambed.Cursor
	// Unlisted says that the stream is neither the workflow's own nor among the work that is listed there.
	Unlisted bool
}

// WithOutput returns the stamp of an activity's result, with its output in each of its first few streams.
func (s Stamp) WithOutput(outputs []Output) Stamp {
	var fields []string
	for _, output := range outputs[:min(len(outputs), maxOutputs)] {
		mark := outputField
		if output.Unlisted {
			mark = unlistedField
		}
		fields = append(fields, mark+output.Last.String())
	}
	s.fields = strings.Join(fields, ":")
	return s
}

// Output returns those outputs.
func (s Stamp) Output() (outputs []Output) {
	for field := range strings.SplitSeq(s.fields, ":") {
		unlisted := strings.HasPrefix(field, unlistedField)
		if !unlisted && !strings.HasPrefix(field, outputField) {
			continue
		}
		if last, err := streambed.ParseCursor(field[1:]); err == nil {
			outputs = append(outputs, Output{last, unlisted})
		}
	}
	return outputs
}

func encodeLooks(looks []Look) string {
	fields := make([]string, len(looks))
	for i := range looks {
		fields[i] = looks[i].field()
	}
	return strings.Join(fields, ":")
}

// Fits reports whether one stamp has room for these looks.
func Fits(looks []Look) bool { return len(encodeLooks(looks)) <= maxLookBytes }

// Looks returns what the stamp's task saw of each stream, in order.
func (s Stamp) Looks() (looks []Look, _ error) {
	if s.Version > 2 {
		return nil, fmt.Errorf("%w: History has a stamp of version %d, and this release reads 2; upgrade streambed", streambed.ErrInvalid, s.Version)
	}
	for field := range strings.SplitSeq(s.fields, ":") {
		ofOther := strings.HasPrefix(field, otherLookField)
		if s.Version < 2 || (!ofOther && !strings.HasPrefix(field, lookField)) {
			continue
		}
		text := field[1:]
		look, err := decodeLook(text, ofOther)
		if err != nil {
			return nil, fmt.Errorf("%w: the position %.80q in a task's identity is damaged: %w", streambed.ErrInvalid, text, err)
		}
		looks = append(looks, look)
	}
	return looks, nil
}

// Onto returns an identity with the stamp. One that would then be too long for the server loses its own end.
func (s Stamp) Onto(identity string) string {
	suffix := strings.TrimRight(stampMark+versionMark+string(s.Store)+":"+s.Task+":"+s.fields, ":")
	if room := maxIdentityBytes - len(suffix); len(identity) > room {
		identity = strings.ToValidUTF8(identity[:room], "")
	}
	return identity + suffix
}

// StampOf returns the zero Stamp for an identity without one.
func StampOf(identity string) Stamp {
	at := strings.LastIndex(identity, stampMark)
	if at < 0 {
		return Stamp{}
	}
	store, rest, _ := strings.Cut(identity[at+len(stampMark):], ":")
	s := Stamp{Store: streambed.StoreID(store), Version: 1}
	s.Task, s.fields, _ = strings.Cut(rest, ":")
	// A store's id has no dot.
	if version, id, found := strings.Cut(store, "."); found {
		s.Store = streambed.StoreID(id)
		_, _ = fmt.Sscanf(version, "v%d", &s.Version)
	}
	return s
}
