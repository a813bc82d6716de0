package provider

import (
	"cmp"
	"fmt"

	"github.com/streambed/streambed"
)

// A Topic is a label on records whose values have the type T. The zero Topic is
// the default one, [streambed.DefaultTopic].
//
// Values go through the client's data converter and codec. With a T of
// [converter.RawValue], payloads pass through the codec alone.
type Topic[T any] struct {
	name string
	// err is why the name is refused, which every use reports.
	err error
}

// NewTopic returns a topic. It is cheap: declare it once as a variable, or make it from a name chosen at run time.
func NewTopic[T any](name string) Topic[T] {
	return Topic[T]{name: name, err: streambed.ValidateName("topic", name)}
}

// Name returns the topic's name.
func (t Topic[T]) Name() string { return cmp.Or(t.name, streambed.DefaultTopic) }

// startAt checks the topic and an optional start.
func (t Topic[T]) startAt(starts []streambed.Start) (start streambed.Start, err error) {
	if len(starts) > 1 {
		return start, fmt.Errorf("%w: a read has one start, not %d", streambed.ErrInvalid, len(starts))
	}
	if len(starts) == 1 {
		start = starts[0]
	}
	return start, cmp.Or(t.err, start.Validate())
}
