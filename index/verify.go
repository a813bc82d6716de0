package index

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/streambed/streambed"
)

var errNoHead = errors.New("its head is missing")

// A verifier gathers damage and goes on, so that one fault does not hide the next.
type verifier struct {
	view    View
	found   []*streambed.CorruptError
	damaged map[streambed.StreamID]bool
}

// Verify checks every stream and name in a view that does not change. The error is for a check that could not be made.
func Verify(view View) ([]*streambed.CorruptError, error) {
	v := &verifier{view: view, damaged: map[streambed.StreamID]bool{}}
	// From the names and then from the streams, since either can be lost without the other.
	err := v.note(streambed.StreamID{}, view.Scan([]byte{spaceName}, []byte{spaceName + 1}, Ascending, v.named))
	if err == nil {
		err = v.note(streambed.StreamID{}, v.unnamed())
	}
	for _, space := range [...]byte{spacePending, spaceReview, spaceCompaction} {
		if err == nil {
			err = v.note(streambed.StreamID{}, view.Scan([]byte{space}, []byte{space + 1}, Ascending, v.listed))
		}
	}
	return v.found, err
}

// note records err if it is damage, and else returns it.
func (v *verifier) note(id streambed.StreamID, err error) error {
	corrupt, ok := errors.AsType[*streambed.CorruptError](err)
	if !ok {
		return err
	}
	corrupt.Stream, v.damaged[id] = id, true
	v.found = append(v.found, corrupt)
	return nil
}

func damage(format string, args ...any) error {
	return &streambed.CorruptError{Cause: fmt.Errorf(format, args...)}
}

func (v *verifier) head(id streambed.StreamID) (*Head, error) {
	head, err := get[Head](v.view, id, streamKey(id, tagHead))
	if err != nil {
		return nil, err
	} else if head == nil {
		return nil, &streambed.CorruptError{Cause: errNoHead}
	}
	head.ID = id
	return head, nil
}

func (v *verifier) named(key, value []byte) (bool, error) {
	id, err := parseID(value)
	if err != nil {
		return true, v.note(id, err)
	}
	head, err := v.head(id)
	switch {
	case err != nil:
	case !bytes.Equal(key, nameKey(head.Name)):
		err = damage("it is %s, but is listed as %q", head.Name, key)
	default:
		err = v.stream(head)
	}
	return true, v.note(id, err)
}

// unnamed finds the streams that no name leads to.
func (v *verifier) unnamed() error {
	for from := []byte{spaceStream}; ; {
		var id streambed.StreamID
		more := false
		err := v.view.Scan(from, []byte{spaceStream + 1}, Ascending, func(key, _ []byte) (bool, error) {
			copy(id[:], key[1:])
			more = true
			return false, nil
		})
		if err != nil || !more {
			return err
		}
		from = StreamSpan(id).Hi
		if v.damaged[id] {
			continue
		}
		head, err := v.head(id)
		if err == nil {
			err = v.expect(nameKey(head.Name), id[:], "its name")
		}
		if err = v.note(id, err); err != nil {
			return err
		}
	}
}

// listed checks that an entry in a store-wide list leads to a stream.
func (v *verifier) listed(key, value []byte) (bool, error) {
	id, err := parseID(key[max(len(key)-len(streambed.StreamID{}), 1):])
	if err == nil && !v.damaged[id] {
		if _, err = v.head(id); err == nil && key[0] == spacePending {
			_, err = parse[pendingMark](id, value)
		}
	}
	return true, v.note(id, err)
}

// expect checks that key is present and, if want is set, has that value.
func (v *verifier) expect(key, want []byte, what string) error {
	value, err := v.view.Get(key)
	if err == nil && (value == nil || (want != nil && !bytes.Equal(value, want))) {
		return damage("%s is missing", what)
	}
	return err
}
