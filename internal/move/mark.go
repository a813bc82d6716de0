package move

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/streambed/streambed"
	"github.com/streambed/streambed/index"
)

// Errors of [Identify].
var (
	ErrUnfinished = errors.New("streambed: this is an unfinished copy of a store")
	ErrLeft       = errors.New("streambed: the store has been migrated")
)

// A mark keeps one side of a move from opening as a store.
type mark struct {
	// Move tells one move from another.
	Move  string            `json:"move"`
	Store streambed.StoreID `json:"store"`
	// From is set in the target, and To in the source. They are for people.
	From string `json:"from,omitempty"`
	To   string `json:"to,omitempty"`
}

func (m *mark) bytes() []byte {
	data, _ := json.Marshal(m) // It is only strings.
	return data
}

func (m *mark) err() error {
	switch {
	case m == nil:
		return nil
	case m.To != "":
		return fmt.Errorf("%w to %s; use it there", ErrLeft, m.To)
	}
	return fmt.Errorf("%w; run 'streambed migrate' from %s again to finish it", ErrUnfinished, m.From)
}

func identify(view index.View) (id []byte, m *mark, _ error) {
	id, idErr := view.Get(index.IdentityKey())
	data, err := view.Get(index.MoveKey())
	if err == nil && data != nil {
		if err = json.Unmarshal(data, &m); err != nil {
			err = &streambed.CorruptError{Cause: fmt.Errorf("reading the mark of a migration: %w", err)}
		}
	}
	return id, m, cmp.Or(idErr, err)
}

// Identify returns the id of a store that may be opened, or nil if it is new.
func Identify(view index.View) ([]byte, error) {
	id, m, err := identify(view)
	return id, cmp.Or(err, m.err())
}
